//===- ErrorFile.cpp - The first error, as JSON for programs --------------===//

#include "Spmd/Utils/ErrorFile.h"
#include "Spmd/Support/Errors.h"
#include "Spmd/Support/WriteFile.h"

#include "mlir/IR/BuiltinAttributes.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace mlir::spmd;
namespace json = llvm::json;

static constexpr int64_t kErrorFileVersion = 1;

/// Adds the places in `loc`, from the innermost call out.
static void addFrames(Location loc, json::Array &frames) {
  if (auto call = dyn_cast<CallSiteLoc>(loc)) {
    addFrames(call.getCallee(), frames);
    addFrames(call.getCaller(), frames);
  } else if (auto named = dyn_cast<NameLoc>(loc)) {
    addFrames(named.getChildLoc(), frames);
  } else if (auto fused = dyn_cast<FusedLoc>(loc)) {
    for (Location part : fused.getLocations())
      addFrames(part, frames);
  } else if (auto place = dyn_cast<FileLineColRange>(loc)) {
    frames.push_back(json::Object{{"file", json::fixUTF8(place.getFilename())},
                                  {"line", place.getStartLine()}});
  }
}

static json::Object describe(const Diagnostic &diagnostic) {
  json::Array frames;
  addFrames(diagnostic.getLocation(), frames);
  return json::Object{{"message", json::fixUTF8(diagnostic.str())},
                      {"frames", std::move(frames)}};
}

void ErrorFile::watch(MLIRContext &context) {
  if (path.empty())
    return;
  // Such a note is for people, and may be as long as the program.
  context.printOpOnDiagnostic(false);
  context.getDiagEngine().registerHandler([this](Diagnostic &error) {
    if (error.getSeverity() != DiagnosticSeverity::Error ||
        std::exchange(isWritten, true))
      return failure();
    json::Object record = describe(error);
    record["version"] = kErrorFileVersion;
    json::Array notes, packages;
    for (const Diagnostic &note : error.getNotes())
      notes.push_back(describe(note));
    record["notes"] = std::move(notes);
    for (const DiagnosticArgument &item : error.getMetadata())
      if (item.getKind() ==
          DiagnosticArgument::DiagnosticArgumentKind::Attribute)
        if (auto name = dyn_cast<StringAttr>(item.getAsAttribute()))
          packages.push_back(name.str());
    record["missing_packages"] = std::move(packages);
    llvm::logAllUnhandledErrors(writeFile(path,
                                          [&](raw_ostream &os) {
                                            os << json::Value(std::move(record))
                                               << "\n";
                                            return llvm::Error::success();
                                          }),
                                llvm::errs());
    return failure();
  });
}

LogicalResult spmd::emitIfError(Location loc, llvm::Error error) {
  if (!error)
    return success();
  InFlightDiagnostic diagnostic = emitError(loc);
  llvm::handleAllErrors(
      std::move(error),
      [&](const MissingPackagesError &missing) {
        diagnostic << missing.message();
        for (StringRef name : missing.packages)
          diagnostic.getUnderlyingDiagnostic()->getMetadata().emplace_back(
              StringAttr::get(loc.getContext(), name));
      },
      [&](const llvm::ErrorInfoBase &other) { diagnostic << other.message(); });
  return diagnostic;
}
