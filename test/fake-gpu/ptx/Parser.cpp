//===- Parser.cpp - Reading PTX text --------------------------------------===//

#include "ptx/Syntax.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/MathExtras.h"

#include <bit>
#include <cmath>

using namespace llvm;
using namespace fakegpu;
using namespace fakegpu::ptx;

std::optional<Space> ptx::parseSpace(StringRef name) {
  return StringSwitch<std::optional<Space>>(name)
      .Case("reg", Space::Register)
      .Case("param", Space::Param)
      .Case("local", Space::Local)
      .Case("shared", Space::Shared)
      .Case("global", Space::Global)
      .Case("const", Space::Const)
      .Default(std::nullopt);
}

std::optional<DataType> ptx::parseType(StringRef name) {
  if (name == "pred")
    return kPredicate;
  unsigned lanes = name.consume_back("x2") ? 2 : 1, bits;
  DataType::Kind kind = DataType::Unsigned;
  if (name.consume_front("bf"))
    kind = DataType::BFloat;
  else if (name.consume_front("f"))
    kind = DataType::Float;
  else if (name.consume_front("s"))
    kind = DataType::Signed;
  else if (!name.consume_front("u") && !name.consume_front("b"))
    return std::nullopt;
  if (name.getAsInteger(10, bits) || !is_contained({8u, 16u, 32u, 64u}, bits))
    return std::nullopt;
  DataType type{kind, bits * lanes, lanes};
  if (lanes > 1 && !type.isNarrowFloat())
    return std::nullopt;
  return type;
}

namespace {
/// After the first error the token is empty, which ends every loop.
class Parser {
public:
  explicit Parser(StringRef text) : rest(text) {}
  Expected<std::unique_ptr<ptx::Module>> parse();

private:
  void skipBlanks();
  /// Returns the token, and moves to the next.
  StringRef next();
  void skipLine();
  bool accept(StringRef expected);
  void expect(StringRef expected);
  void fail(const Twine &message);

  uint64_t parseInteger();
  Dim3 parseShape();
  Operand parseLiteral();
  Operand parseOperand();
  std::vector<Operand> parseOperands(StringRef closer);
  /// Parses a declaration up to its end, and returns its last variable.
  const Variable *parseVariables(bool allowsList);
  std::vector<const Variable *> parseParameters();
  /// Returns the name.
  StringRef parseFunction(bool isEntry);
  void parseBlock(ptx::Function &function);
  void parseStatement(ptx::Function &function);

  bool isAtDeclaration() const {
    return token.starts_with(".") && parseSpace(token.drop_front());
  }

  StringRef rest, token;
  unsigned line = 1;
  std::string error;
  std::unique_ptr<ptx::Module> module = std::make_unique<ptx::Module>();
  std::vector<StringMap<const Variable *>> scopes{1};
};
} // namespace

static bool isWordCharacter(char c) {
  return isAlnum(c) || c == '_' || c == '$' || c == '%' || c == '.';
}

void Parser::skipBlanks() {
  while (true) {
    size_t size = rest.take_while(isSpace).size();
    if (rest.starts_with("//"))
      size = rest.find('\n');
    else if (rest.starts_with("/*"))
      size = std::min(rest.find("*/"), rest.size()) + 2;
    if (size == 0)
      return;
    line += rest.take_front(size).count('\n');
    rest = rest.substr(size);
  }
}

StringRef Parser::next() {
  StringRef current = token;
  skipBlanks();
  size_t size = rest.starts_with("\"")
                    ? rest.find('"', 1) + 1
                    : rest.take_while(isWordCharacter).size();
  token = rest.take_front(std::max<size_t>(size, 1));
  rest = rest.drop_front(token.size());
  return current;
}

void Parser::skipLine() {
  rest = rest.substr(rest.find('\n'));
  next();
}

bool Parser::accept(StringRef expected) {
  if (token != expected)
    return false;
  next();
  return true;
}

void Parser::expect(StringRef expected) {
  if (!accept(expected))
    fail("expected '" + expected + "', found '" + token + "'");
}

void Parser::fail(const Twine &message) {
  if (error.empty())
    error = ("line " + Twine(line) + ": " + message).str();
  rest = token = "";
}

uint64_t Parser::parseInteger() {
  bool isNegative = accept("-");
  uint64_t value = 0;
  if (token.rtrim('U').getAsInteger(0, value))
    fail("expected an integer, found '" + token + "'");
  next();
  return isNegative ? -value : value;
}

Dim3 Parser::parseShape() {
  Dim3 shape{1, 1, 1};
  for (uint32_t &size : shape) {
    size = parseInteger();
    if (!accept(","))
      break;
  }
  return shape;
}

Operand Parser::parseLiteral() {
  bool isSingle = token.starts_with_insensitive("0f");
  uint64_t bits;
  double decimal;
  if ((isSingle || token.starts_with_insensitive("0d")) &&
      !token.drop_front(2).getAsInteger(16, bits)) {
    next();
    return {isSingle ? Operand::Float32 : Operand::Float64, bits};
  }
  if (token.contains('.') && !token.getAsDouble(decimal)) {
    next();
    return {Operand::Float64, std::bit_cast<uint64_t>(decimal)};
  }
  return {Operand::Integer, parseInteger()};
}

