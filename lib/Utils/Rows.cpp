//===- Rows.cpp - Read and write one row of a table -----------------------===//

#include "Spmd/Utils/Structured.h"

using namespace mlir;
using namespace mlir::spmd;

ArrayAttr spmd::getRowMaps(MLIRContext *context, unsigned rank) {
  Builder b(context);
  SmallVector<AffineExpr> position(b.getMultiDimIdentityMap(rank).getResults());
  position.front() = b.getAffineSymbolExpr(0);
  return b.getAffineMapArrayAttr({AffineMap::get(rank, 1, position, context),
                                  AffineMap::get(rank, 0, context)});
}

bool spmd::reachesOneRow(LookupOpInterface lookup) {
  ArrayRef<int64_t> table = getShape(lookup->getOperand(0)),
                    row = getShape(lookup.getRows().front());
  return !table.empty() &&
         lookup.getMaps() == getRowMaps(lookup.getContext(), table.size()) &&
         row.front() == 1 && row.drop_front() == table.drop_front();
}

Shape spmd::stackShape(int64_t rows, ArrayRef<int64_t> shape) {
  Shape stacked{rows};
  llvm::append_range(stacked, shape);
  return stacked;
}

Value spmd::buildRowRead(ImplicitLocOpBuilder &b, Value table, Value index) {
  ArrayRef<int64_t> shape = getShape(table).drop_front();
  Value row = GatherOp::create(
      b, cast<RankedTensorType>(table.getType()).clone(stackShape(1, shape)),
      table, index, getRowMaps(b.getContext(), getRank(table)));
  return buildReshape(b, row, shape);
}

Value spmd::buildRowWrite(ImplicitLocOpBuilder &b, Value table, Value index,
                          Value row) {
  return buildOverwrite(b, table, index,
                        buildReshape(b, row, stackShape(1, getShape(row))),
                        getRowMaps(b.getContext(), getRank(table)));
}

Value spmd::buildIndexTensor(ImplicitLocOpBuilder &b, Value scalar) {
  return buildElementwise(b, {}, b.getI32Type(), {},
                          [&](ImplicitLocOpBuilder &at, ValueRange) -> Value {
                            return arith::IndexCastOp::create(
                                at, at.getI32Type(), scalar);
                          });
}

bool spmd::takesRows(LookupOpInterface lookup) {
  SmallVector<AffineMap> maps = getLookupMaps(lookup);
  if (maps.size() != 2 || lookup->getNumResults() != 1)
    return false;
  ArrayRef<AffineExpr> loops = AffineMap::getMultiDimIdentityMap(
                                   maps[0].getNumDims(), lookup.getContext())
                                   .getResults();
  unsigned rank = maps[1].getNumResults();
  return maps[1].getResults() == loops.take_front(rank) &&
         maps[0].getResults().drop_front() == loops.drop_front(rank);
}
