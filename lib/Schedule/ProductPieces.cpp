//===- ProductPieces.cpp - The GEMMs that make a product ------------------===//

#include "ProductPieces.h"

#include "Spmd/Utils/Structured.h"

using namespace mlir;
using namespace mlir::spmd;
using enum ProductLayout::Operand;

/// Each piece has a kernel of its own, to compile and to launch.
static constexpr int64_t kMostPieces = 16, kLeastElements = 1 << 12;

/// Packs as little as it can.
static ProductPieces chooseLayout(ArrayRef<int64_t> sizes,
                                  ArrayRef<AffineMap> maps,
                                  const std::array<Shape, 3> &natural) {
  ProductLayout layout(sizes, maps);
  for (unsigned packed : {0b000, 0b100, 0b001, 0b010, 0b011, 0b111}) {
    std::array<Shape, 3> strides = natural;
    for (ProductLayout::Operand operand : {Result, Lhs, Rhs})
      if (packed >> operand & 1)
        strides[operand] = layout.pack(operand, strides);
    if (std::optional<spmd_runtime::Product> product = layout.match(strides))
      return {*product, strides};
  }
  llvm_unreachable("BLAS takes any product whose tensors are all packed");
}

/// Of the operands that are packed.
static double countPackedElements(const ProductPieces &pieces,
                                  ArrayRef<int64_t> sizes,
                                  const std::array<Shape, 3> &natural) {
  double total = 0;
  for (ProductLayout::Operand operand : {Lhs, Rhs}) {
    double elements = pieces.strides[operand] != natural[operand];
    for (auto [size, stride] : llvm::zip(sizes, pieces.strides[operand]))
      elements *= stride != 0 ? size : 1;
    total += elements;
  }
  return total;
}

/// Whether `piece` has a side that is both short and much shorter than it was.
static bool isThinner(const spmd_runtime::Product &piece,
                      const spmd_runtime::Product &whole) {
  constexpr int64_t kLongSide = 256;
  using spmd_runtime::Product;
  return llvm::any_of(
      std::array{&Product::m, &Product::n, &Product::k}, [&](auto side) {
        return (piece.*side).size < std::min(kLongSide, (whole.*side).size / 3);
      });
}

ProductPieces spmd::cutProduct(linalg::GenericOp op,
                               const std::array<Shape, 3> &natural) {
  Shape sizes = getLoopSizes(op);
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  ProductPieces best = chooseLayout(sizes, maps, natural);
  if (isMatrixProduct(op))
    return best;
  double least = countPackedElements(best, sizes, natural), given = 0;
  for (Value input : op.getInputs())
    given = std::max(given, llvm::product_of(getShape(input), 1.0));
  if (least <= 2 * given)
    return best;

  const spmd_runtime::Product whole = best.product;
  // A narrow result would be rounded after each piece of its sum.
  bool cutsSums =
      getElementTypeOrSelf(op.getResult(0)).getIntOrFloatBitWidth() >= 32;
  for (auto [loop, size] : llvm::enumerate(sizes)) {
    if (!cutsSums && !maps[Result].isFunctionOfDim(loop))
      continue;
    for (int64_t count = 2; count <= kMostPieces && 2 * least > given;
         ++count) {
      if (size % count != 0)
        continue;
      Shape cut = sizes;
      cut[loop] /= count;
      ProductPieces pieces = chooseLayout(cut, maps, natural);
      // All pieces write one result, and each must know where its part starts.
      bool isPlaced = pieces.strides[Result] == natural[Result] &&
                      llvm::all_of(llvm::seq(3), [&](int i) {
                        return (pieces.strides[i][loop] != 0) ==
                               maps[i].isFunctionOfDim(loop);
                      });
      double elements = countPackedElements(pieces, cut, natural);
      if (!isPlaced || isThinner(pieces.product, whole) || elements >= least ||
          elements < kLeastElements)
        continue;
      least = elements;
      best = {pieces.product, pieces.strides, unsigned(loop), count};
    }
  }
  return best;
}
