//===- Recognize.cpp - The graphs that cuDNN fuses ------------------------===//
//
// These are the forms of attention that NVIDIA's cudnn-frontend builds, with a
// scale, a band and grouped heads, and the limits that it states for them.
//
//===----------------------------------------------------------------------===//

#include "cudnn/Graph.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <set>

using namespace llvm;
using namespace fakegpu;
using namespace fakegpu::cudnn;
using enum Operation::Kind;

namespace {
/// Walks back from the results. It keeps the first mismatch and goes on, with
/// each tensor standing in for the inputs that it should have had.
class Matcher {
public:
  explicit Matcher(const Operations &graph) : graph(graph) {}
  Fusion match();

  std::string problem;

private:
  void require(bool condition, const Twine &text) {
    if (!condition && problem.empty())
      problem = text.str();
  }
  const Operation *findMaker(const Tensor &tensor, Operation::Kind kind) const;
  /// The inputs of the operation that makes `tensor`.
  template <int N>
  std::array<Tensor, N> undo(const Tensor &tensor, Operation::Kind kind);
  Tensor undoScale(const Tensor &tensor);
  Tensor undoBound(const Tensor &tensor, Operation::Kind comparison,
                   int64_t firstAxis);
  Tensor undoBand(const Tensor &tensor) {
    return undoBound(undoBound(tensor, Above, 3), AtLeast, 2);
  }
  /// The matrices whose product, with the first transposed, is `gradient`.
  std::array<Tensor, 2> undoSumOverQueries(Tensor gradient);
  void matchScores(const Tensor &scores);
  void requireMatrix(const Tensor &tensor, int depthAxis);
  void requireStatistic(const Tensor &tensor);

  void matchForward(const Tensor &output);
  void matchGradient(const Tensor &queryGradient, const Tensor &keyGradient,
                     const Tensor &valueGradient);

  const Operations &graph;
  std::set<const Operation *> matched;
  Tensor query = {}, key = {};
};
} // namespace

const Operation *Matcher::findMaker(const Tensor &tensor,
                                    Operation::Kind kind) const {
  auto found = find_if(graph, [&](const Operation &operation) {
    return operation.output == tensor && operation.kind == kind;
  });
  return found == graph.end() ? nullptr : &*found;
}

template <int N>
std::array<Tensor, N> Matcher::undo(const Tensor &tensor,
                                    Operation::Kind kind) {
  std::array<Tensor, N> inputs;
  inputs.fill(tensor);
  const Operation *maker = findMaker(tensor, kind);
  require(maker,
          "tensor " + Twine(tensor.id) + " is not made as attention makes it");
  if (maker) {
    matched.insert(maker);
    copy(maker->inputs, inputs.begin());
  }
  return inputs;
}

Tensor Matcher::undoScale(const Tensor &tensor) {
  auto [input, factor] = undo<2>(tensor, Mul);
  require(factor.isByValue && factor.type == CUDNN_DATA_FLOAT,
          "a scale is not an f32 that is passed by value");
  return input;
}

/// A bound compares one index, perhaps plus a constant, with the other.
Tensor Matcher::undoBound(const Tensor &tensor, Operation::Kind comparison,
                          int64_t firstAxis) {
  const Operation *select = findMaker(tensor, Select);
  if (!select || !findMaker(select->inputs[2], comparison))
    return tensor;
  auto [scores, fill, condition] = undo<3>(tensor, Select);
  std::array<Tensor, 2> indices = undo<2>(condition, comparison);
  require(fill.isByValue && condition.type == CUDNN_DATA_BOOLEAN,
          "a bound does not choose a constant by a boolean");
  if (findMaker(indices[0], Add)) {
    auto [index, offset] = undo<2>(indices[0], Add);
    require(offset.isByValue, "a bound's offset is not passed by value");
    indices[0] = index;
  }
  for (auto [index, axis] : zip(indices, std::array{firstAxis, 5 - firstAxis}))
    require(undo<1>(index, Index)[0] == scores && findMaker(index, Index) &&
                findMaker(index, Index)->axis == axis,
            "a bound does not compare the rows and columns of its scores");
  require(comparison == AtLeast || scores.sizes[2] <= scores.sizes[3],
          "a window has more queries than keys");
  return scores;
}

void Matcher::requireMatrix(const Tensor &tensor, int depthAxis) {
  std::string name = "tensor " + std::to_string(tensor.id);
  int64_t depth = tensor.sizes[depthAxis];
  require(tensor.isInMemory() && tensor.getElementSize() == 2 &&
              tensor.type == query.type,
          name + " is not in memory as f16 or bf16, like the queries");
  require(depth % 8 == 0 && depth <= 128,
          "the depth of " + name + " is not a multiple of 8 up to 128");
  require(tensor.alignment >= 16, name + " is not aligned to 16 bytes");
  for (auto [axis, stride] : enumerate(tensor.strides))
    require(int(axis) == depthAxis ? stride == 1 : stride % 8 == 0,
            "the rows of " + name + " are not dense and aligned");
}

void Matcher::requireStatistic(const Tensor &tensor) {
  auto [batch, heads, queries, depth] = query.sizes;
  require(tensor.isInMemory() && tensor.type == CUDNN_DATA_FLOAT &&
              tensor.sizes == Dims{batch, heads, queries, 1} &&
              tensor.strides == Dims{heads * queries, queries, 1, 1},
          "tensor " + Twine(tensor.id) + " is not a dense f32 for each query");
}

