//===- Provenance.cpp - Keep what parsing and printing would lose ---------===//
//
// Neither pass changes anything that a verifier checks, so both say that they
// preserve all analyses, which spares the module another verification.
//
//===----------------------------------------------------------------------===//

#include "Spmd/Passes.h"
#include "Spmd/Utils/Origin.h"
#include "Spmd/Utils/Program.h"

using namespace mlir;
using namespace mlir::spmd;

/// The name with which `text` begins, as "%h", unless it is only a number.
static StringRef readName(StringRef text) {
  if (!text.starts_with("%"))
    return "";
  StringRef word = text.drop_front().take_while(
      [](char c) { return llvm::isAlnum(c) || StringRef("_.$-").contains(c); });
  StringRef stem = word.rtrim("0123456789");
  return stem.empty() || stem == "arg" ? "" : text.take_front(word.size() + 1);
}

namespace {
struct NameValuesPass : PassWrapper<NameValuesPass, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(NameValuesPass)
  NameValuesPass(StringRef path, StringRef text) : path(path), text(text) {}

  void runOnOperation() override {
    text.split(lines = {}, '\n');
    getOperation().walk([&](Operation *op) {
      // The location of an op is after its results, and that of an argument is
      // at its name.
      if (op->getNumResults() == 1 && !op->hasAttr(kOriginAttr))
        op->setLoc(withName(op->getLoc(), [](StringRef line, size_t column) {
          StringRef before = line.take_front(column);
          return before.substr(before.rfind('%'));
        }));
      if (auto function = dyn_cast<func::FuncOp>(op))
        for (BlockArgument argument : function.getArguments())
          argument.setLoc(
              withName(argument.getLoc(), [](StringRef line, size_t column) {
                return line.substr(column);
              }));
    });
    markAllAnalysesPreserved();
  }

private:
  /// `find` takes the line and the column of `loc` to where the name starts.
  Location withName(Location loc,
                    function_ref<StringRef(StringRef, size_t)> find) const {
    auto place = dyn_cast<FileLineColLoc>(loc);
    if (!place || place.getFilename() != path ||
        place.getLine() - 1 >= lines.size())
      return loc;
    StringRef name =
        readName(find(lines[place.getLine() - 1], place.getColumn() - 1));
    return name.empty()
               ? loc
               : NameLoc::get(StringAttr::get(loc.getContext(), name), loc);
  }

  StringRef path, text;
  SmallVector<StringRef, 0> lines;
};

struct SaveOriginsPass : PassWrapper<SaveOriginsPass, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(SaveOriginsPass)

  StringRef getArgument() const override { return "spmd-save-origins"; }
  StringRef getDescription() const override {
    return "Copies origins from locations, which are not printed, to "
           "attributes";
  }
  void runOnOperation() override {
    saveOrigins(getOperation());
    markAllAnalysesPreserved();
  }
};
} // namespace

std::unique_ptr<Pass> spmd::createNameValuesPass(StringRef path,
                                                 StringRef text) {
  return std::make_unique<NameValuesPass>(path, text);
}

std::unique_ptr<Pass> spmd::createSaveOriginsPass() {
  return std::make_unique<SaveOriginsPass>();
}
