//===- Writer.cpp - Write a random program as StableHLO -------------------===//

#include "Writer.h"
#include "Machine.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::spmd;
using namespace mlir::spmd::generator;
using llvm::formatv;

double generator::getLimit(DType dtype) {
  return dtype == DType::BF16  ? 256
         : dtype == DType::F16 ? 2048
         : isFloat(dtype)      ? 1 << 24
                               : INFINITY;
}

bool generator::isUnsigned(DType dtype) {
  return getName(dtype).starts_with("ui");
}

std::string generator::printList(ArrayRef<int64_t> values) {
  return formatv("{0:$[, ]}", llvm::make_range(values.begin(), values.end()));
}

std::string generator::printArray(StringRef name, ArrayRef<int64_t> values) {
  return formatv("{0} = array<i64{1}{2}>", name, values.empty() ? "" : ": ",
                 printList(values));
}

static std::string printType(const TensorSpec &spec) {
  std::string text = "tensor<";
  for (int64_t size : spec.shape)
    text += std::to_string(size) + "x";
  return text + getName(spec.dtype).str() + ">";
}

static std::string printTypes(ArrayRef<Tensor> tensors) {
  return llvm::join(llvm::map_range(tensors, printType), ", ");
}

static std::string printNames(ArrayRef<Tensor> tensors) {
  return llvm::join(
      llvm::map_range(tensors, [](const Tensor &each) { return each.name; }),
      ", ");
}

static std::string printAttrs(ArrayRef<std::string> attrs) {
  return attrs.empty() ? "" : " {" + llvm::join(attrs, ", ") + "}";
}

static std::string printNumber(DType dtype, int64_t value) {
  if (dtype == DType::Bool)
    return value ? "true" : "false";
  return std::to_string(value) + (isFloat(dtype) ? ".0" : "");
}

Writer::Writer(Random &random, bool hasMesh)
    : random(random), mesh(drawMesh(random)), hasMesh(hasMesh),
      usualType(random.chance(50) ? DType::F32 : drawType()) {}

int64_t Writer::drawSize() {
  return random.oneOf(
      {1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 8, 8, 9, 12, 13, 16});
}

DType Writer::drawType() {
  using enum DType;
  return random.oneOf(
      {F32, F32, F64, BF16, F16, I32, I32, I64, I16, I8, U32, U8, Bool});
}

void Writer::writeLine(const Twine &line) {
  text += std::string(2 * depth + 2, ' ') + line.str() + "\n";
}

Tensors Writer::write(StringRef op, ArrayRef<Tensor> operands, Tensors results,
                      ArrayRef<std::string> attrs,
                      ArrayRef<std::string> regions) {
  for (Tensor &result : results) {
    result.name = "%" + std::to_string(numNames++);
    if (result.dtype == DType::Bool)
      result.bound = 1;
    else if (!isFloat(result.dtype) &&
             (isUnsigned(result.dtype) ||
              result.bound >= std::exp2(8 * getByteWidth(result.dtype) - 1)))
      result.bound = INFINITY;
  }
  for (const Tensor &operand : operands)
    used.insert(operand.name);
  writeLine(
      formatv("{0}\"{1}{2}\"({3}){4}{5} : ({6}) -> ({7})",
              results.empty() ? "" : printNames(results) + " = ",
              op.contains('.') ? "" : "stablehlo.", op, printNames(operands),
              regions.empty() ? "" : " (" + llvm::join(regions, ", ") + ")",
              printAttrs(attrs), printTypes(operands), printTypes(results)));
  return results;
}

std::string Writer::writeRegion(Tensors blockArguments,
                                function_ref<Tensors(const Tensors &)> body) {
  std::string outer = std::exchange(text, "{\n");
  size_t numOffered = offered.size();
  SmallVector<std::string> declared;
  for (Tensor &argument : blockArguments) {
    argument.name = "%" + std::to_string(numNames++);
    declared.push_back(argument.name + ": " + printType(argument));
  }
  if (!declared.empty())
    writeLine("^bb0(" + llvm::join(declared, ", ") + "):");
  ++depth;
  write("return", body(blockArguments), Tensors());
  --depth;
  offered.resize(numOffered);
  return std::exchange(text, outer) + std::string(2 * depth + 2, ' ') + "}";
}

std::string Writer::drawSharding(const Tensor &tensor) {
  return generator::drawSharding(random, mesh, tensor.getRank(),
                                 /*mayBePartial=*/tensor.dtype != DType::Bool);
}

void Writer::offer(Tensor tensor) {
  if (hasMesh && random.chance(20))
    tensor = write("sdy.sharding_constraint", tensor, tensor,
                   "sharding = " + drawSharding(tensor));
  offered.push_back(tensor);
}

