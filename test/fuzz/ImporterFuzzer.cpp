//===- ImporterFuzzer.cpp - Read arbitrary text as a program --------------===//
//
// An input goes as far as the planner's door: it is parsed, imported and
// prepared. It must be refused with a message, or verify after every pass.
//
//===----------------------------------------------------------------------===//

#include "Spmd/Import/Import.h"
#include "Spmd/Transforms/Prepare.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/SourceMgr.h"

#include <random>

using namespace mlir;
using namespace mlir::spmd;

static void require(bool holds, const Twine &complaint) {
  if (!holds)
    llvm::report_fatal_error(complaint);
}

/// Whether the program in `text` is accepted.
static bool load(std::unique_ptr<llvm::MemoryBuffer> text, MLIRContext &context,
                 const std::string &errors) {
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(std::move(text), SMLoc());
  OwningOpRef<ModuleOp> module = parseSourceFile<ModuleOp>(sources, &context);
  // The verifiers of our own ops make some of the importer's checks.
  if (!module || failed(importStableHlo(*module)) || failed(verify(*module)) ||
      failed(prepare(*module)))
    return false;
  bool verifies = succeeded(verify(*module));
  require(verifies, "a prepared module does not verify: " + errors);
  return true;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  auto text = cleanProgramText(llvm::MemoryBuffer::getMemBufferCopy(
      StringRef(reinterpret_cast<const char *>(data), size), "input"));
  if (!text) {
    llvm::consumeError(text.takeError());
    return 0;
  }
  DialectRegistry registry;
  registry.insert<arith::ArithDialect, cf::ControlFlowDialect,
                  func::FuncDialect, linalg::LinalgDialect, math::MathDialect,
                  scf::SCFDialect, SpmdDialect, tensor::TensorDialect>();
  registerStableHloSyntax(registry);
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  context.printOpOnDiagnostic(false);
  std::string errors;
  context.getDiagEngine().registerHandler(
      [&](Diagnostic &diagnostic) { errors += diagnostic.str() + "\n"; });
  bool isAccepted = load(std::move(*text), context, errors);
  require(isAccepted || !errors.empty(), "refused without a message");
  return 0;
}

extern "C" size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t limit);

/// The numbers, element types, values and op names in `text`, by kind.
static std::array<SmallVector<StringRef>, 4> findWords(StringRef text) {
  std::array<SmallVector<StringRef>, 4> words;
  auto isInName = [](char c) {
    return llvm::isAlnum(c) || StringRef("%._").contains(c);
  };
  while (!text.empty()) {
    bool isNumber = llvm::isDigit(text[0]);
    StringRef word = isNumber         ? text.take_while(llvm::isDigit)
                     : text[0] == 'x' ? ""
                                      : text.take_while(isInName);
    text = text.drop_front(std::max<size_t>(word.size(), 1));
    if (isNumber)
      words[0].push_back(word);
    else if (word.starts_with("%"))
      words[1].push_back(word);
    else if (word.contains('.'))
      words[2].push_back(word);
    else if (!word.empty() && text.starts_with(">"))
      words[3].push_back(word);
  }
  return words;
}

/// Changing bytes rarely gets past the parser, so most mutations swap a word
/// for another of its kind: once, or everywhere so that types still agree.
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size,
                                          size_t limit, unsigned seed) {
  static const SmallVector<StringRef> numbers = {
      "0", "1", "2", "3", "-1", "17", "2147483648", "9223372036854775807"};
  static const SmallVector<StringRef> types = {"i1",   "i8",  "ui8", "i32",
                                               "ui64", "f16", "f64", "index"};
  std::minstd_rand random(seed);
  auto pick = [&](ArrayRef<StringRef> all) {
    return all[random() % all.size()];
  };
  StringRef text(reinterpret_cast<char *>(data), size);
  unsigned kind = random() % 6 % 5;
  auto words = findWords(text);
  if (kind >= words.size() || words[kind].empty())
    return LLVMFuzzerMutate(data, size, limit);

  StringRef old = pick(words[kind]);
  ArrayRef<StringRef> others[] = {numbers, words[1], getImportedOps(), types};
  StringRef replacement = pick(random() % 3 ? others[kind] : words[kind]);
  bool everywhere = kind != 1 && random() % 2;
  std::string mutated;
  const char *copied = text.begin();
  for (StringRef word : words[kind]) {
    if (everywhere ? word != old : word.data() != old.data())
      continue;
    mutated.append(copied, word.begin()).append(replacement);
    copied = word.end();
  }
  mutated.append(copied, text.end());
  return mutated.copy(reinterpret_cast<char *>(data), limit);
}
