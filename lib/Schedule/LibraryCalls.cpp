//===- LibraryCalls.cpp - Schedule products and attention -----------------===//

#include "AttentionCall.h"
#include "ProductLayout.h"
#include "Scheduler.h"
#include "Spmd/Utils/Foreign.h"
#include "Spmd/Utils/NarrowTypes.h"
#include "Spmd/Utils/Program.h"
#include "Views.h"

using namespace mlir;
using namespace mlir::spmd;
using linalg::GenericOp;
using Kind = Task::Kind;

void Scheduler::addScalarEarly(Value scalar) {
  Operation *op = scalar.getDefiningOp();
  if (!op || op->getBlock() != current->getBlock() ||
      op->isBeforeInBlock(current))
    return;
  for (Value operand : op->getOperands())
    addScalarEarly(operand);
  addTask(Kind::Scalar, op);
}

View Scheduler::addAccumulation(const Accumulation &accumulation) {
  if (accumulation.row)
    addScalarEarly(accumulation.row->scalar);
  Operation *add = accumulation.ops.back();
  View target = views[add->getResult(0)] = copy(accumulation.sum);
  absorbed.insert_range(accumulation.ops);
  if (accumulation.row)
    target =
        allocateRow(cast<LookupOpInterface>(add), target, *accumulation.row);
  target.strides = accumulation.strides;
  return target;
}

View Scheduler::packOperand(OpOperand &operand, AffineMap map,
                            const Shape &sizes, const Shape &strides) {
  Type type = getLibraryType(operand.getOwner());
  View packed = allocate(operand.get(),
                         llvm::product_of(sizes) * getByteWidth(type), strides);
  evaluate(operand.get(), packed, map, sizes);
  schedule.tasks.back().storedType = type;
  return packed;
}

void Scheduler::addProduct(GenericOp op) {
  using enum ProductLayout::Operand;
  Shape sizes = getLoopSizes(op);
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  ProductLayout layout(op);
  Value result = op.getResult(0), init = op.getOutputs()[0];

  // An inlined operand will be written row-major, unless it has to be packed.
  ProductLayout::Strides natural;
  std::array<bool, 3> isReadable;
  for (auto [i, strides] : llvm::enumerate(natural)) {
    Value value = op.getOperand(i);
    std::optional<View> view = i == Result ? std::nullopt : findView(value);
    view = getLoopView(
        view.value_or(View{0, 0, getRowMajorStrides(getShape(value))}),
        maps[i]);
    isReadable[i] = view && !isNarrow(getElementTypeOrSelf(value));
    strides = isReadable[i] ? view->strides : Shape(sizes.size(), -1);
  }
  std::optional<Accumulation> accumulation = Accumulation::match(
      op, rows, [&](Value sum) { return views.contains(sum); });
  if (accumulation) {
    ProductLayout::Strides placed = natural;
    placed[Result] =
        getLoopView(View{0, 0, accumulation->strides}, maps[Result])->strides;
    if (layout.choose(placed).strides[Result] == placed[Result])
      natural = placed;
    else
      accumulation.reset();
  }
  // Packing would unfold a convolution's windows, which the runtime does as it
  // goes.
  bool isConvolution = !isMatrixProduct(op);
  auto [product, strides] =
      isConvolution && !llvm::is_contained(isReadable, false)
          ? layout.describeConvolution(natural)
          : layout.choose(natural);

  SmallVector<View, 0> sources;
  for (unsigned i : {Lhs, Rhs}) {
    if (isReadable[i] && strides[i] == natural[i]) {
      sources.push_back(
          *getLoopView(getView(op.getOperand(i), /*dense=*/false), maps[i]));
      continue;
    }
    Shape own = sizes;
    for (auto [size, stride] : llvm::zip(own, strides[i]))
      size = stride ? size : 1;
    sources.push_back(
        packOperand(op->getOpOperand(i), maps[i], own, strides[i]));
  }

  product.isConvolution = isConvolution;
  product.accumulates = accumulation || !isZeroSplat(init);
  View target =
      accumulation ? addAccumulation(*accumulation) : allocate(result);
  if (!accumulation) {
    for (auto [stride, index] :
         llvm::zip(target.strides, maps[Result].getResults()))
      if (auto loop = dyn_cast<AffineDimExpr>(index))
        stride = strides[Result][loop.getPosition()];
    if (product.accumulates)
      evaluate(init, target);
    views[result] = target;
  }
  Task &task = addTask(Kind::LibraryCall, op);
  task.product = std::move(product);
  task.sum = accumulation ? accumulation->sum : Value();
  task.sources = sources;
  task.targets = {target};
}

void Scheduler::addAttention(AttentionOp op) {
  Attention attention(op);
  SmallVector<View, 0> sources, targets;
  for (Value operand : op->getOperands())
    sources.push_back(getView(operand, /*dense=*/false));
  for (Value result : op.getResults())
    targets.push_back(views[result] = allocate(result));
  Task &task = addTask(Kind::LibraryCall, op);
  task.sources = sources;
  task.targets = targets;
  task.attention = std::make_shared<spmd_runtime::Attention>(
      describeAttention(attention, sources, targets, mesh));
}

void Scheduler::addLibraryCall(Operation *op) {
  SmallVector<View, 0> sources;
  for (OpOperand &use : op->getOpOperands()) {
    Value operand = use.get();
    if (!isTensor(operand))
      continue;
    if (isa<GroupedMatmulOp>(op) && isNarrow(getElementTypeOrSelf(operand))) {
      Shape shape(getShape(operand));
      sources.push_back(
          packOperand(use, Builder(op).getMultiDimIdentityMap(shape.size()),
                      shape, getRowMajorStrides(shape)));
      continue;
    }
    // Our own routines take any address, such as that of a slice.
    std::optional<View> view = findView(operand);
    bool isInPlace = !isForeign(op) && view &&
                     view->strides == getRowMajorStrides(getShape(operand));
    sources.push_back(isInPlace ? *view : getView(operand, /*dense=*/true));
  }
  Task &task = addTask(Kind::LibraryCall, op);
  task.sources = sources;
  for (Value result : llvm::make_filter_range(op->getResults(), isTensor))
    task.targets.push_back(views[result] = allocate(result));
}