Operand Parser::parseOperand() {
  if (token.empty() || token == "-" || isDigit(token.front()))
    return parseLiteral();
  if (accept("["))
    return {.kind = Operand::Address, .elements = parseOperands("]")};
  if (accept("{"))
    return {.kind = Operand::List, .elements = parseOperands("}")};
  if (accept("("))
    return {.kind = Operand::List, .elements = parseOperands(")")};

  Operand operand{.kind = Operand::Name, .isNegated = accept("!")};
  // An address means the same in every space.
  bool isConverted = accept("generic");
  if (isConverted)
    expect("(");
  if (token.empty() || !isWordCharacter(token.front()))
    fail("expected an operand, found '" + token + "'");
  operand.name = next();
  if (isConverted)
    expect(")");
  for (const auto &scope : reverse(scopes)) {
    if ((operand.variable = scope.lookup(operand.name))) {
      operand.kind = Operand::Symbol;
      break;
    }
  }
  if (accept("+"))
    operand.value = parseInteger();
  if (accept("|"))
    return {.kind = Operand::List, .elements = {operand, parseOperand()}};
  return operand;
}

std::vector<Operand> Parser::parseOperands(StringRef closer) {
  std::vector<Operand> operands;
  if (accept(closer))
    return operands;
  do
    operands.push_back(parseOperand());
  while (accept(","));
  expect(closer);
  return operands;
}

const Variable *Parser::parseVariables(bool allowsList) {
  if (!isAtDeclaration()) {
    fail("expected a declaration, found '" + token + "'");
    return nullptr;
  }
  Space space = *parseSpace(next().drop_front());
  DataType type = kU32;
  uint64_t alignment = 1;
  // What follows `.ptr` describes the pointee.
  bool isPointer = false;
  while (token.starts_with(".")) {
    StringRef attribute = next().drop_front();
    if (std::optional<DataType> named = parseType(attribute))
      type = *named;
    else if (attribute == "align" && isPointer)
      parseInteger();
    else if (attribute == "align")
      alignment = parseInteger();
    else if (attribute == "ptr")
      isPointer = true;
    else if (!isPointer || !parseSpace(attribute))
      fail("unknown attribute '." + attribute + "'");
  }

  uint64_t elementSize = divideCeil(type.bits, 8);
  do {
    Variable variable{next(), space, type, elementSize,
                      std::max(alignment, elementSize)};
    auto declare = [&](const Twine &name) {
      scopes.back()[name.str()] = &module->variables.emplace_back(variable);
    };
    if (accept("<")) {
      for (uint64_t i = 0, count = parseInteger(); i < count; ++i)
        declare(variable.name + Twine(i));
      expect(">");
      continue;
    }
    while (accept("[")) {
      variable.size *= parseInteger();
      expect("]");
    }
    if (accept("="))
      variable.initializer =
          accept("{") ? parseOperands("}") : std::vector{parseOperand()};
    if (variable.initializer.size() * elementSize > variable.size)
      fail("too many initial values for " + variable.name);
    declare(variable.name);
  } while (allowsList && accept(","));
  return error.empty() ? &module->variables.back() : nullptr;
}

std::vector<const Variable *> Parser::parseParameters() {
  std::vector<const Variable *> parameters;
  if (!accept("(") || accept(")"))
    return parameters;
  do
    parameters.push_back(parseVariables(/*allowsList=*/false));
  while (accept(","));
  expect(")");
  return parameters;
}

void Parser::parseStatement(ptx::Function &function) {
  Statement statement{line};
  if (accept("@"))
    statement.guard = parseOperand();
  StringRef word = next();
  if (!accept(":")) {
    statement.opcode = word;
    statement.operands = parseOperands(";");
  } else if (accept(".branchtargets")) {
    function.branchTargets[word] = parseOperands(";");
    return;
  } else {
    statement.label = word;
  }
  function.body.push_back(std::move(statement));
}

void Parser::parseBlock(ptx::Function &function) {
  expect("{");
  scopes.emplace_back();
  while (!token.empty() && token != "}") {
    if (token == "{") {
      parseBlock(function);
    } else if (token == ".loc") {
      skipLine();
    } else if (accept(".pragma")) {
      next();
      expect(";");
    } else if (token.starts_with(".")) {
      parseVariables(/*allowsList=*/true);
      expect(";");
    } else {
      parseStatement(function);
    }
  }
  scopes.pop_back();
  expect("}");
}

StringRef Parser::parseFunction(bool isEntry) {
  scopes.emplace_back();
  ptx::Function function{.isEntry = isEntry, .results = parseParameters()};
  StringRef name = function.name = next();
  function.parameters = parseParameters();
  while (token.starts_with(".")) {
    if (accept(".maxntid"))
      function.maxThreads = std::min<uint64_t>(getVolume(parseShape()), 1024);
    else if (accept(".reqntid"))
      function.requiredBlock = parseShape();
    else if (accept(".minnctapersm") || accept(".maxnreg"))
      parseInteger();
    else
      expect(".noreturn");
  }
  if (!accept(";")) {
    parseBlock(function);
    if (!module->functions.try_emplace(name, std::move(function)).second)
      fail(name + " is defined twice");
  }
  scopes.pop_back();
  return name;
}

Expected<std::unique_ptr<ptx::Module>> Parser::parse() {
  next();
  expect(".version");
  double version;
  if (next().getAsDouble(version))
    fail("expected a version");
  else
    module->version = std::lround(version * 10);
  while (!token.empty()) {
    if (token == ".target" || token == ".file") {
      skipLine();
    } else if (accept(".address_size")) {
      expect("64");
    } else if (token == ".entry" || token == ".func") {
      parseFunction(next() == ".entry");
    } else if (accept(".extern")) {
      expect(".func");
      module->externalFunctions.push_back(parseFunction(/*isEntry=*/false));
    } else if (!accept(".visible") && !accept(".weak")) {
      parseVariables(/*allowsList=*/true);
      expect(";");
    }
  }
  if (!error.empty())
    return createStringError(error);
  return std::move(module);
}

Expected<std::unique_ptr<ptx::Module>> ptx::parseModule(StringRef text) {
  return Parser(text).parse();
}
