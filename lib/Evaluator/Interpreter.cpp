//===- Interpreter.cpp - Blocks, scalars and control flow -----------------===//

#include "Interpreter.h"
#include "Spmd/Utils/Program.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <unistd.h>

using namespace mlir;
using namespace mlir::spmd;

Array Array::clone() const {
  Array copy(shape);
  std::copy_n(elements.get(), size(), copy.elements.get());
  return copy;
}

bool Array::contains(ArrayRef<int64_t> position) const {
  return llvm::all_of_zip(position, shape, [](int64_t index, int64_t size) {
    return index >= 0 && index < size;
  });
}

Scalar &Array::at(ArrayRef<int64_t> position) const {
  int64_t offset = 0;
  for (auto [index, size] : llvm::zip(position, shape))
    offset = offset * size + index;
  return elements[offset];
}

void spmd::forEachPosition(ArrayRef<int64_t> shape,
                           function_ref<void(ArrayRef<int64_t>)> visit) {
  Shape position(shape.size());
  for (int64_t left = llvm::product_of(shape); left > 0; --left) {
    visit(position);
    for (size_t dim = shape.size(); dim-- > 0 && ++position[dim] == shape[dim];)
      position[dim] = 0;
  }
}

TensorSpec spmd::getTensorSpec(Type tensor, bool isUnsigned) {
  using enum DType;
  Type type = getElementTypeOrSelf(tensor);
  TensorSpec spec{Bool, Shape(cast<RankedTensorType>(tensor).getShape())};
  constexpr DType integers[][4] = {{I8, I16, I32, I64}, {U8, U16, U32, U64}};
  if (isa<FloatType>(type))
    spec.dtype = type.isF16()                ? F16
                 : type.isBF16()             ? BF16
                 : type.isF32()              ? F32
                 : type.isF64()              ? F64
                 : isa<Float8E5M2Type>(type) ? F8E5M2
                                             : F8E4M3FN;
  else if (type.isInteger(4))
    spec.dtype = isUnsigned ? U4 : I4;
  else if (!type.isInteger(1))
    spec.dtype = integers[isUnsigned][llvm::Log2_64(getByteWidth(type))];
  return spec;
}

Array Interpreter::fromHost(const HostTensor &tensor, Type type) const {
  Array array(tensor.getSpec().shape);
  Narrower narrow(getElementTypeOrSelf(type), /*rounds=*/false);
  bool holdsFloats = isFloat(tensor.getSpec().dtype);
  for (int64_t i : llvm::seq(array.size()))
    array[i] = holdsFloats ? Scalar{.f = tensor.getAsDouble(i)}
                           : narrow({.i = tensor.getAsInteger(i)});
  return array;
}

HostTensor Interpreter::toHost(Value value, bool isUnsigned) {
  TensorSpec spec = getTensorSpec(value.getType(), isUnsigned);
  bool holdsFloats = isFloat(spec.dtype);
  if (holdsFloats && !options.rounds)
    spec.dtype = DType::F64;
  HostTensor tensor(spec);
  const Array &array = getArray(value);
  for (int64_t i : llvm::seq(array.size())) {
    if (holdsFloats)
      tensor.setFloat(i, array[i].f);
    else
      tensor.setInteger(i, array[i].i);
  }
  return tensor;
}

void Interpreter::fail(Operation *op, const Twine &message) {
  if (!std::exchange(failed, true))
    emitError(op->getLoc(), message);
}

Scalar &Interpreter::getRegister(Value scalar) {
  Scalar *&slot = registers[scalar];
  if (!slot)
    slot = &storage.emplace_back();
  return *slot;
}

SmallVector<Array> Interpreter::getArrays(ValueRange tensors) {
  return llvm::map_to_vector(tensors,
                             [&](Value tensor) { return getArray(tensor); });
}

Shape Interpreter::getIndices(ArrayRef<OpFoldResult> indices) {
  return llvm::map_to_vector(indices, [&](OpFoldResult index) {
    auto value = dyn_cast<Value>(index);
    return (value ? getRegister(value) : getScalar(cast<Attribute>(index))).i;
  });
}

