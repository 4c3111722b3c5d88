//===- AttrSyntax.cpp - The dialects, and their attributes ----------------===//

#include "Spmd/Dialect/Spmd.h"
#include "Spmd/Import/Import.h"
#include "Syntax.h"
#include "TorchOps.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/Support/DebugStringHelper.h"

using namespace mlir;
using namespace mlir::spmd;
using Delimiter = AsmParser::Delimiter;

ParseResult spmd::parseIntegers(AsmParser &parser,
                                SmallVectorImpl<int64_t> &values) {
  return parser.parseCommaSeparatedList(Delimiter::Square, [&] {
    return parser.parseInteger(values.emplace_back());
  });
}

/// Parses one layout into the positions of its two letters, then of its spatial
/// dimensions in order.
static Attribute parseLayout(AsmParser &parser, StringRef first,
                             StringRef second) {
  SMLoc loc = parser.getCurrentLocation();
  SmallVector<int64_t> roles;
  if (parser.parseCommaSeparatedList(Delimiter::Square, [&]() -> ParseResult {
        int32_t role = -2;
        if (succeeded(parser.parseOptionalKeyword(second)))
          role = -1;
        else if (failed(parser.parseOptionalKeyword(first)) &&
                 parser.parseInteger(role))
          return failure();
        roles.push_back(int64_t(role) + 2);
        return success();
      }))
    return {};
  SmallVector<int64_t> positions;
  for (int64_t role : llvm::seq<int64_t>(std::max<size_t>(roles.size(), 2))) {
    positions.push_back(llvm::find(roles, role) - roles.begin());
    if (size_t(positions.back()) == roles.size()) {
      parser.emitError(loc) << "expected '" << first << "', '" << second
                            << "' and each spatial dimension once";
      return {};
    }
  }
  return parser.getBuilder().getDenseI64ArrayAttr(positions);
}

Attribute spmd::parseConvolutionDims(AsmParser &parser) {
  Attribute input, kernel, output;
  if (!(input = parseLayout(parser, "b", "f")) || parser.parseKeyword("x") ||
      !(kernel = parseLayout(parser, "i", "o")) || parser.parseArrow() ||
      !(output = parseLayout(parser, "b", "f")))
    return {};
  return parser.getBuilder().getDictionaryAttr(
      {{"input", input}, {"kernel", kernel}, {"output", output}});
}

/// The value of a field: a list of integers, or any attribute.
static Attribute parseFieldValue(AsmParser &parser) {
  Attribute value;
  if (failed(parser.parseOptionalLSquare()))
    return parser.parseAttribute(value) ? Attribute() : value;
  SmallVector<int64_t> values;
  if (failed(parser.parseOptionalRSquare()) &&
      (parser.parseCommaSeparatedList(
           [&] { return parser.parseInteger(values.emplace_back()); }) ||
       parser.parseRSquare()))
    return {};
  return parser.getBuilder().getDenseI64ArrayAttr(values);
}

Attribute spmd::parseFields(AsmParser &parser) {
  NamedAttrList fields;
  auto parseField = [&]() -> ParseResult {
    StringRef name;
    Attribute value;
    if (parser.parseKeyword(&name) || parser.parseEqual() ||
        !(value = parseFieldValue(parser)))
      return failure();
    fields.set(name, value);
    return success();
  };
  if (parser.parseCommaSeparatedList(Delimiter::LessGreater, parseField))
    return {};
  return fields.getDictionary(parser.getContext());
}

/// For an attribute that is only carried through, or read from its text.
static Attribute keepAsText(DialectAsmParser &parser, StringRef dialect) {
  Builder &b = parser.getBuilder();
  return OpaqueAttr::get(b.getStringAttr(dialect), parser.getFullSymbolSpec(),
                         b.getNoneType());
}