void Matcher::matchScores(const Tensor &scores) {
  std::array<Tensor, 2> operands = undo<2>(undoScale(scores), Matmul);
  query = operands[0];
  key = operands[1];
  requireMatrix(query, 3);
  requireMatrix(key, 2);
}

void Matcher::matchForward(const Tensor &output) {
  auto [weights, value] = undo<2>(output, Matmul);
  auto [terms, sum] = undo<2>(weights, Div);
  auto [scores, maximum] = undo<2>(undo<1>(terms, Exp)[0], Sub);
  require(undo<1>(sum, ReduceAdd)[0] == terms &&
              undo<1>(maximum, ReduceMax)[0] == scores,
          "the weights are not a softmax");
  matchScores(undoBand(scores));
  require(weights.type == query.type,
          "the weights do not have the queries' type");
  for (const Tensor &matrix : {value, output})
    requireMatrix(matrix, 3);
  for (const Tensor &statistic : {maximum, sum})
    requireStatistic(statistic);
}

std::array<Tensor, 2> Matcher::undoSumOverQueries(Tensor gradient) {
  if (findMaker(gradient, ReduceAdd))
    gradient = undo<1>(gradient, ReduceAdd)[0];
  auto [transposed, rows] = undo<2>(gradient, Matmul);
  require(transposed.type == rows.type, "a product mixes types");
  return {undo<1>(transposed, Transpose)[0], rows};
}

void Matcher::matchGradient(const Tensor &queryGradient,
                            const Tensor &keyGradient,
                            const Tensor &valueGradient) {
  auto [weights, outputGradient] = undoSumOverQueries(valueGradient);
  auto [scores, logSum] = undo<2>(undoBand(undo<1>(weights, Exp)[0]), Sub);
  matchScores(scores);

  auto [dotGradient, rows] = undoSumOverQueries(keyGradient);
  Tensor sums = queryGradient;
  if (findMaker(sums, Identity)) {
    sums = undo<1>(sums, Identity)[0];
    require(sums.isInMemory() && sums.type == CUDNN_DATA_FLOAT,
            "the sums for the queries' gradient are not in memory as f32");
  }
  auto [lhs, rhs] = undo<2>(sums, Matmul);
  auto [difference, factor] = undo<2>(undoScale(dotGradient), Mul);
  auto [weightGradient, mean] = undo<2>(difference, Sub);
  auto [first, value] = undo<2>(weightGradient, Matmul);
  auto [second, output] = undo<2>(undo<1>(undoScale(mean), ReduceAdd)[0], Mul);
  require(rows == query && lhs == dotGradient &&
              undo<1>(rhs, Transpose)[0] == key && factor == weights &&
              first == outputGradient && second == outputGradient,
          "the gradients are not those of one attention");
  require(query.sizes[2] > 1 || key.sizes[3] > 1, "there is only one score");

  requireMatrix(value, 2);
  for (const Tensor &matrix :
       {output, outputGradient, queryGradient, keyGradient, valueGradient})
    requireMatrix(matrix, 3);
  for (const Tensor &statistic : {logSum, mean})
    requireStatistic(statistic);
}

Fusion Matcher::match() {
  std::vector<Tensor> results;
  for (const Operation &operation : graph)
    if (operation.output.isInMemory() && operation.output.getElementSize() == 2)
      results.push_back(operation.output);
  Fusion fusion{/*workspaceBytes=*/256};
  if (results.size() == 1) {
    matchForward(results[0]);
  } else if (results.size() == 3) {
    matchGradient(results[2], results[1], results[0]);
    fusion.isAtomic = findMaker(results[2], Identity);
    // Otherwise the gradient of the scores goes through memory.
    if (!fusion.isAtomic)
      fusion.workspaceBytes = 2 * query.sizes[0] * query.sizes[1] *
                              alignTo(query.sizes[2], 128) *
                              alignTo(key.sizes[3], 128);
  }
  require(matched.size() == graph.size(),
          "some operations are no part of attention");
  return fusion;
}

/// Its tensors must be of one type, and all dense as NCHW or all as NHWC.
static std::optional<Fusion> recognizeConvolution(const Operation &operation,
                                                  std::string &problem) {
  for (Dims order : {Dims{3, 2, 1, 0}, Dims{1, 3, 2, 0}}) {
    auto suits = [&](const Tensor &tensor) {
      int64_t stride = 1;
      return tensor.type == operation.output.type &&
             all_of(order, [&](int64_t axis) {
               return tensor.strides[axis] ==
                      std::exchange(stride, stride * tensor.sizes[axis]);
             });
    };
    if (suits(operation.output) && all_of(operation.inputs, suits))
      return Fusion{/*workspaceBytes=*/1024};
  }
  problem = "the tensors of the convolution differ in type or layout";
  return std::nullopt;
}

std::optional<Fusion> cudnn::recognize(const Operations &graph,
                                       std::string &problem) {
  if (graph.size() == 1 && graph[0].kind <= Operation::FilterGradient)
    return recognizeConvolution(graph[0], problem);
  Matcher matcher(graph);
  Fusion fusion = matcher.match();
  problem = matcher.problem;
  return problem.empty() ? std::optional(fusion) : std::nullopt;
}
