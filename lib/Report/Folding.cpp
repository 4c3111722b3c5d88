//===- Folding.cpp - Tell which rows repeat one another -------------------===//

#include "Spmd/Report/Folding.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;

std::string mlir::spmd::getPattern(StringRef sentence, bool anyLine) {
  std::string pattern;
  bool isInName = false;
  for (char c : sentence) {
    isInName ^= c == '`';
    StringRef before = pattern;
    if (isDigit(c) &&
        (isInName || before.ends_with("result ") ||
         before.ends_with(".mlir:") || before.ends_with("<stdin>:") ||
         (anyLine && before.ends_with(":"))))
      continue;
    pattern += c;
  }
  return pattern;
}
