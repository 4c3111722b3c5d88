//===- Mapper.h - A shard_map region as a whole program ---------*- C++ -*-===//
//
// A value that differs between devices becomes one tensor of all its instances,
// with a first dimension for each axis along which it differs, as under `vmap`.
// A collective is then a sum or a movement along those dimensions. They are
// pinned to their axes, so the partitioner makes the same collective again, and
// every pass and back end takes the region as it takes any other code.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_LIB_IMPORT_MANUAL_MAPPER_H
#define SPMD_LIB_IMPORT_MANUAL_MAPPER_H

#include "Spmd/Dialect/Spmd.h"
#include "VaryingAxes.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::spmd {

class RegionMapper {
public:
  using Values = SmallVector<Value>;

  RegionMapper(ImplicitLocOpBuilder &b, const ManualMesh &mesh, AxisSet manual)
      : b(b), mesh(mesh), manual(manual), varying(mesh) {}
  /// Builds the whole program for `region`, whose ops are a device's. `results`
  /// are values of it, which are replaced.
  LogicalResult run(Block &region, MutableArrayRef<Value> results);

private:
  Labels getLabels(AxisSet set, ArrayRef<int64_t> shape) const;
  Labeled label(Value original) const;
  /// The instances of `original`, along all of `set`. Those of a scalar are a
  /// tensor.
  Value get(Value original, AxisSet set);
  /// Each of `originals`, along the axes of its counterpart in `targets`.
  Values getLike(ValueRange originals, ValueRange targets);
  Type getType(Value original) const;
  /// `map`, with a first loop for each axis of `all`, and a first result for
  /// each of `own`.
  AffineMap extend(AffineMap map, AxisSet own, AxisSet all) const;
  Value pin(Value tensor, AxisSet set, ArrayRef<AxesAttr> dims = {},
            AxisSet pending = 0, Combiner combiner = Combiner::Sum);
  /// `yes` where the instance of `condition` holds, and else `no`, both along
  /// `set`.
  Value select(const Labeled &condition, Value yes, Value no, AxisSet set);

  Values mapBlock(Block &block, ValueRange arguments, ValueRange targets);
  Values mapOp(Operation *op, AxisSet set);
  Labeled mapManualOp(Operation *op);
  Values mapGeneric(linalg::GenericOp op, AxisSet set);
  Values mapLookup(LookupOpInterface op, AxisSet set);
  Values mapAttention(AttentionOp op, AxisSet set);
  Values mapOpaque(OpaqueOp op, AxisSet set);
  Values mapControlFlow(Operation *op);
  Values mapVaryingBranch(Operation *op);
  Values mapVaryingWhile(scf::WhileOp op);
  /// A copy of `op` on its operands along `set`, but for its last `shared`
  /// ones.
  Operation *cloneAlong(Operation *op, AxisSet set, unsigned shared = 0);
  void refuse(Operation *op, StringRef what);

  ImplicitLocOpBuilder &b;
  const ManualMesh &mesh;
  AxisSet manual;
  VaryingAxes varying;
  IRMapping mapping;
  bool hasFailed = false;
};

} // namespace mlir::spmd

#endif // SPMD_LIB_IMPORT_MANUAL_MAPPER_H
