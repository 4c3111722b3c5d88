//===- Spmd.h - The spmd dialect --------------------------------*- C++ -*-===//

#ifndef SPMD_DIALECT_SPMD_H
#define SPMD_DIALECT_SPMD_H

#include "Spmd/Dialect/Axes.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace mlir::spmd {
enum class CollectiveKind {
  AllReduce,
  AllGather,
  ReduceScatter,
  AllToAll,
  Permute
};

/// As reports and cluster files spell it: "all_reduce".
StringRef getName(CollectiveKind kind);

class Mesh;
} // namespace mlir::spmd

#include "Spmd/Dialect/SpmdDialect.h.inc"
#include "Spmd/Dialect/SpmdEnums.h.inc"
#define GET_ATTRDEF_CLASSES
#include "Spmd/Dialect/SpmdAttrs.h.inc"
#include "Spmd/Dialect/SpmdInterfaces.h.inc"
#define GET_OP_CLASSES
#include "Spmd/Dialect/SpmdOps.h.inc"

namespace mlir::spmd {

// The dialect's description says what each of these attributes means.
constexpr StringLiteral kShardingAttr = "spmd.sharding";
constexpr StringLiteral kStrategyAttr = "spmd.strategy";
constexpr StringLiteral kAnnotationAttr = "spmd.annotation";
constexpr StringLiteral kUnsignedAttr = "spmd.unsigned";
constexpr StringLiteral kAliasAttr = "tf.aliasing_output";
constexpr StringLiteral kTiedAttr = "spmd.tied_result";
constexpr StringLiteral kNameAttr = "spmd.name";
constexpr StringLiteral kOrderAttr = "spmd.order";
constexpr StringLiteral kLoadAttr = "spmd.load";
constexpr StringLiteral kKeepsOrderAttr = "spmd.keeps_order";
constexpr StringLiteral kFullPrecisionAttr = "spmd.full_precision";
constexpr StringLiteral kCommutativeAttr = "spmd.commutative";
constexpr StringLiteral kOnXlaAttr = "spmd.on_xla";
constexpr StringLiteral kCopiesResultsAttr = "spmd.copies_results";
constexpr StringLiteral kSkewAttr = "spmd.skew";
constexpr StringLiteral kRareAttr = "spmd.rare";
constexpr StringLiteral kPhaseAttr = "spmd.phase";
constexpr StringLiteral kOriginAttr = "spmd.origin";
constexpr StringLiteral kReasonAttr = "spmd.reason";
constexpr StringLiteral kPlannedAttr = "spmd.planned";
constexpr StringLiteral kMemoryBudgetAttr = "spmd.memory_budget";
constexpr StringLiteral kMicrobatchesAttr = "spmd.microbatches";
constexpr StringLiteral kAccumulatesAttr = "spmd.accumulates";
constexpr StringLiteral kOverlappedAttr = "spmd.overlapped";
constexpr StringLiteral kPipelineAttr = "spmd.pipeline";
constexpr StringLiteral kLayoutsAttr = "spmd.layouts";
constexpr StringLiteral kRecomputedAttr = "spmd.recomputed";
constexpr StringLiteral kModelFlopsAttr = "spmd.model_flops";
constexpr StringLiteral kSummaryAttr = "spmd.summary";
constexpr StringLiteral kCostAttr = "spmd.cost";
constexpr StringLiteral kInlinedAttr = "spmd.inlined";
constexpr StringLiteral kGroupAttr = "spmd.group";
constexpr StringLiteral kPerDeviceAttr = "spmd.per_device";
constexpr StringLiteral kGlobalAttr = "spmd.global";
constexpr StringLiteral kIndexBoundAttr = "spmd.index_bound";
constexpr StringLiteral kIdAttr = "spmd.id";
constexpr StringLiteral kClusterAttr = "spmd.cluster";
constexpr StringLiteral kWholeProgramSymbol = "spmd.whole";

/// The format of per-device programs that this release writes.
constexpr int64_t kPerDeviceVersion = 1;

constexpr int64_t kMaxMeshAxes = 16;
constexpr int64_t kMaxDevices = 65536;
constexpr int64_t kMaxRank = 16;
/// Of a tensor, and of a dimension or any other size that an op spells out.
constexpr int64_t kMaxElements = int64_t(1) << 58, kMaxSize = int64_t(1) << 48;
/// Of all the tensors of a function together, so that no sum of them overflows.
constexpr int64_t kMaxTotalBytes = int64_t(1) << 62;
constexpr int64_t kMaxNesting = 200;

using EmitErrorFn = function_ref<InFlightDiagnostic()>;

/// Checks `sharding`, which stands on or in `user`, against its mesh and the
/// type that it annotates.
LogicalResult verifySharding(Operation *user, Attribute sharding, Type type,
                             EmitErrorFn emitError);

} // namespace mlir::spmd

#endif // SPMD_DIALECT_SPMD_H