Tensor Writer::pinAlongFirstAxis(const Tensor &tensor, int64_t dim) {
  if (!hasMesh)
    return tensor;
  SmallVector<StringRef> dims(tensor.getRank(), "{}");
  dims[dim] = R"({"x"})";
  return write("sdy.sharding_constraint", tensor, tensor,
               "sharding = #sdy.sharding<@mesh, [" + llvm::join(dims, ", ") +
                   "]>");
}

Tensor Writer::addArgument(const TensorSpec &spec, int64_t least,
                           int64_t most) {
  if (isUnsigned(spec.dtype) || spec.dtype == DType::Bool)
    least = 0;
  if (spec.dtype == DType::Bool)
    most = 1;
  HostTensor &input = inputs.emplace_back(spec);
  for (int64_t i : llvm::seq(spec.getNumElements())) {
    if (isFloat(spec.dtype))
      input.setFloat(i, random.between(least, most));
    else
      input.setInteger(i, random.between(least, most));
  }
  Argument argument{{spec, double(std::max(-least, most)),
                     "%arg" + std::to_string(arguments.size())}};
  if (hasMesh && random.chance(80))
    argument.attrs = {"sdy.sharding = " + drawSharding(argument.tensor)};
  return arguments.emplace_back(argument).tensor;
}

Tensor Writer::pick(int64_t leastRank) {
  for (const Tensor &tensor : llvm::reverse(offered))
    if (tensor.getRank() >= leastRank &&
        random.chance(tensor.getRank() == 0 ? 30 : 70))
      return tensor;
  Shape shape(
      std::max<int64_t>(leastRank, random.oneOf({1, 2, 2, 2, 3, 3, 4})));
  do {
    for (int64_t &size : shape)
      size = drawSize();
  } while (llvm::product_of(shape) > kMaxDrawnSize / 2);
  if (random.chance(1))
    shape[random.below(shape.size())] = 0;
  return offered.emplace_back(addArgument({usualType, shape}, -4, 4));
}

Tensor Writer::pickNumber(int64_t leastRank, int64_t terms) {
  Tensor tensor = pick(leastRank);
  return tensor.dtype == DType::Bool || terms > getLimit(tensor.dtype)
             ? convert(tensor, DType::F32)
             : tensor;
}

Tensor Writer::writeConstant(const TensorSpec &spec) {
  int64_t most = spec.dtype == DType::Bool ? 1 : 3;
  std::function<std::string(ArrayRef<int64_t>)> print =
      [&](ArrayRef<int64_t> shape) {
        if (shape.empty())
          return printNumber(spec.dtype, random.between(0, most));
        SmallVector<std::string> rows(shape.front());
        for (std::string &row : rows)
          row = print(shape.drop_front());
        return "[" + llvm::join(rows, ", ") + "]";
      };
  return write("constant", {}, Tensor{spec, double(most)},
               "value = dense<" + print(spec.shape) + "> : " + printType(spec));
}

Tensor Writer::obtain(const TensorSpec &spec) {
  for (const Tensor &tensor : llvm::reverse(offered))
    if (tensor.shape == spec.shape && random.chance(35))
      return convert(tensor, spec.dtype);
  if (random.chance(55) || spec.getNumElements() == 0)
    return addArgument(spec, -4, 4);
  if (random.chance(50))
    return conform(pick(), spec);
  if (random.chance(30))
    return splat(spec, random.below(3));
  if (!spec.shape.empty() && random.chance(50))
    return iota(spec, random.below(spec.shape.size()));
  return writeConstant(spec);
}

Tensor Writer::obtainIndices(const Shape &shape, int64_t most) {
  using enum DType;
  TensorSpec spec{random.oneOf({I32, I32, I32, I64, U32, I16}), shape};
  return random.chance(70) ? addArgument(spec, -1, most + 1) : obtain(spec);
}

Tensor Writer::splat(const TensorSpec &spec, int64_t value) {
  return write("constant", {}, Tensor{spec, std::abs(double(value))},
               "value = dense<" + printNumber(spec.dtype, value) +
                   "> : " + printType(spec));
}

Tensor Writer::iota(const TensorSpec &spec, int64_t dim) {
  return convert(
      write("iota", {},
            Tensor{{DType::I32, spec.shape}, double(spec.shape[dim])},
            "iota_dimension = " + std::to_string(dim)),
      spec.dtype);
}

Tensor Writer::binary(StringRef op, const Tensor &a, const Tensor &b,
                      double bound) {
  // An unbounded integer times zero gives no number.
  return write(op, {a, b}, a.with(a.shape, std::isnan(bound) ? 0 : bound));
}

