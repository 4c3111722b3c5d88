//===- Plugin.cpp - The dialect and passes, for mlir-opt ------------------===//

#include "Spmd/Conversion/Passes.h"
#include "Spmd/Export/Passes.h"
#include "Spmd/Import/Import.h"
#include "Spmd/Passes.h"

#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mlir/Tools/Plugins/PassPlugin.h"

using namespace mlir;

extern "C" DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "Spmd", SPMD_VERSION,
          [](DialectRegistry *registry) {
            spmd::registerDialects(*registry);
            spmd::registerStableHloSyntax(*registry);
          }};
}

extern "C" PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "Spmd", SPMD_VERSION, [] {
            spmd::registerSpmdPasses();
            spmd::registerSpmdConversionPasses();
            spmd::registerSpmdExportPasses();
            registerPass(spmd::createImportPass);
            registerPass(spmd::createSaveOriginsPass);
          }};
}
