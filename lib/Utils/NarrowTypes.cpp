//===- NarrowTypes.cpp - Floats of 8 bits, integers of 4 ------------------===//

#include "Spmd/Utils/NarrowTypes.h"
#include "Spmd/Utils/Program.h"
#include "Spmd/Utils/Structured.h"

using namespace mlir;
using namespace mlir::spmd;

Type spmd::getLibraryType(Operation *product) {
  Type given = getElementTypeOrSelf(product->getOperand(0)),
       sum = getElementTypeOrSelf(product->getResult(0));
  return !isNarrow(given) ? given
         : sum.isF32()    ? BFloat16Type::get(sum.getContext())
                          : sum;
}

/// Sends the even and the odd elements along `dim` in the halves of a byte.
static void packGather(AllGatherOp op, unsigned dim) {
  using namespace arith;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Type byte = b.getI8Type(), nibble = b.getI4Type();
  Shape sent(getShape(op.getInput())), whole(getShape(op)), received = whole;
  sent[dim] /= 2;
  received[dim] /= 2;
  unsigned rank = sent.size();
  auto getHalf = [&](int64_t half) {
    AffineExpr loop = b.getAffineDimExpr(dim);
    return Access(op.getInput(), b.getMultiDimIdentityMap(rank).replace(
                                     loop, loop * 2 + half, rank, 0));
  };
  op.getInputMutable().set(buildElementwise(
      b, sent, byte, {getHalf(0), getHalf(1)},
      [&](ImplicitLocOpBuilder &at, ValueRange x) -> Value {
        Value high = ExtUIOp::create(at, byte, x[1]);
        high = ShLIOp::create(at, high, buildNumber(at, byte, 4));
        return OrIOp::create(at, high, ExtUIOp::create(at, byte, x[0]));
      }));
  auto uses = llvm::to_vector(llvm::make_pointer_range(op->getUses()));
  op.getResult().setType(RankedTensorType::get(received, byte));

  b.setInsertionPointAfter(op);
  received.insert(received.begin() + dim + 1, 2);
  Value pairs = buildElementwise(
      b, received, nibble,
      {{op, b.getMultiDimIdentityMap(rank + 1).dropResult(dim + 1)}},
      [&](ImplicitLocOpBuilder &at, ValueRange x) -> Value {
        Value half =
            IndexCastOp::create(at, byte, linalg::IndexOp::create(at, dim + 1));
        Value shift = MulIOp::create(at, half, buildNumber(at, byte, 4));
        return TruncIOp::create(at, nibble, ShRUIOp::create(at, x[0], shift));
      });
  Value elements = buildReshape(b, pairs, whole);
  for (OpOperand *use : uses)
    use->set(elements);
}

void spmd::packGathers(Block &body) {
  walkProgram(body, [](Operation *op) {
    auto gather = dyn_cast<AllGatherOp>(op);
    if (!gather || !getElementTypeOrSelf(gather.getType()).isInteger(4))
      return;
    for (unsigned dim : llvm::reverse(llvm::seq(getRank(gather))))
      if (getShape(gather.getInput())[dim] % 2 == 0)
        return packGather(gather, dim);
  });
}
