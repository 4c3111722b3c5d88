//===- OpSyntax.cpp - The custom forms of StableHLO's ops -----------------===//

#include "Spmd/Import/Import.h"
#include "Syntax.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace mlir::spmd;
using Delimiter = AsmParser::Delimiter;

namespace {
/// Reads one op. Most have the form `operands, name = value : types`.
class OpParser {
public:
  OpParser(OpAsmParser &parser, OperationState &state)
      : parser(parser), state(state), b(parser.getContext()),
        name(state.name.getStringRef().split('.').second) {}

  ParseResult parse();

private:
  ParseResult parseItems();
  ParseResult parseField(StringRef key);
  ParseResult parseTypes();
  ParseResult parseSlice();
  ParseResult parseReduce();
  ParseResult parseWhile();
  ParseResult parseConvolution();
  ParseResult parseManualComputation();
  ParseResult parseWindowField();

  ParseResult parseOperand() {
    return parser.parseOperand(operands.emplace_back());
  }
  ParseResult resolve(TypeRange types) {
    return parser.resolveOperands(operands, types, parser.getNameLoc(),
                                  state.operands);
  }
  ParseResult set(StringRef key, Attribute value) {
    if (value)
      state.attributes.set(key, value);
    return success(value != nullptr);
  }
  ParseResult setIntegers(StringRef key) {
    SmallVector<int64_t> values;
    return failure(parseIntegers(parser, values) ||
                   set(key, b.getDenseI64ArrayAttr(values)));
  }

  OpAsmParser &parser;
  OperationState &state;
  OpBuilder b;
  StringRef name;
  SmallVector<OpAsmParser::UnresolvedOperand> operands;
  NamedAttrList dotDims;
};
} // namespace

/// The name that the generic form of op `op` has for `key`.
static StringRef getGenericName(StringRef op, StringRef key) {
  return llvm::StringSwitch<StringRef>(key)
      .Case("dim", op == "iota" ? "iota_dimension" : "dimension")
      .Case("dims", op == "transpose" ? "permutation"
                    : op == "reverse" ? "dimensions"
                                      : "broadcast_dimensions")
      .Case("sizes", op == "broadcast" ? "broadcast_sizes" : "slice_sizes")
      .Case("length", "fft_length")
      .Case("low", "edge_padding_low")
      .Case("high", "edge_padding_high")
      .Case("interior", "interior_padding")
      .Case("stride", "window_strides")
      .Case("lhs_dilate", "lhs_dilation")
      .Case("rhs_dilate", "rhs_dilation")
      .Default(key);
}

ParseResult OpParser::parseField(StringRef key) {
  StringRef word;
  if (key == "batching_dims" || key == "contracting_dims") {
    for (StringRef side : {"lhs_", "rhs_"}) {
      SmallVector<int64_t> dims;
      if ((side == "rhs_" && parser.parseKeyword("x")) ||
          parseIntegers(parser, dims))
        return failure();
      dotDims.set((side + key.drop_back() + "ensions").str(),
                  b.getDenseI64ArrayAttr(dims));
    }
    return success();
  }
  if (key == "precision") {
    SmallVector<StringRef> words;
    return failure(parser.parseCommaSeparatedList(Delimiter::Square, [&] {
      return parser.parseKeyword(&words.emplace_back());
    }) || set("precision_config", b.getStrArrayAttr(words)));
  }
  if (name == "fft" ? key == "type"
                    : key == "algorithm" && name == "rng_bit_generator") {
    std::string kind = name == "fft" ? "fft_type" : "rng_algorithm";
    return failure(
        parser.parseKeyword(&word) ||
        set(kind, OpaqueAttr::get(b.getStringAttr("stablehlo"),
                                  kind + " " + word.str(), b.getNoneType())));
  }
  if (key == "lower") {
    BoolAttr isLower;
    return failure(parser.parseAttribute(isLower) || set(key, isLower));
  }
  if (key == "algorithm")
    return set(key, parseFields(parser));
  if (key == "format") {
    int32_t exponent, mantissa;
    if (parser.parseKeyword(&word))
      return failure();
    if (!word.consume_front("e") || word.consumeInteger(10, exponent) ||
        !word.consume_front("m") || word.getAsInteger(10, mantissa))
      return parser.emitError(parser.getNameLoc(),
                              "expected a format like e8m7");
    return failure(set("exponent_bits", b.getI64IntegerAttr(exponent)) ||
                   set("mantissa_bits", b.getI64IntegerAttr(mantissa)));
  }
  int64_t value;
  OptionalParseResult single = parser.parseOptionalInteger(value);
  if (!single.has_value())
    return setIntegers(getGenericName(name, key));
  return failure(*single ||
                 set(getGenericName(name, key), b.getI64IntegerAttr(value)));
}

