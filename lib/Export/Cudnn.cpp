//===- Cudnn.cpp - Attention as a call of cuDNN ---------------------------===//

#include "Cudnn.h"

#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace mlir::spmd;
using enum Attention::Role;
namespace json = llvm::json;

/// What every GPU from compute capability 8.0 on takes.
static constexpr int64_t kMaxDepth = 128, kDepthMultiple = 8;

/// Where a device's queries or keys start, if that is the same on all devices
/// and none of them is padding.
static std::optional<int64_t> getFixedStart(PositionsAttr positions,
                                            int64_t size, const Mesh &mesh,
                                            bool hasBand) {
  if (!positions)
    return 0;
  int64_t span =
      (mesh.resolve(positions.getAxes()).getSize() - 1) * positions.getStride();
  int64_t first = positions.getStart() + std::min<int64_t>(span, 0);
  if ((hasBand && span != 0) || first < 0 ||
      first + std::abs(span) + size > positions.getLength())
    return std::nullopt;
  return positions.getStart();
}

static bool isSupported(const Attention &attention, const Mesh &mesh) {
  Shape sizes = attention.getLoopSizes();
  auto getSize = [&](Attention::Loop loop) {
    return sizes[attention.getLoop(loop)];
  };
  int64_t queries = getSize(Attention::Queries),
          keys = getSize(Attention::Keys), depth = getSize(Attention::Depth);
  bool hasBand = attention.hasBand();
  std::optional<int64_t> firstQuery = getFixedStart(attention.queries, queries,
                                                    mesh, hasBand),
                         firstKey =
                             getFixedStart(attention.keys, keys, mesh, hasBand);
  Type type = getElementTypeOrSelf(attention.tensors[Query].value);
  return (type.isF16() || type.isBF16()) && attention.cap == 0 &&
         llvm::none_of(llvm::seq<unsigned>(Bias, attention.tensors.size()),
                       [&](unsigned role) { return attention.has(role); }) &&
         depth == getSize(Attention::ValueDepth) && depth <= kMaxDepth &&
         depth % kDepthMultiple == 0 && queries % 2 == 0 && keys % 2 == 0 &&
         firstQuery && firstKey &&
         (!hasBand ||
          (attention.minDistance == 0 && attention.maxDistance >= 0 &&
           firstQuery == firstKey && queries == keys));
}

static json::Array toStrings(ArrayRef<int64_t> values) {
  return json::Array(llvm::map_range(
      values, [](int64_t value) { return std::to_string(value); }));
}

/// A product whose operands have their heads in dimension `lhsHeads` and 2.
static json::Object describeProduct(int64_t lhsSummed, int64_t rhsSummed,
                                    int64_t lhsHeads) {
  return json::Object{{"lhs_contracting_dimensions", toStrings(lhsSummed)},
                      {"rhs_contracting_dimensions", toStrings(rhsSummed)},
                      {"lhs_batch_dimensions", toStrings({0, lhsHeads})},
                      {"rhs_batch_dimensions", toStrings({0, 2})}};
}

/// XLA's `CudnnfMHABackendConfig`, for operands of (batch, tokens, heads,
/// depth).
static std::string describeCall(const Attention &attention,
                                ArrayRef<int64_t> scores) {
  bool isF16 = getElementTypeOrSelf(attention.tensors[Query].value).isF16();
  json::Object config{
      {"algorithm",
       json::Object{{"algo_id", "0"},
                    {"math_type", "TENSOR_OP_MATH"},
                    {"tuning_knobs", json::Object{{"17", "1"}, {"24", "0"}}},
                    {"is_cudnn_frontend", true},
                    {"workspace_size", "0"}}},
      {"fmha_scale", attention.scale},
      {"intermediate_tensor_shape",
       json::Object{{"element_type", isF16 ? "F16" : "BF16"},
                    {"dimensions", toStrings(scores)},
                    {"layout",
                     json::Object{{"minor_to_major", toStrings({3, 2, 1, 0})}}},
                    {"is_dynamic_dimension", {false, false, false, false}}}},
      {"is_flash_attention", true},
      {"mask_type", attention.hasBand() ? "CAUSAL" : "NO_MASK"},
      {"sliding_window_length",
       attention.maxDistance < scores.back() ? attention.maxDistance + 1 : 0},
      {"max_seg_per_batch", 1}};
  if (attention.isGradient()) {
    config["bmm1_grad_gemm1_dot_dimension_numbers"] = describeProduct(2, 1, 1);
    config["bmm1_grad_gemm2_dot_dimension_numbers"] = describeProduct(3, 1, 1);
    config["bmm2_grad_gemm1_dot_dimension_numbers"] = describeProduct(2, 1, 1);
    config["bmm2_grad_gemm2_dot_dimension_numbers"] = describeProduct(3, 3, 2);
  } else {
    config["bmm1_dot_dimension_numbers"] = describeProduct(3, 3, 2);
    config["bmm2_dot_dimension_numbers"] = describeProduct(3, 1, 1);
  }
  return llvm::formatv("{}",
                       json::Value(json::Object{
                           {"cudnn_fmha_backend_config", std::move(config)}}));
}