std::function<void()> Interpreter::compile(Operation *op, bool rounds) {
  SmallVector<Scalar *, 3> x;
  for (Value operand : op->getOperands())
    if (!isTensor(operand))
      x.push_back(&getRegister(operand));
  if (auto check = dyn_cast<cf::AssertOp>(op))
    return [=, this]() mutable {
      if (!x[0]->i)
        fail(op, "assertion failed: " + check.getMsg());
    };
  Scalar *result =
      op->getNumResults() ? &getRegister(op->getResult(0)) : nullptr;
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return [=, value = getScalar(constant.getValue())] { *result = value; };
  if (auto index = dyn_cast<linalg::IndexOp>(op))
    return [=, this, dim = index.getDim()] { result->i = loops[dim]; };
  if (auto dim = dyn_cast<tensor::DimOp>(op); dim && dim.getConstantIndex())
    return [=, size = getShape(dim.getSource())[*dim.getConstantIndex()]] {
      result->i = size;
    };
  if (auto extract = dyn_cast<tensor::ExtractOp>(op))
    return [=, this, table = getArray(extract.getTensor())] {
      Shape position =
          llvm::map_to_vector(x, [](Scalar *index) { return index->i; });
      if (!table.contains(position))
        return fail(op, "this index is outside its tensor");
      *result = table.at(position);
    };
  ScalarFn fn = getScalarFn(op);
  if (!fn) {
    fail(op, "'" + op->getName().getStringRef() + "' cannot be evaluated");
    return [] {};
  }
  x.resize(3, result);
  Narrower narrow(op->getResult(0).getType(), rounds);
  return [=] { *result = narrow(fn(*x[0], *x[1], *x[2])); };
}

Body Interpreter::compile(Block &block, bool widensResults) {
  Body body;
  for (Value argument : block.getArguments())
    body.arguments.push_back(&getRegister(argument));
  for (Value result : block.back().getOperands())
    body.results.push_back(&getRegister(result));
  for (Operation &op : block.without_terminator()) {
    bool isWide =
        widensResults && llvm::is_contained(op.getUsers(), &block.back());
    body.instructions.push_back(compile(&op, options.rounds && !isWide));
  }
  return body;
}

void Interpreter::assign(ValueRange targets, ValueRange sources) {
  SmallVector<std::pair<Array, Scalar>> values;
  for (Value source : sources)
    values.push_back({arrays.lookup(source), getRegister(source)});
  for (auto [target, value] : llvm::zip(targets, values))
    std::tie(getArray(target), getRegister(target)) = value;
}

void Interpreter::runControlFlow(Operation *op) {
  auto runRegion = [&](Region &region, ValueRange targets) {
    run(region.front());
    assign(targets, region.front().back().getOperands());
  };
  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    int64_t end = getRegister(loop.getUpperBound()).i,
            step = getRegister(loop.getStep()).i;
    if (step <= 0)
      return fail(op, "expected the loop's step to be positive");
    assign(loop.getRegionIterArgs(), loop.getInitArgs());
    for (int64_t i = getRegister(loop.getLowerBound()).i; i < end && !failed;
         i += step) {
      getRegister(loop.getInductionVar()).i = i;
      runRegion(loop.getRegion(), loop.getRegionIterArgs());
    }
    assign(loop.getResults(), loop.getRegionIterArgs());
  } else if (auto loop = dyn_cast<scf::WhileOp>(op)) {
    assign(loop.getBeforeArguments(), loop.getInits());
    scf::ConditionOp condition = loop.getConditionOp();
    for (run(*loop.getBeforeBody());
         !failed && getRegister(condition.getCondition()).i;
         run(*loop.getBeforeBody())) {
      assign(loop.getAfterArguments(), condition.getArgs());
      runRegion(loop.getAfter(), loop.getBeforeArguments());
    }
    assign(loop.getResults(), condition.getArgs());
  } else if (auto choice = dyn_cast<scf::IndexSwitchOp>(op)) {
    size_t taken =
        llvm::find(choice.getCases(), getRegister(choice.getArg()).i) -
        choice.getCases().begin();
    runRegion(taken < choice.getNumCases() ? choice.getCaseRegions()[taken]
                                           : choice.getDefaultRegion(),
              op->getResults());
  } else if (Region &taken = op->getRegion(!getRegister(op->getOperand(0)).i);
             !taken.empty()) {
    runRegion(taken, op->getResults());
  }
}

