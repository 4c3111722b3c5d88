//===- Exporter.h - What the parts of the export share ----------*- C++ -*-===//

#ifndef SPMD_LIB_EXPORT_EXPORTER_H
#define SPMD_LIB_EXPORT_EXPORTER_H

#include "Fences.h"
#include "LoopNest.h"
#include "Spmd/Export/Passes.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::spmd {

/// Builds the StableHLO for the ops of one per-device function. Every value
/// becomes a tensor, and a scalar one of rank 0.
class Exporter {
public:
  Exporter(HloBuilder &b, const Mesh &mesh, SpmdToStableHloPassOptions options)
      : b(b), mesh(mesh), options(options) {}

  /// Exports the ops of `block` for `arguments`, and returns what it yields.
  Values exportBlock(Block &block, ValueRange arguments);
  Value get(Value original) const { return mapping.lookup(original); }
  Values get(ValueRange originals) const;

  /// Runs a scalar body at all the points of `nest` at once. `getIndex` gives
  /// the value of `linalg.index`. An argument may be null, and so is then what
  /// depends on it. Returns the value of everything in the body.
  DenseMap<Value, Indexed>
  evaluate(Block &body, ArrayRef<Indexed> arguments, LoopNest &nest,
           function_ref<Indexed(int64_t)> getIndex = {});
  /// What such a body yields for tensors of one shape.
  Values applyBody(Block &body, ValueRange arguments);
  /// Makes `target` do what the body of `op` does. If `interleaves`, it takes
  /// the two elements of each input side by side.
  void exportBody(Operation *op, Region &target, bool interleaves = false);

  /// This device's coordinate over `axes`, as an index.
  Value getCoordinate(const Axes &axes);
  /// This device's element of `byDevice`, as an index.
  Value lookUp(ArrayRef<int64_t> byDevice);

  /// Reports an error at `op`. The export goes on, but its result is dropped.
  InFlightDiagnostic fail(Operation *op);

  HloBuilder &b;
  const Mesh &mesh;
  const SpmdToStableHloPassOptions options;
  Fences fences;
  bool hasFailed = false;
  /// Orders the effects so far. It is null if the function has no such op.
  Value token;

private:
  Values exportOp(Operation *op);
  Indexed evaluateOp(Operation *op, ArrayRef<Indexed> operands, LoopNest &nest);

  IRMapping mapping;
};

// Each gives the results of its op, or none after an error.
Values exportGeneric(Exporter &exporter, linalg::GenericOp op);
Values exportTensorOp(Exporter &exporter, Operation *op);
Values exportControlFlow(Exporter &exporter, Operation *op);
Values exportGather(Exporter &exporter, GatherOp op);
Values exportScatter(Exporter &exporter, ScatterOp op);
Values exportReduce(Exporter &exporter, ReduceOp op);
Values exportScan(Exporter &exporter, ScanOp op);
Values exportSort(Exporter &exporter, SortOp op);
Values exportAttention(Exporter &exporter, AttentionOp op);
Values exportGroupedMatmul(Exporter &exporter, GroupedMatmulOp op);
Values exportRaggedAllToAll(Exporter &exporter, RaggedAllToAllOp op);
Values exportOpaque(Exporter &exporter, OpaqueOp op);
Values exportExchange(Exporter &exporter, ExchangeOpInterface op);
Values exportSlice(Exporter &exporter, SliceOp op);
Values exportAllGather(Exporter &exporter, AllGatherOp op);
Values exportReduceScatter(Exporter &exporter, ReduceScatterOp op);

NamedAttribute getChannel(HloBuilder &b);
/// The devices of each group over `axes`, as a row.
Attribute listGroups(Exporter &exporter, const Axes &axes);
/// Row i of `input` goes to member i of the group, and row i of the result
/// comes from it.
Value buildAllToAll(Exporter &exporter, Value input, const Axes &group);
Value buildAllReduce(Exporter &exporter, Value input, const Axes &axes,
                     Combiner combiner);

/// Whether `op` is or holds an op that takes or gives a token.
bool usesToken(Operation *op);

/// A sum of products whose inputs overlap, as a convolution, if it is one.
std::optional<Indexed> matchConvolution(Exporter &exporter,
                                        linalg::GenericOp op, LoopNest &nest);
/// The reduction of windows of `input`, as a `reduce_window`, if it is one.
std::optional<Indexed> matchPooling(LoopNest &nest, Value input, AffineMap map,
                                    ArrayRef<int64_t> reduced,
                                    Combiner combiner);

/// Keeps XLA from merging what `block` computes twice on purpose.
void protectRecomputation(Block &block, HloBuilder &b);

} // namespace mlir::spmd

#endif // SPMD_LIB_EXPORT_EXPORTER_H
