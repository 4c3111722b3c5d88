//===- Work.cpp - What an op asks of one device ---------------------------===//

#include "Spmd/Cost/Work.h"

using namespace mlir;
using namespace mlir::spmd;

/// The share of its largest tensor that any op is charged for. Were a fused op
/// free, nothing would stop every device from repeating all of it.
static constexpr double kLeastTraffic = 1.0 / 16;

/// Among how many devices the updates of a table are shared by their indices.
static double countRowShards(const ShardingRule &rule,
                             const Strategy &strategy) {
  if (rule.results.empty() || !rule.results[0].isTable)
    return 1;
  double shards = 1;
  for (const DimRule &dim : rule.results[0].dims)
    if (llvm::none_of(rule.operands.back().dims, [&](const DimRule &update) {
          return update.factors == dim.factors;
        }))
      shards *= getDimAxes(dim, strategy).getSize();
  return shards;
}

Work spmd::getLocalWork(const ShardingRule &rule, const Strategy &strategy,
                        ArrayRef<Residence> residences, MLIRContext *context) {
  double points = 1, largest = 0, rowShards = countRowShards(rule, strategy);
  for (auto [factor, axes] : llvm::zip(rule.factors, strategy.axes))
    points *= axes.getBlockSize(factor.size);
  // A row meets one index of the destination, so routing saves it no work.
  if (const std::optional<RoutingRule> &routing = rule.routing) {
    points *= getRoutedAxes(rule, strategy).getSize() *
              std::min<double>(routing->skew,
                               strategy.axes[routing->destination].getSize());
    rowShards /=
        std::min<double>(rowShards, getRoutedAxes(rule, strategy).getSize());
  }
  Work work{.flops = rule.flops * points,
            .elementType = rule.flops != 0
                               ? rule.operands[0].type.getElementType()
                               : Float32Type::get(context),
            .instructions = rule.instructions * points,
            .isAttention = rule.isAttention};
  for (auto [tensor, residence] :
       llvm::zip(llvm::concat<const TensorRule>(rule.operands, rule.results),
                 residences)) {
    if (!tensor.type || residence == Residence::Table)
      continue;
    double bytes = getByteWidth(tensor.type.getElementType());
    for (const DimRule &dim : tensor.dims)
      bytes *= getDimAxes(dim, strategy).getBlockSize(dim.size);
    if (!tensor.isTable)
      bytes /= rowShards;
    if (residence != Residence::Fused)
      work.bytes += residence == Residence::Materialized ? 2 * bytes : bytes;
    largest = std::max(largest, bytes);
  }
  work.bytes += kLeastTraffic * largest;
  return work;
}