ParseResult OpParser::parseItems() {
  do {
    OpAsmParser::UnresolvedOperand operand;
    OptionalParseResult isOperand = parser.parseOptionalOperand(operand);
    StringRef word;
    if (isOperand.has_value()) {
      if (*isOperand)
        return failure();
      operands.push_back(operand);
    } else if (parser.parseKeyword(&word)) {
      return failure();
    } else if (succeeded(parser.parseOptionalEqual())) {
      if (parseField(word))
        return failure();
    } else {
      state.attributes.set(operands.empty() ? "comparison_direction"
                                            : "compare_type",
                           b.getStringAttr(word));
    }
  } while (succeeded(parser.parseOptionalComma()));
  if (name == "dot_general")
    return set("dot_dimension_numbers", dotDims.getDictionary(b.getContext()));
  return success();
}

ParseResult OpParser::parseTypes() {
  SmallVector<Type> types;
  if (parser.parseOptionalAttrDict(state.attributes) ||
      parser.parseColonTypeList(types) ||
      parser.parseOptionalArrowTypeList(state.types))
    return failure();
  if (auto function = dyn_cast<FunctionType>(types.front())) {
    state.addTypes(function.getResults());
    return resolve(function.getInputs());
  }
  if (name == "optimization_barrier")
    state.addTypes(types);
  if (name == "return" || name == "sharding_group" || !state.types.empty())
    return resolve(types);
  // The last type stands for the result and the remaining operands.
  state.addTypes(types.back());
  auto tensor = dyn_cast<RankedTensorType>(types.back());
  if (auto complex = dyn_cast<ComplexType>(getElementTypeOrSelf(types.back()));
      name == "complex" && tensor && complex)
    return resolve(
        SmallVector<Type>(2, tensor.clone(complex.getElementType())));
  types.resize(operands.size(), state.types.back());
  return resolve(types);
}

/// `%x [0:4, 1:8:2]`
ParseResult OpParser::parseSlice() {
  SmallVector<int64_t> starts, limits, strides;
  auto parseRange = [&] {
    strides.push_back(1);
    return failure(parser.parseInteger(starts.emplace_back()) ||
                   parser.parseColon() ||
                   parser.parseInteger(limits.emplace_back()) ||
                   (succeeded(parser.parseOptionalColon()) &&
                    parser.parseInteger(strides.back())));
  };
  return failure(
      parseOperand() ||
      parser.parseCommaSeparatedList(Delimiter::Square, parseRange) ||
      set("start_indices", b.getDenseI64ArrayAttr(starts)) ||
      set("limit_indices", b.getDenseI64ArrayAttr(limits)) ||
      set("strides", b.getDenseI64ArrayAttr(strides)) || parseTypes());
}

/// `(%x init: %c) applies stablehlo.add across dimensions = [1] : types`, or
/// with `reducer(%a, %b) {...}` after the types in place of `applies`.
ParseResult OpParser::parseReduce() {
  SmallVector<OpAsmParser::UnresolvedOperand> inits;
  StringRef applied;
  if (parser.parseCommaSeparatedList([&] {
        return failure(parser.parseLParen() || parseOperand() ||
                       parser.parseKeyword("init") || parser.parseColon() ||
                       parser.parseOperand(inits.emplace_back()) ||
                       parser.parseRParen());
      }))
    return failure();
  llvm::append_range(operands, inits);
  if ((succeeded(parser.parseOptionalKeyword("applies")) &&
       parser.parseKeyword(&applied)) ||
      parser.parseKeyword("across") || parser.parseKeyword("dimensions") ||
      parser.parseEqual() || setIntegers("dimensions") || parseTypes())
    return failure();

  Region *body = state.addRegion();
  if (applied.empty()) {
    SmallVector<OpAsmParser::Argument> arguments(2 * inits.size());
    if (parser.parseKeyword("reducer"))
      return failure();
    for (size_t i : llvm::seq(inits.size()))
      if (parser.parseLParen() || parser.parseArgument(arguments[i], true) ||
          parser.parseComma() ||
          parser.parseArgument(arguments[inits.size() + i], true) ||
          parser.parseRParen())
        return failure();
    return parser.parseRegion(*body, arguments);
  }
  if (!llvm::is_contained(getImportedOps(), applied))
    return emitError(state.location, describeUnsupportedOp(applied));
  Type type = state.operands.back().getType();
  Location loc = state.location;
  Block *block = b.createBlock(body, {}, {type, type}, {loc, loc});
  Operation *combined =
      b.create(loc, b.getStringAttr(applied), block->getArguments(), type);
  b.create(loc, b.getStringAttr("stablehlo.return"), combined->getResults());
  return success();
}

/// `(%i = %init) : types cond {...} do {...}`
ParseResult OpParser::parseWhile() {
  SmallVector<OpAsmParser::Argument> arguments;
  if (parser.parseAssignmentList(arguments, operands) ||
      (!operands.empty() && parser.parseColonTypeList(state.types)) ||
      resolve(state.types) ||
      parser.parseOptionalAttrDictWithKeyword(state.attributes))
    return failure();
  for (auto [argument, type] : llvm::zip(arguments, state.types))
    argument.type = type;
  return failure(parser.parseKeyword("cond") ||
                 parser.parseRegion(*state.addRegion(), arguments) ||
                 parser.parseKeyword("do") ||
                 parser.parseRegion(*state.addRegion(), arguments));
}

