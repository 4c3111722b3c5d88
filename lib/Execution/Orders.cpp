//===- Orders.cpp - Host tensors in a stored order ------------------------===//

#include "Orders.h"
#include "Spmd/Dialect/Order.h"

using namespace mlir;
using namespace mlir::spmd;

/// The slices of `tensor` along `dim` that `indices` name.
static HostTensor take(const HostTensor &tensor, int64_t dim,
                       ArrayRef<int32_t> indices) {
  TensorSpec spec = tensor.getSpec();
  ArrayRef<int64_t> shape = tensor.getSpec().shape;
  int64_t bytes =
      llvm::product_of(shape.drop_front(dim + 1)) * getByteWidth(spec.dtype);
  spec.shape[dim] = std::ssize(indices);
  HostTensor result(spec);
  char *next = result.data();
  for (int64_t outer : llvm::seq(llvm::product_of(shape.take_front(dim))))
    for (int32_t index : indices)
      next = std::copy_n(tensor.data() + (outer * shape[dim] + index) * bytes,
                         bytes, next);
  return result;
}

Type spmd::getUserType(Type type, DictionaryAttr attrs) {
  auto order = attrs ? attrs.getAs<OrderAttr>(kOrderAttr) : nullptr;
  if (!order)
    return type;
  auto tensor = cast<RankedTensorType>(type);
  SmallVector<int64_t> shape(tensor.getShape());
  shape[order.getDim()] = order.getNumRows();
  return tensor.clone(shape);
}

bool spmd::hasOrders(func::FuncOp function) {
  return llvm::any_of(llvm::seq(function.getNumArguments()), [&](unsigned i) {
    return function.getArgAttr(i, kOrderAttr) != nullptr;
  });
}

FailureOr<std::vector<HostTensor>>
spmd::evaluateForUser(func::FuncOp function, ArrayRef<HostTensor> arguments,
                      const EvaluatorOptions &options) {
  std::vector<HostTensor> stored(arguments);
  for (auto [i, tensor] : llvm::enumerate(stored))
    if (auto order = function.getArgAttrOfType<OrderAttr>(i, kOrderAttr))
      tensor = take(tensor, order.getDim(), getRowAtEachPlace(order));
  FailureOr<std::vector<HostTensor>> results =
      evaluate(function, stored, options);
  if (failed(results))
    return failure();
  for (auto [i, tensor] : llvm::enumerate(*results))
    if (auto order = function.getResultAttrOfType<OrderAttr>(i, kOrderAttr))
      tensor = take(tensor, order.getDim(), getPlaceOfEachRow(order));
  return results;
}