Tensor Writer::compare(StringRef direction, const Tensor &a, const Tensor &b) {
  return write("compare", {a, b}, Tensor{{DType::Bool, a.shape}},
               "comparison_direction = #stablehlo<comparison_direction " +
                   direction.str() + ">");
}

Tensor Writer::select(const Tensor &test, const Tensor &a, const Tensor &b) {
  return write("select", {test, a, b},
               a.with(a.shape, std::max(a.bound, b.bound)));
}

Tensor Writer::convert(Tensor tensor, DType dtype) {
  if (tensor.dtype == dtype)
    return tensor;
  // A float outside the range of an integer has no defined conversion.
  if (isFloat(tensor.dtype) && !isFloat(dtype) && dtype != DType::I32 &&
      dtype != DType::Bool)
    tensor = convert(tensor, DType::I32);
  tensor = limit(tensor, getLimit(dtype));
  return write("convert", tensor, Tensor{{dtype, tensor.shape}, tensor.bound});
}

Tensor Writer::limit(const Tensor &tensor, double bound) {
  if (tensor.bound <= bound)
    return tensor;
  int64_t most = std::min(bound, 6.0);
  Tensor rest = binary("remainder", tensor, splat(tensor, most + 1), most);
  rest.bound = most;
  return rest;
}

Tensor Writer::limitForSum(Tensor tensor, int64_t terms) {
  if (4 * terms > getLimit(tensor.dtype))
    tensor = convert(tensor, DType::F32);
  return limit(tensor, getLimit(tensor.dtype) / std::max<int64_t>(terms, 1));
}

Tensor Writer::conform(Tensor tensor, const TensorSpec &spec) {
  tensor = convert(tensor, spec.dtype);
  if (tensor.shape == spec.shape)
    return tensor;
  Shape dims = random.permutation(spec.shape.size()), sizes, highs;
  dims.truncate(std::min(dims.size(), tensor.shape.size()));
  for (int64_t dim : dims)
    sizes.push_back(spec.shape[dim]);
  Shape padded = sizes, zeros(tensor.getRank());
  padded.resize(tensor.getRank(), 1);
  for (auto [want, have] : llvm::zip(padded, tensor.shape))
    highs.push_back(want - have);
  double bound = std::max(tensor.bound, 1.0);
  if (padded != tensor.shape)
    tensor = write("pad", {tensor, splat({spec.dtype}, 1)},
                   tensor.with(padded, bound),
                   {printArray("edge_padding_low", zeros),
                    printArray("edge_padding_high", highs),
                    printArray("interior_padding", zeros)});
  if (sizes != padded)
    tensor = write("reshape", tensor, tensor.with(sizes, bound));
  return write("broadcast_in_dim", tensor, Tensor{spec, bound},
               printArray("broadcast_dimensions", dims));
}

void Writer::alias(Tensor &result, size_t index) {
  auto isFree = [&](const Argument &argument) {
    return argument.tensor.getSpec() == result.getSpec() &&
           llvm::none_of(argument.attrs, [](StringRef attr) {
             return attr.starts_with("tf.");
           });
  };
  if (llvm::none_of(arguments, isFree)) {
    Tensor old = addArgument(result, -4, 4);
    result = limit(result, getLimit(result.dtype) / 2);
    result = binary("add", old, result, old.bound + result.bound);
  }
  llvm::find_if(arguments, isFree)
      ->attrs.push_back(formatv("tf.aliasing_output = {0} : i32", index));
}

Program Writer::finish() {
  Tensors results;
  for (const Tensor &tensor : offered)
    if (!used.contains(tensor.name) || &tensor == &offered.back() ||
        random.chance(10))
      results.push_back(tensor);
  SmallVector<std::string> declared, returned;
  for (auto [i, result] : llvm::enumerate(results)) {
    returned.push_back(printType(result));
    if (random.chance(15))
      alias(result, i);
    else if (hasMesh && random.chance(50))
      returned.back() += printAttrs("sdy.sharding = " + drawSharding(result));
  }
  for (const auto &[tensor, attrs] : arguments)
    declared.push_back("\n    " + tensor.name + ": " + printType(tensor) +
                       printAttrs(attrs));
  writeLine("return " + printNames(results) + " : " + printTypes(results));
  return {(hasMesh ? printMesh(mesh) + "\n" : "") + "func.func @main(" +
              llvm::join(declared, ",") + ") -> (\n    " +
              llvm::join(returned, ",\n    ") + ") {\n" + text + "}\n",
          inputs, llvm::product_of(mesh)};
}
