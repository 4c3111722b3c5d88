//===- Syntax.h - A parsed PTX module ---------------------------*- C++ -*-===//
//
// Names are resolved while parsing, except for labels and functions. Strings
// point into the text, which must outlive the module.
//
//===----------------------------------------------------------------------===//

#ifndef FAKE_GPU_PTX_SYNTAX_H
#define FAKE_GPU_PTX_SYNTAX_H

#include "llvm/ADT/StringMap.h"
#include "llvm/Support/Error.h"

#include <array>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

namespace fakegpu::ptx {

using Dim3 = std::array<uint32_t, 3>;
inline uint64_t getVolume(Dim3 shape) {
  return uint64_t(shape[0]) * shape[1] * shape[2];
}

enum class Space { Generic, Register, Param, Local, Shared, Global, Const };
/// Takes a name without its dot, as `parseType` does.
std::optional<Space> parseSpace(llvm::StringRef name);

struct DataType {
  enum Kind { Unsigned, Signed, Float, BFloat };

  bool isSigned() const { return kind == Signed; }
  bool isFloat() const { return kind >= Float; }
  /// Whether this is f16 or bf16, or a pair of either.
  bool isNarrowFloat() const { return isFloat() && bits == 16 * lanes; }

  Kind kind;
  /// Of all lanes together. A predicate has one.
  unsigned bits;
  unsigned lanes = 1;
};
std::optional<DataType> parseType(llvm::StringRef name);

constexpr DataType kPredicate{DataType::Unsigned, 1};
constexpr DataType kU32{DataType::Unsigned, 32}, kU64{DataType::Unsigned, 64};

struct Variable;

struct Operand {
  enum Kind {
    /// `value` holds the bits.
    Integer,
    Float32,
    Float64,
    /// `variable`, which may be a register, plus `value` bytes.
    Symbol,
    /// A label, a function, a special register or the sink `_`.
    Name,
    /// `[elements[0]]`.
    Address,
    /// `{a, b}`, `(a, b)` or `a|b`.
    List
  };

  Kind kind = Integer;
  uint64_t value = 0;
  const Variable *variable = nullptr;
  llvm::StringRef name;
  std::vector<Operand> elements;
  bool isNegated = false;
};

struct Variable {
  llvm::StringRef name;
  Space space;
  DataType type;
  uint64_t size, alignment;
  std::vector<Operand> initializer;
};

/// An instruction or, with no opcode, a label.
struct Statement {
  unsigned line;
  llvm::StringRef label;
  /// With its modifiers, as in `add.rn.f32`.
  llvm::StringRef opcode;
  std::optional<Operand> guard;
  std::vector<Operand> operands;
};

struct Function {
  llvm::StringRef name;
  bool isEntry;
  std::vector<const Variable *> results, parameters;
  uint64_t maxThreads = 1024;
  std::optional<Dim3> requiredBlock;
  std::vector<Statement> body;
  llvm::StringMap<std::vector<Operand>> branchTargets;
};

struct Module {
  const Function *find(llvm::StringRef name) const {
    auto found = functions.find(name);
    return found == functions.end() ? nullptr : &found->second;
  }

  /// As 78 for 7.8.
  unsigned version = 0;
  /// Those with bodies.
  llvm::StringMap<Function> functions;
  std::vector<llvm::StringRef> externalFunctions;
  std::deque<Variable> variables;
};

llvm::Expected<std::unique_ptr<Module>> parseModule(llvm::StringRef text);

/// Fails unless the module stands alone, and `ptxas` accepts its text for sm_80
/// and sm_90.
llvm::Error assemble(const Module &module, llvm::StringRef text);

} // namespace fakegpu::ptx

#endif // FAKE_GPU_PTX_SYNTAX_H