/// `<mesh = @m, axes = [#stablehlo.axis_ref<name = "x">]>`, as its axes.
static Attribute parseGroupAxes(AsmParser &parser) {
  Attribute mesh;
  ArrayAttr axes;
  if (parser.parseLess() || parser.parseKeyword("mesh") ||
      parser.parseEqual() || parser.parseAttribute(mesh) ||
      parser.parseComma() || parser.parseKeyword("axes") ||
      parser.parseEqual() || parser.parseAttribute(axes) ||
      parser.parseGreater())
    return {};
  return axes;
}

static Attribute parseStableHloAttr(DialectAsmParser &parser,
                                    StringRef mnemonic) {
  if (llvm::is_contained({"axis_ref", "dot", "dot_algorithm", "gather",
                          "ragged_dot", "result_accuracy", "scatter"},
                         mnemonic))
    return parseFields(parser);
  if (mnemonic == "replica_group_mesh_axes")
    return parseGroupAxes(parser);
  if (mnemonic == "conv") {
    Attribute dims;
    if (parser.parseLess() || !(dims = parseConvolutionDims(parser)) ||
        parser.parseGreater())
      return {};
    return dims;
  }
  if (!llvm::is_contained({"comparison_direction", "comparison_type",
                           "precision", "result_accuracy_mode"},
                          mnemonic))
    return keepAsText(parser, "stablehlo");
  StringRef name = mnemonic;
  (void)parser.parseOptionalLess();
  (void)parser.parseOptionalKeyword(&name);
  return parser.getBuilder().getStringAttr(name);
}

/// `<["x"=2, "y"=4], device_ids=[...]>`
static Attribute parseShardyMesh(AsmParser &parser) {
  SMLoc loc = parser.getCurrentLocation();
  SmallVector<StringAttr> names;
  SmallVector<int64_t> sizes, devices;
  auto parseAxis = [&]() -> ParseResult {
    std::string name;
    if (parser.parseString(&name) || parser.parseEqual())
      return failure();
    names.push_back(parser.getBuilder().getStringAttr(name));
    return parser.parseInteger(sizes.emplace_back());
  };
  if (parser.parseLess() ||
      parser.parseCommaSeparatedList(Delimiter::Square, parseAxis))
    return {};
  // Which hardware plays each device changes no value, so it is dropped.
  if (succeeded(parser.parseOptionalComma()) &&
      (parser.parseKeyword("device_ids") || parser.parseEqual() ||
       parseIntegers(parser, devices)))
    return {};
  if (parser.parseGreater())
    return {};
  return MeshAttr::getChecked([&] { return parser.emitError(loc); },
                              parser.getContext(), ArrayRef<StringAttr>(names),
                              ArrayRef<int64_t>(sizes));
}

/// `@name`, or `mesh<...>` spelled out, which gets its own text as its name.
static ParseResult parseMeshReference(AsmParser &parser,
                                      FlatSymbolRefAttr &symbol) {
  if (failed(parser.parseOptionalKeyword("mesh")))
    return parser.parseAttribute(symbol);
  Attribute mesh = parseShardyMesh(parser);
  if (mesh)
    symbol = FlatSymbolRefAttr::get(parser.getContext(), debugString(mesh));
  return success(mesh != nullptr);
}

/// `<@mesh, [{"x", ?}p1, {}], replicated={"y"}, unreduced={"z"}>`
static Attribute parseShardySharding(AsmParser &parser) {
  FlatSymbolRefAttr mesh;
  SmallVector<AxesAttr> dims;
  auto parseDim = [&] {
    return AxesAttr::parseDimension(parser, dims.emplace_back());
  };
  if (parser.parseLess() || parseMeshReference(parser, mesh) ||
      parser.parseComma() ||
      parser.parseCommaSeparatedList(Delimiter::Square, parseDim))
    return {};
  ArrayRef<AxisAttr> replicated, unreduced;
  Combiner combiner = Combiner::Sum;
  while (succeeded(parser.parseOptionalComma())) {
    bool isReplicated = succeeded(parser.parseOptionalKeyword("replicated"));
    if ((!isReplicated && parser.parseKeyword("unreduced")) ||
        parser.parseEqual())
      return {};
    if (StringRef name; !isReplicated && succeeded(parser.parseOptionalKeyword(
                                             &name, {"sum", "max", "min"})))
      combiner = *symbolizeCombiner(name);
    auto axes = cast_or_null<AxesAttr>(AxesAttr::parse(parser, {}));
    if (!axes)
      return {};
    (isReplicated ? replicated : unreduced) = axes.getAxes();
  }
  if (parser.parseGreater())
    return {};
  return ShardingAttr::get(parser.getContext(), mesh, dims, /*anyRank=*/false,
                           unreduced, combiner, replicated);
}

