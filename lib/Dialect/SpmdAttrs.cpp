//===- SpmdAttrs.cpp - Syntax and checks of attributes --------------------===//

#include "Spmd/Dialect/Sharding.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::spmd;

#include "Spmd/Dialect/SpmdEnums.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "Spmd/Dialect/SpmdAttrs.cpp.inc"

void SpmdDialect::registerAttributes() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "Spmd/Dialect/SpmdAttrs.cpp.inc"
      >();
}

Attribute MeshAttr::parse(AsmParser &parser, Type) {
  SMLoc loc = parser.getCurrentLocation();
  SmallVector<StringAttr> names;
  SmallVector<int64_t> sizes;
  auto parseAxis = [&]() -> ParseResult {
    std::string name;
    if (parser.parseKeywordOrString(&name) || parser.parseEqual())
      return failure();
    names.push_back(parser.getBuilder().getStringAttr(name));
    return parser.parseInteger(sizes.emplace_back());
  };
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::LessGreater,
                                     parseAxis))
    return {};
  return parser.getChecked<MeshAttr>(loc, parser.getContext(), names, sizes);
}

void MeshAttr::print(AsmPrinter &printer) const {
  printer << "<";
  llvm::interleaveComma(llvm::seq(getNames().size()), printer, [&](size_t i) {
    printer.printKeywordOrString(getNames()[i].getValue());
    printer << " = " << getSizes()[i];
  });
  printer << ">";
}

LogicalResult MeshAttr::verify(EmitErrorFn emitError,
                               ArrayRef<StringAttr> names,
                               ArrayRef<int64_t> sizes) {
  if (names.size() > kMaxMeshAxes)
    return emitError() << "the mesh has " << names.size()
                       << " axes; the limit is " << kMaxMeshAxes;
  int64_t devices = 1;
  for (auto [i, name, size] : llvm::enumerate(names, sizes)) {
    if (llvm::is_contained(names.take_front(i), name))
      return emitError() << "the mesh has two axes named " << name;
    if (size < 1)
      return emitError() << "axis " << name << " has size " << size
                         << "; expected at least 1";
    if (size > kMaxDevices / devices)
      return emitError() << "axis " << name
                         << " takes the mesh past the limit of " << kMaxDevices
                         << " devices";
    devices *= size;
  }
  return success();
}

Attribute AxisAttr::parse(AsmParser &parser, Type) {
  SMLoc loc = parser.getCurrentLocation();
  std::string name;
  int64_t preSize = 1, size = 0;
  if (parser.parseKeywordOrString(&name))
    return {};
  if (succeeded(parser.parseOptionalColon())) {
    if (parser.parseLParen() || parser.parseInteger(preSize) ||
        parser.parseRParen() || parser.parseInteger(size))
      return {};
    if (preSize < 1 || size < 1) {
      parser.emitError(loc)
          << "part (" << preSize << ")" << size << " of axis \"" << name
          << "\" is empty; expected two positive sizes";
      return {};
    }
  }
  return get(parser.getContext(), parser.getBuilder().getStringAttr(name),
             preSize, size);
}

void AxisAttr::print(AsmPrinter &printer) const {
  printer.printKeywordOrString(getName().getValue());
  if (getSize())
    printer << ":(" << getPreSize() << ")" << getSize();
}

Attribute AxesAttr::parse(AsmParser &parser, Type) {
  SmallVector<AxisAttr> axes;
  bool open = false;
  auto parseAxis = [&]() -> ParseResult {
    if (open)
      return parser.emitError(parser.getCurrentLocation(),
                              "expected '?' to end its list of axes");
    if ((open = succeeded(parser.parseOptionalQuestion())))
      return success();
    axes.push_back(cast_or_null<AxisAttr>(AxisAttr::parse(parser, {})));
    return success(axes.back() != nullptr);
  };
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Braces, parseAxis))
    return {};
  return get(parser.getContext(), axes, open);
}

static void printAxes(AsmPrinter &printer, ArrayRef<AxisAttr> axes,
                      bool open = false) {
  printer << "{";
  llvm::interleaveComma(axes, printer,
                        [&](AxisAttr axis) { axis.print(printer); });
  if (open)
    printer << (axes.empty() ? "?" : ", ?");
  printer << "}";
}

void AxesAttr::print(AsmPrinter &printer) const {
  printAxes(printer, getAxes(), getOpen());
  if (getPriority() != 0)
    printer << "p" << getPriority();
}

static ParseResult parseAxes(AsmParser &parser, AxesAttr &axes) {
  axes = cast_or_null<AxesAttr>(AxesAttr::parse(parser, {}));
  return success(axes != nullptr);
}

ParseResult AxesAttr::parseDimension(AsmParser &parser, AxesAttr &axes) {
  if (parseAxes(parser, axes))
    return failure();
  SMLoc loc = parser.getCurrentLocation();
  StringRef word;
  if (failed(parser.parseOptionalKeyword(&word)))
    return success();
  unsigned priority;
  if (!word.consume_front("p") || word.getAsInteger(10, priority))
    return parser.emitError(loc, "expected a priority such as p1");
  axes = get(parser.getContext(), axes.getAxes(), axes.getOpen(), priority);
  return success();
}

/// Parses the axes of `partial` or `replicated`, unless `axes` has some
/// already.
static ParseResult parseClause(AsmParser &parser, StringRef clause,
                               AxesAttr &axes) {
  SMLoc loc = parser.getCurrentLocation();
  if (!axes.getAxes().empty())
    return parser.emitError(loc)
           << "'" << clause << "' is given twice; expected one list of axes";
  if (parseAxes(parser, axes))
    return failure();
  if (axes.getOpen())
    return parser.emitError(loc)
           << "'" << clause << "' has a '?'; only a dimension can be open";
  return success();
}