ParseResult OpParser::parseWindowField() {
  StringRef key;
  if (parser.parseKeyword(&key) || parser.parseEqual())
    return failure();
  if (key != "pad" && key != "reverse")
    return setIntegers(getGenericName(name, key));
  SmallVector<int64_t> values;
  auto parseValue = [&]() -> ParseResult {
    if (key == "pad")
      return parseIntegers(parser, values);
    // MLIR reads `true` and `false` as integers.
    APInt flag;
    ParseResult parsed = parser.parseInteger(flag);
    values.push_back(!flag.isZero());
    return parsed;
  };
  return failure(
      parser.parseCommaSeparatedList(Delimiter::Square, parseValue) ||
      set(key == "pad" ? "padding" : "window_reversal",
          b.getDenseI64ArrayAttr(values)));
}

/// `(%x, %w) dim_numbers = layouts, window = {stride = [1], ...} : types`
ParseResult OpParser::parseConvolution() {
  return failure(parser.parseOperandList(operands, Delimiter::Paren) ||
                 parser.parseKeyword("dim_numbers") || parser.parseEqual() ||
                 set("dimension_numbers", parseConvolutionDims(parser)) ||
                 parser.parseComma() || parser.parseKeyword("window") ||
                 parser.parseEqual() ||
                 parser.parseCommaSeparatedList(
                     Delimiter::Braces, [&] { return parseWindowField(); }) ||
                 parseTypes());
}

/// `(%x) in_shardings=[..] out_shardings=[..] manual_axes={..} (%a: t) {..}`
ParseResult OpParser::parseManualComputation() {
  if (parser.parseOperandList(operands, Delimiter::Paren))
    return failure();
  for (StringRef key : {"in_shardings", "out_shardings", "manual_axes"})
    if (parser.parseKeyword(key) || parser.parseEqual() ||
        set(key,
            parseShardyAttr(parser,
                            key == "manual_axes" ? key : "sharding_per_value")))
      return failure();
  SmallVector<OpAsmParser::Argument> arguments;
  return failure(parser.parseArgumentList(arguments, Delimiter::Paren,
                                          /*allowType=*/true) ||
                 parser.parseRegion(*state.addRegion(), arguments) ||
                 parseTypes());
}

ParseResult OpParser::parse() {
  if (!llvm::binary_search(getImportedOps(), state.name.getStringRef()))
    return emitError(state.location,
                     describeUnsupportedOp(state.name.getStringRef()));
  if (name == "manual_computation")
    return parseManualComputation();
  if (name == "partition_id" || name == "create_token")
    return parseTypes();
  if (StringAttr target; name == "custom_call")
    return failure(
        parser.parseSymbolName(target) || set("call_target_name", target) ||
        parser.parseOperandList(operands, Delimiter::Paren) || parseTypes());
  if (name == "propagation_barrier") {
    StringRef direction;
    return failure(parseOperand() || parser.parseKeyword("allowed_direction") ||
                   parser.parseEqual() || parser.parseKeyword(&direction) ||
                   parseTypes());
  }
  if (name == "slice")
    return parseSlice();
  if (name == "reduce")
    return parseReduce();
  if (name == "while")
    return parseWhile();
  if (name == "convolution")
    return parseConvolution();
  if (name == "top_k")
    return failure(parser.parseLParen() || parseItems() ||
                   parser.parseRParen() || parseTypes());
  if (name == "sharding_constraint" || name == "reshard")
    return failure(parseOperand() ||
                   set("sharding", parseShardyAttr(parser, "sharding")) ||
                   parseTypes());
  if (name == "sharding_group")
    return failure(parseOperand() || parser.parseKeyword("group_id") ||
                   parser.parseEqual() || parseField("group_id") ||
                   parseTypes());
  if (name == "constant") {
    TypedAttr value;
    if (parser.parseOptionalAttrDict(state.attributes) ||
        parser.parseAttribute(value))
      return failure();
    state.addTypes(value.getType());
    return set("value", value);
  }
  if (name == "mesh") {
    StringAttr symbol;
    return failure(parser.parseSymbolName(symbol) || set("sym_name", symbol) ||
                   parser.parseEqual() ||
                   set("mesh", parseShardyAttr(parser, "mesh")) ||
                   parser.parseOptionalAttrDict(state.attributes));
  }
  if (name == "return" || name == "optimization_barrier" ||
      name == "composite") {
    std::string label;
    return failure(
        (name == "composite" &&
         (parser.parseString(&label) ||
          set("name", parser.getBuilder().getStringAttr(label)))) ||
        parser.parseOptionalAttrDict(state.attributes) ||
        parser.parseOperandList(operands) ||
        ((!operands.empty() || name == "composite") && parseTypes()));
  }
  return failure(parseItems() || parseTypes());
}

ParseResult spmd::parseStableHloOp(OpAsmParser &parser, OperationState &state) {
  return OpParser(parser, state).parse();
}