void Interpreter::runOp(Operation *op) {
  if (isControlFlow(op))
    runControlFlow(op);
  else if (llvm::none_of(op->getResults(), isTensor))
    compile(op, options.rounds)();
  else if (auto structured = dyn_cast<linalg::LinalgOp>(op))
    runLinalg(structured);
  else if (auto softmax = dyn_cast<linalg::SoftmaxOp>(op))
    runSoftmax(softmax);
  else if (isa<ShardingGroupOp>(op))
    for (auto [result, input] :
         llvm::zip(op->getResults(), op->getOperands())) {
      Array copy = getArray(input);
      getArray(result) = std::move(copy);
    }
  else if (getScalarFn(op))
    runElementwise(op);
  else if (auto opaque = dyn_cast<OpaqueOp>(op))
    fail(op, opaque.describeRefusal());
  else if (!runTensorOp(op) && !runSpmdOp(op))
    fail(op, "'" + op->getName().getStringRef() + "' cannot be evaluated");
}

void Interpreter::run(Block &block) {
  DenseMap<Operation *, SmallVector<Value, 2>> dying;
  for (Operation &op : block) {
    for (Value result : op.getResults()) {
      Operation *last = &op;
      for (Operation *user : result.getUsers())
        if (user = block.findAncestorOpInBlock(*user);
            last->isBeforeInBlock(user))
          last = user;
      dying[last].push_back(result);
    }
  }
  for (Operation &op : block.without_terminator()) {
    if (failed)
      return;
    runOp(&op);
    if (options.observe && !failed &&
        (options.probes.empty()
             ? isa_and_nonnull<func::FuncOp>(block.getParentOp())
             : options.probes.contains(&op)))
      for (OpResult result : llvm::make_filter_range(op.getResults(), isTensor))
        options.observe(result, toHost(result));
    for (Value value : dying.lookup(&op))
      arrays.erase(value);
  }
}

/// The evaluator holds whole every tensor, even one that the compiler fuses
/// away or shards.
static LogicalResult verifyFits(func::FuncOp function) {
  int64_t memory = int64_t(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  WalkResult walk = function.walk([&](Operation *op) -> WalkResult {
    for (Value result : llvm::make_filter_range(op->getResults(), isTensor))
      if (int64_t bytes = getNumElements(result) * sizeof(Scalar);
          bytes > memory)
        return emitError(op->getLoc())
               << "evaluating " << result.getType() << " takes " << bytes
               << " bytes, but this machine has " << memory
               << "; check a smaller size";
    return success();
  });
  return failure(walk.wasInterrupted());
}

FailureOr<std::vector<HostTensor>>
spmd::evaluate(func::FuncOp function, ArrayRef<HostTensor> arguments,
               const EvaluatorOptions &options) {
  if (failed(verifyFits(function)) || failed(verifyNoElidedConstants(function)))
    return failure();
  Interpreter interpreter(options);
  for (auto [argument, tensor] :
       llvm::zip_equal(function.getArguments(), arguments))
    interpreter.getArray(argument) =
        interpreter.fromHost(tensor, argument.getType());
  interpreter.run(function.front());
  if (interpreter.hasFailed())
    return failure();
  std::vector<HostTensor> results;
  for (auto [i, value] : llvm::enumerate(function.front().back().getOperands()))
    results.push_back(interpreter.toHost(
        value, function.getResultAttr(i, kUnsignedAttr) != nullptr));
  return results;
}