namespace {
/// A tensor of the call. Each of its dimensions merges some loops.
struct Layout {
  Loops getLoops() const { return join(dims); }
  Shape getShape(const LoopNest &nest) const {
    return llvm::map_to_vector(dims, [&](const Loops &loops) {
      return llvm::product_of(nest.getShape(loops));
    });
  }
  SmallVector<Loops> dims;
};
} // namespace

std::optional<SmallVector<Value>> spmd::callCudnn(Exporter &exporter,
                                                  const Attention &attention) {
  if (!isSupported(attention, exporter.mesh))
    return std::nullopt;
  HloBuilder &b = exporter.b;
  LoopNest nest(b, attention.getLoopSizes());
  auto getLoop = [&](Attention::Loop loop) {
    return nest.getLoops(b.getAffineDimExpr(attention.getLoop(loop)));
  };
  auto getOuterLoops = [&](unsigned role) {
    return llvm::filter_to_vector(
        nest.getLoops(attention.tensors[role].map), [&](int64_t loop) {
          return loop < attention.getLoop(Attention::Queries);
        });
  };
  // The last loop that the keys have is their heads, and what they lack makes
  // the groups.
  Loops batch = getOuterLoops(Key), all = getOuterLoops(Output), keyHeads;
  Loops groups = subtract(all, batch);
  for (unsigned role : llvm::seq<unsigned>(Bias))
    if (attention.has(role) &&
        getOuterLoops(role).size() !=
            (attention.findDim(role, Attention::Keys) ? batch : all).size())
      return std::nullopt;
  if (intersect(batch, getOuterLoops(Attention::Values)) != batch)
    return std::nullopt;
  if (!batch.empty())
    keyHeads = {batch.pop_back_val()};
  Loops heads = join({keyHeads, groups}), queries = getLoop(Attention::Queries),
        keys = getLoop(Attention::Keys), depth = getLoop(Attention::Depth),
        valueDepth = getLoop(Attention::ValueDepth);
  Layout query{{batch, queries, heads, depth}},
      key{{batch, keys, keyHeads, depth}},
      value{{batch, keys, keyHeads, valueDepth}},
      output{{batch, queries, heads, valueDepth}},
      rows{{batch, heads, queries}};

  auto read = [&](unsigned role) {
    auto [tensor, map] = attention.tensors[role];
    return nest.read(exporter.get(tensor), map);
  };
  auto getOrder = [&](ArrayRef<int64_t> minorToMajor) -> Attribute {
    return b.getIndexTensorAttr(minorToMajor);
  };
  SmallVector<Value> operands;
  SmallVector<Attribute> operandOrders, resultOrders;
  auto give = [&](const Indexed &tensor, const Layout &layout) {
    operands.push_back(b.reshape(nest.spread(tensor, layout.getLoops()),
                                 layout.getShape(nest)));
    operandOrders.push_back(getOrder(
        llvm::to_vector(llvm::reverse(llvm::seq(getRank(operands.back()))))));
  };
  give(read(Query), query);
  give(read(Key), key);
  give(read(Attention::Values), value);
  SmallVector<Layout> layouts{output, rows};
  if (attention.isGradient()) {
    give(nest.apply("add", {read(Maximum), nest.apply("log", read(Sum))}),
         rows);
    give(read(OutputGradient), output);
    give(read(Output), output);
    layouts = {query, key, value};
  }

  // A result has its heads before its tokens, though not in memory.
  SmallVector<Type> types;
  for (Layout &layout : layouts) {
    bool isRows = layout.dims.size() == 3;
    if (!isRows)
      std::swap(layout.dims[1], layout.dims[2]);
    types.push_back(RankedTensorType::get(
        layout.getShape(nest),
        isRows ? b.getF32Type() : getElementTypeOrSelf(operands[0])));
    resultOrders.push_back(isRows ? getOrder({2, 1, 0})
                                  : getOrder({3, 1, 2, 0}));
  }
  // XLA sizes the workspace.
  types.push_back(RankedTensorType::get(0, b.getIntegerType(8, false)));
  resultOrders.push_back(getOrder(0));
  Shape scores = Layout{{batch, heads, queries, keys}}.getShape(nest);
  Operation *call = b.emit(
      "custom_call", operands, types,
      {{"call_target_name",
        b.getStringAttr(attention.isGradient() ? "__cudnn$fmhaSoftmaxBackward"
                                               : "__cudnn$fmhaSoftmax")},
       {"api_version", b.getI32IntegerAttr(2)},
       {"backend_config", b.getStringAttr(describeCall(attention, scores))},
       {"operand_layouts", b.getArrayAttr(operandOrders)},
       {"result_layouts", b.getArrayAttr(resultOrders)}});

  SmallVector<Value> results;
  for (auto [i, role] : llvm::enumerate(attention.getResultRoles())) {
    auto [original, map] = attention.tensors[role];
    // The log-sum-exp is a maximum under which the sum is 1.
    Indexed result(b.real(b.getF32Type(), 1));
    if (role != Sum) {
      result.loops = layouts[i].getLoops();
      result.tensor =
          b.reshape(call->getResult(i), nest.getShape(result.loops));
    }
    results.push_back(nest.write(result, map, getShape(original)));
  }
  return results;
}