Attribute spmd::parseShardyAttr(AsmParser &parser, StringRef mnemonic) {
  if (mnemonic == "mesh")
    return parseShardyMesh(parser);
  if (mnemonic == "sharding")
    return parseShardySharding(parser);
  if (mnemonic == "manual_axes")
    return AxesAttr::parse(parser, {});
  SmallVector<Attribute> all;
  auto parseOne = [&]() -> ParseResult {
    // Each may be a whole attribute, or an alias of one.
    if (OptionalParseResult whole =
            parser.parseOptionalAttribute(all.emplace_back());
        whole.has_value())
      return *whole;
    return success((all.back() = parseShardySharding(parser)) != nullptr);
  };
  // An op's own syntax has the bare list.
  bool isBare = failed(parser.parseOptionalLess());
  if (parser.parseCommaSeparatedList(Delimiter::Square, parseOne) ||
      (!isBare && parser.parseGreater()))
    return {};
  return parser.getBuilder().getArrayAttr(all);
}

namespace {
/// A dialect that accepts any op, and leaves the checking to the importer.
template <typename Derived>
struct OpenDialect : Dialect {
  explicit OpenDialect(MLIRContext *context)
      : Dialect(Derived::getDialectNamespace(), context,
                TypeID::get<Derived>()) {
    context->loadDialect<SpmdDialect>();
    allowUnknownOperations();
    allowUnknownTypes();
  }

  std::optional<ParseOpHook> getParseOperationHook(StringRef) const override {
    return ParseOpHook(parseStableHloOp);
  }

  Attribute parseAttribute(DialectAsmParser &parser, Type) const override {
    StringRef mnemonic;
    if (parser.parseKeyword(&mnemonic))
      return {};
    if (getNamespace() == "stablehlo" ||
        (getNamespace() == "chlo" &&
         llvm::is_contained({"precision", "ragged_dot"}, mnemonic)))
      return parseStableHloAttr(parser, mnemonic);
    if (getNamespace() == "sdy" &&
        llvm::is_contained(
            {"manual_axes", "mesh", "sharding", "sharding_per_value"},
            mnemonic))
      return parseShardyAttr(parser, mnemonic);
    return keepAsText(parser, getNamespace());
  }
};

struct StableHloDialect : OpenDialect<StableHloDialect> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(StableHloDialect)
  using OpenDialect::OpenDialect;
  static constexpr StringLiteral getDialectNamespace() { return "stablehlo"; }
};

struct ChloDialect : OpenDialect<ChloDialect> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ChloDialect)
  using OpenDialect::OpenDialect;
  static constexpr StringLiteral getDialectNamespace() { return "chlo"; }
};

struct ShardyDialect : OpenDialect<ShardyDialect> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ShardyDialect)
  using OpenDialect::OpenDialect;
  static constexpr StringLiteral getDialectNamespace() { return "sdy"; }
};

struct TorchTensorDialect : OpenDialect<TorchTensorDialect> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(TorchTensorDialect)
  using OpenDialect::OpenDialect;
  static constexpr StringLiteral getDialectNamespace() { return "tm_tensor"; }
  std::optional<ParseOpHook> getParseOperationHook(StringRef) const override {
    return ParseOpHook(parseTorchOp);
  }
};
} // namespace

void spmd::registerStableHloSyntax(DialectRegistry &registry) {
  registry.insert<StableHloDialect, ChloDialect, ShardyDialect,
                  TorchTensorDialect>();
}
