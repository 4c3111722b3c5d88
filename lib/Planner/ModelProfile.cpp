//===- ModelProfile.cpp - What one layer of a model takes -----------------===//

#include "ModelProfile.h"
#include "Spmd/Planner/OpPrices.h"
#include "Spmd/Rules/Storage.h"
#include "Spmd/Utils/Program.h"
#include "Spmd/Utils/Structured.h"

using namespace mlir;
using namespace mlir::spmd;

/// The gather of which `value` is a cast or a reshape, or null.
static GatherOp findWeightRead(Value value) {
  Operation *op = value.getDefiningOp();
  while (op && !isa<GatherOp>(op) && op->getNumOperands() != 0 &&
         (sharesMemory(op) || isInlinable(op)))
    op = op->getOperand(0).getDefiningOp();
  return dyn_cast_or_null<GatherOp>(op);
}

/// Whether `value` is a row of a stack that neither loop over layers makes, as
/// a weight is.
static bool isWeightRow(Value value, const LayerLoops &layers) {
  GatherOp read = findWeightRead(value);
  return read && reachesOneRow(read) &&
         read.getTable().getDefiningOp() != layers.forward;
}

/// Of a matmul over the whole batch, the weight is the smallest tensor.
static double getLeastBytes(Operation *matmul) {
  return std::min({getNumBytes(matmul->getOperand(0).getType()),
                   getNumBytes(matmul->getOperand(1).getType()),
                   getNumBytes(matmul->getResult(0).getType())});
}

static void addLayerOp(ModelProfile &profile, Operation *op,
                       const LayerLoops &layers) {
  bool isForward = layers.forward->isAncestor(op);
  auto isWeight = [&](Value value) { return isWeightRow(value, layers); };
  if (auto routed = dyn_cast<RoutedMatmulOp>(op); routed && isForward) {
    profile.numExperts = std::gcd(profile.numExperts, routed.getNumGroups());
    // The first product of a layer takes the rows that travel.
    if (profile.routedBytes == 0)
      profile.routedBytes = getNumBytes(routed.getLhs().getType());
  }
  if (hasMatmul(op) && llvm::any_of(op->getOperands(), isWeight)) {
    ++profile.numProducts;
    if (ArrayRef<int64_t> shape =
            getShape(*llvm::find_if(op->getOperands(), isWeight));
        !shape.empty())
      profile.featureDivisor =
          std::gcd(profile.featureDivisor, *llvm::max_element(shape));
  }
  if (auto attention = dyn_cast<AttentionOp>(op); attention && isForward)
    profile.keyBytes += getNumBytes(attention.getKey().getType()) +
                        getNumBytes(attention.getValue().getType());
  if (auto read = dyn_cast<GatherOp>(op); read && isForward && isWeight(read)) {
    profile.weightBytes += getNumBytes(read.getTable().getType());
    profile.gradientBytes +=
        4 * llvm::product_of(getShape(read.getTable()), 1.0);
  }
}

static double countExpertBytes(const LayerLoops &layers) {
  double bytes = 0;
  layers.forward->walk([&](RoutedMatmulOp op) {
    if (isWeightRow(op.getRhs(), layers))
      bytes += getNumBytes(findWeightRead(op.getRhs()).getTable().getType());
  });
  return bytes;
}

FailureOr<ModelProfile> ModelProfile::get(func::FuncOp function,
                                          const LayerLoops &layers,
                                          int64_t batch, const Mesh &mesh,
                                          const Cluster &cluster) {
  FailureOr<std::unique_ptr<Graph>> built = Graph::build(function, mesh);
  if (failed(built))
    return failure();
  const Graph &graph = **built;
  std::vector<LiveRange> ranges = estimateLiveRanges(graph);
  ModelProfile profile{layers.count, layers.backward != nullptr,
                       EndWork(layers)};
  for (const Graph::Node &node : graph.nodes) {
    if (!node.op || node.pin)
      continue;
    Work work =
        getLocalWork(*node.rule, Strategy(*node.rule),
                     getResidences(graph, node, ranges), function.getContext());
    Operation *outer = function.front().findAncestorOpInBlock(*node.op);
    bool isInLayer = outer == layers.forward || outer == layers.backward;
    (isInLayer ? profile.layerSeconds : profile.otherSeconds) +=
        node.count * cluster.getComputeSeconds(work);
    profile.productSeconds += node.count * cluster.getProductSeconds(work);
    if (isInLayer)
      addLayerOp(profile, node.op, layers);
    else if (work.flops != 0)
      profile.otherWeightBytes +=
          getLeastBytes(node.op) / (profile.isTraining ? 3 : 1);

    if (node.outputs.empty() || node.outputs[0] == Graph::kNone ||
        ranges[node.outputs[0]].kind != LiveRange::Stored)
      continue;
    double bytes = getNumBytes(graph.tensors[node.outputs[0]].type);
    profile.numKernels += isInLayer;
    if (outer == layers.forward && !isa<ScatterOp>(node.op))
      profile.workingBytes += bytes;
    else if (!isInLayer && work.flops != 0)
      profile.largestBytes = std::max(profile.largestBytes, bytes);
  }

  scf::ForOp forward = layers.forward;
  for (Value next :
       llvm::make_filter_range(forward.getYieldedValues(), isTensor))
    (next.getDefiningOp<ScatterOp>() ? profile.activationBytes
                                     : profile.carriedBytes) +=
        getNumBytes(next.getType());
  for (Value carried :
       llvm::make_filter_range(forward.getYieldedValues(), isTensor))
    if (getRank(carried) > 1 && !carried.getDefiningOp<ScatterOp>())
      profile.tokensPerExample =
          std::max(profile.tokensPerExample,
                   llvm::product_of(getShape(carried).drop_back()) / batch);
  profile.expertShare = std::min(
      countExpertBytes(layers) / std::max(profile.weightBytes, 1.0), 1.0);
  for (Type type : function.getArgumentTypes())
    profile.argumentBytes += getNumBytes(type);
  return profile;
}
