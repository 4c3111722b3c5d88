//===- Folding.h - Tell which rows repeat one another -----------*- C++ -*-===//
//
// The layers of a model come from the same lines of its source, and their names
// differ only in numbers. A program that was exported without locations has
// only the lines of its own text, and there every layer has new ones.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_REPORT_FOLDING_H
#define SPMD_REPORT_FOLDING_H

#include "llvm/ADT/StringRef.h"

namespace mlir::spmd {

/// `sentence` without what differs among layers: the numbers in names and of
/// results, and those of lines of MLIR text. With `anyLine`, those of all
/// lines.
std::string getPattern(llvm::StringRef sentence, bool anyLine = false);

} // namespace mlir::spmd

#endif // SPMD_REPORT_FOLDING_H