Attribute ShardingAttr::parse(AsmParser &parser, Type) {
  FlatSymbolRefAttr mesh;
  SmallVector<AxesAttr> dims;
  if (parser.parseLess() || parser.parseAttribute(mesh) ||
      parser.parseComma() ||
      parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, [&] {
        return AxesAttr::parseDimension(parser, dims.emplace_back());
      }))
    return {};

  AxesAttr partial = AxesAttr::get(parser.getContext(), {}, false);
  AxesAttr replicated = partial;
  Combiner combiner = Combiner::Sum;
  while (succeeded(parser.parseOptionalComma())) {
    if (succeeded(parser.parseOptionalKeyword("replicated"))) {
      if (parseClause(parser, "replicated", replicated))
        return {};
      continue;
    }
    if (parser.parseKeyword("partial", " or 'replicated'"))
      return {};
    FailureOr<Combiner> parsed = FieldParser<Combiner>::parse(parser);
    if (failed(parsed) || parseClause(parser, "partial", partial))
      return {};
    combiner = *parsed;
  }
  if (parser.parseGreater())
    return {};
  return get(parser.getContext(), mesh, dims, /*anyRank=*/false,
             partial.getAxes(), combiner, replicated.getAxes());
}

void ShardingAttr::print(AsmPrinter &printer) const {
  printer << "<" << getMesh() << ", [";
  llvm::interleaveComma(getDims(), printer,
                        [&](AxesAttr dim) { dim.print(printer); });
  printer << "]";
  if (!getPartial().empty()) {
    printer << ", partial " << stringifyCombiner(getCombiner()) << " ";
    printAxes(printer, getPartial());
  }
  if (!getReplicated().empty()) {
    printer << ", replicated ";
    printAxes(printer, getReplicated());
  }
  printer << ">";
}

SmallVector<AxesAttr> ShardingAttr::getDims(int64_t rank) const {
  if (!getAnyRank())
    return llvm::to_vector(getDims());
  SmallVector<AxesAttr> dims(rank, AxesAttr::get(getContext(), {}, false));
  if (!getDims().front().getAxes().empty())
    dims.front() = getDims().front();
  if (!getDims().back().getAxes().empty())
    dims.back() = getDims().back();
  return dims;
}

/// Parses `, x` or `, {x, y}`.
static ParseResult parseShortAxes(AsmParser &parser, AxesAttr &result) {
  if (parser.parseComma())
    return failure();
  SmallVector<AxisAttr> axes;
  bool braced = succeeded(parser.parseOptionalLBrace());
  do {
    axes.push_back(cast_or_null<AxisAttr>(AxisAttr::parse(parser, {})));
    if (!axes.back())
      return failure();
  } while (braced && succeeded(parser.parseOptionalComma()));
  result = AxesAttr::get(parser.getContext(), axes, false);
  return braced ? parser.parseRBrace() : ParseResult(success());
}

Attribute SpmdDialect::parseAttribute(DialectAsmParser &parser,
                                      Type type) const {
  SMLoc loc = parser.getCurrentLocation();
  StringRef mnemonic;
  Attribute attr;
  if (generatedAttributeParser(parser, &mnemonic, type, attr).has_value())
    return attr;
  if (!llvm::is_contained({"row", "column", "grid"}, mnemonic)) {
    parser.emitError(loc) << "unknown attribute '" << mnemonic
                          << "'; a sharding is #spmd.row, #spmd.column, "
                             "#spmd.grid or #spmd.sharding";
    return {};
  }
  FlatSymbolRefAttr mesh;
  AxesAttr rows = AxesAttr::get(getContext(), {}, false), columns = rows;
  if (parser.parseLess() || parser.parseAttribute(mesh) ||
      (mnemonic != "column" && parseShortAxes(parser, rows)) ||
      (mnemonic != "row" && parseShortAxes(parser, columns)) ||
      parser.parseGreater())
    return {};
  return ShardingAttr::get(getContext(), mesh, {rows, columns},
                           /*anyRank=*/true, {}, Combiner::Sum, {});
}

void SpmdDialect::printAttribute(Attribute attr,
                                 DialectAsmPrinter &printer) const {
  auto sharding = dyn_cast<ShardingAttr>(attr);
  if (isa<AxisAttr, AxesAttr>(attr)) {
    // The space keeps the mnemonic apart from a name.
    printer << (isa<AxisAttr>(attr) ? "axis " : "axes");
    llvm::TypeSwitch<Attribute>(attr).Case<AxisAttr, AxesAttr>(
        [&](auto axes) { axes.print(printer); });
    return;
  }
  if (!sharding || !sharding.getAnyRank()) {
    (void)generatedAttributePrinter(attr, printer);
    return;
  }
  bool rows = !sharding.getDims().front().getAxes().empty();
  bool columns = !sharding.getDims().back().getAxes().empty();
  printer << (!rows     ? "column"
              : columns ? "grid"
                        : "row")
          << "<" << sharding.getMesh();
  for (AxesAttr dim : sharding.getDims()) {
    if (dim.getAxes().empty())
      continue;
    printer << ", ";
    if (dim.getAxes().size() == 1)
      dim.getAxes().front().print(printer);
    else
      dim.print(printer);
  }
  printer << ">";
}

LogicalResult CostAttr::verify(EmitErrorFn emitError, FloatAttr seconds,
                               FloatAttr lowerBound) {
  if (!(lowerBound.getValueAsDouble() >= 0 &&
        lowerBound.getValueAsDouble() <= seconds.getValueAsDouble()))
    return emitError() << "expected 'lower_bound' to be from 0 to 'seconds'";
  return success();
}
