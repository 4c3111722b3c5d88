//===- Server.cpp - Compile for another process ---------------------------===//

#include "Server.h"
#include "Spmd/Execution/Executable.h"
#include "Spmd/Export/Passes.h"
#include "Spmd/Import/Import.h"
#include "Spmd/Passes.h"
#include "Spmd/Support/WriteFile.h"
#include "Spmd/Utils/ErrorFile.h"
#include "Spmd/Utils/Progress.h"
#include "Watch.h"

#include "mlir/Parser/Parser.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/ThreadPool.h"

#include <iostream>

using namespace mlir;
using namespace mlir::spmd;
namespace json = llvm::json;

static constexpr int64_t kProtocolVersion = 1;

namespace {
/// Its files are in `folder`.
struct Request {
  int64_t version;
  std::string folder, passes, backend;
  /// The program, and then any files that the passes read.
  std::vector<std::string> inputs;
  /// The files that the passes write.
  std::vector<std::string> outputs;
  /// Where to write the module that they leave, if anywhere.
  std::string text, bytecode, library;
};

bool fromJSON(const json::Value &value, Request &request, json::Path path) {
  json::ObjectMapper fields(value, path);
  return fields && fields.map("version", request.version) &&
         fields.map("folder", request.folder) &&
         fields.map("inputs", request.inputs) &&
         fields.mapOptional("passes", request.passes) &&
         fields.mapOptional("outputs", request.outputs) &&
         fields.mapOptional("text", request.text) &&
         fields.mapOptional("bytecode", request.bytecode) &&
         fields.mapOptional("library", request.library) &&
         fields.mapOptional("backend", request.backend);
}
} // namespace

static void answer(json::Object fields) {
  llvm::outs() << json::Value(std::move(fields)) << "\n";
  llvm::outs().flush();
}

static std::string readContents(StringRef path) {
  return orFail(llvm::errorOrToExpected(llvm::MemoryBuffer::getFile(path)))
      ->getBuffer()
      .str();
}

static LogicalResult compile(const Request &request, StringRef program,
                             MLIRContext &context, raw_ostream &messages) {
  StringRef name = request.inputs.front();
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBuffer(program, name),
                             SMLoc());
  SourceMgrDiagnosticHandler handler(sources, &context, messages);
  ErrorFile errors("error.json");
  errors.watch(context);
  setProgressCallback(
      context, whenSlow([](StringRef activity, double seconds) {
        if (!activity.empty())
          answer(json::Object{{"activity", json::fixUTF8(activity)},
                              {"seconds", seconds}});
      }));
  OwningOpRef<ModuleOp> module = parseSourceFile<ModuleOp>(sources, &context);
  if (!module)
    return failure();
  if (!request.passes.empty()) {
    PassManager passes(&context);
    passes.addPass(createNameValuesPass(name, program));
    passes.addPass(createImportPass());
    if (failed(parsePassPipeline(request.passes, passes, messages)) ||
        failed(passes.run(*module)))
      return failure();
  }
  if (!request.text.empty()) {
    std::string text;
    llvm::raw_string_ostream os(text);
    module->print(os, OpPrintingFlags().enableDebugInfo().assumeVerified());
    orFail(writeScratchFile(request.text, text));
  }
  if (!request.bytecode.empty())
    orFail(writeScratchFile(request.bytecode, getBytecode(*module)));
  return request.library.empty()
             ? success()
             : compileLibrary(*module, /*entry=*/"", request.backend,
                              /*processor=*/"", request.library);
}

static void handle(const Request &request, const Cache &cache,
                   MLIRContext &context) {
  if (request.version != kProtocolVersion || request.inputs.empty())
    fail("expected a request of version " + Twine(kProtocolVersion) +
         ", with a program");
  orFail(
      llvm::errorCodeToError(llvm::sys::fs::set_current_path(request.folder)));
  std::vector<std::string> outputs = request.outputs;
  outputs.insert(outputs.end(),
                 {request.text, request.bytecode, request.library});
  SmallVector<std::string> parts =
      llvm::map_to_vector(request.inputs, readContents);
  parts.append({request.passes, llvm::join(outputs, "/"),
                describeToolchain(request.backend)});
  SmallVector<StringRef> key(parts.begin(), parts.end());
  llvm::erase(outputs, "");

  // The messages follow the files.
  std::optional<Cache::Contents> known = cache.find(key);
  std::string messages = known ? known->back() : "";
  llvm::raw_string_ostream stream(messages);
  bool hasFailed =
      !known && failed(compile(request, parts.front(), context, stream));
  if (known) {
    for (auto [path, contents] : llvm::zip(outputs, *known))
      orFail(writeScratchFile(path, contents));
  } else if (cache && !hasFailed) {
    Cache::Contents made;
    llvm::transform(outputs, std::back_inserter(made), readContents);
    made.push_back(messages);
    cache.store(key, made);
  }
  answer(json::Object{{"failed", hasFailed},
                      {"cached", known.has_value()},
                      {"messages", json::fixUTF8(messages)}});
}

void spmd::serve() {
  std::future<void> warmUp = warmUpCodeGeneration();
  DialectRegistry registry;
  registerDialects(registry);
  registerStableHloSyntax(registry);
  registerSpmdPasses();
  registerSpmdExportPasses();
  llvm::DefaultThreadPool threads;
  Cache cache = Cache::fromEnvironment();
  while (true) {
    // A context never frees an attribute, so each request gets its own. It is
    // made ready while there is nothing else to do.
    MLIRContext context(registry, MLIRContext::Threading::DISABLED);
    context.setThreadPool(threads);
    context.printOpOnDiagnostic(false);
    context.loadAllAvailableDialects();
    std::string line;
    if (!std::getline(std::cin, line))
      return;
    handle(orFail(json::parse<Request>(line, "request")), cache, context);
  }
}
