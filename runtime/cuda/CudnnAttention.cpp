//===- CudnnAttention.cpp - Attention as a graph for cuDNN ----------------===//
//
// cuDNN is given attention as a graph of plain operations, which it recognizes
// and fuses. It knows only certain forms, so the order of the operations and
// the types between them are its choice, even where another would be as right.
//
//===----------------------------------------------------------------------===//

#include "../AttentionTensors.h"
#include "CudnnGraph.h"

#include <cmath>

using namespace spmd_runtime;
using namespace spmd_runtime::cuda;

namespace {
class GraphWriter {
public:
  GraphWriter(const CudnnShape &shape, CudnnGraph &graph)
      : shape(shape), graph(graph), type(CudnnGraph::getDataType(shape.type)) {}

  void writeForward();
  void writeGradient();

private:
  using Layout = CudnnGraph::Layout;
  using Value = CudnnGraph::Value;

  Layout getLayout(Attention::Tensor tensor) const;
  /// Virtual, with a row for each query.
  Layout getRows(int64_t columns,
                 cudnnDataType_t type = CUDNN_DATA_FLOAT) const {
    return Layout::getDense({shape.batch, shape.heads, shape.queries, columns},
                            type);
  }
  Value scale(const Value &value) {
    return graph.apply(CUDNN_POINTWISE_MUL,
                       {value, graph.addConstant(shape.scale)});
  }
  Value applyBand(Value scores);
  /// Sets `gradient` to transpose(`pairs`) * `rows`, summed over each group.
  void sumOverQueries(Attention::Tensor gradient, const Value &pairs,
                      const Value &rows);

  const CudnnShape &shape;
  CudnnGraph &graph;
  const cudnnDataType_t type;
};
} // namespace

CudnnGraph::Layout GraphWriter::getLayout(Attention::Tensor tensor) const {
  Layout layout = getRows(1);
  if (tensor != Attention::Maximum && tensor != Attention::Sum) {
    auto [rows, columns] = getLoops(tensor);
    auto [batch, head, row] = shape.strides.at(tensor);
    bool isOfKeys = rows == Attention::Keys;
    layout = {type,
              {shape.batch, isOfKeys ? shape.keyHeads : shape.heads,
               isOfKeys ? shape.keys : shape.queries,
               columns == Attention::Depth ? shape.depth : shape.valueDepth},
              {batch, head, row, 1}};
  }
  layout.argument = tensor;
  return layout;
}

CudnnGraph::Value GraphWriter::applyBand(Value scores) {
  auto keepIf = [&](cudnnPointwiseMode_t comparison, const Value &lhs,
                    const Value &rhs) {
    Value isAllowed = graph.apply(comparison, {lhs, rhs}, CUDNN_DATA_BOOLEAN);
    scores = graph.apply(CUDNN_POINTWISE_BINARY_SELECT,
                         {scores, graph.addConstant(-INFINITY), isAllowed});
  };
  if (shape.lead) {
    Value row = graph.getIndices(scores, 2, CUDNN_DATA_INT32);
    Value column = graph.getIndices(scores, 3, CUDNN_DATA_INT32);
    if (*shape.lead != 0)
      row = graph.apply(CUDNN_POINTWISE_ADD,
                        {row, graph.addConstant(int32_t(*shape.lead))},
                        CUDNN_DATA_INT32);
    keepIf(CUDNN_POINTWISE_CMP_GE, row, column);
  }
  if (shape.window) {
    Value row = graph.getIndices(scores, 2, CUDNN_DATA_FLOAT);
    Value column = graph.getIndices(scores, 3, CUDNN_DATA_FLOAT);
    column = graph.apply(CUDNN_POINTWISE_ADD,
                         {column, graph.addConstant(float(*shape.window))});
    keepIf(CUDNN_POINTWISE_CMP_GT, column, row);
  }
  return scores;
}

void GraphWriter::writeForward() {
  Value query = graph.addTensor(getLayout(Attention::Query));
  Value key = graph.addTensor(getLayout(Attention::Key).transpose());
  Value value = graph.addTensor(getLayout(Attention::Value));

  Value scores =
      applyBand(scale(graph.multiply(query, key, getRows(shape.keys))));
  Value maximum = graph.reduce(CUDNN_REDUCE_TENSOR_MAX, scores,
                               getLayout(Attention::Maximum));
  Value terms =
      graph.apply(CUDNN_POINTWISE_EXP,
                  {graph.apply(CUDNN_POINTWISE_SUB, {scores, maximum})});
  Value sum =
      graph.reduce(CUDNN_REDUCE_TENSOR_ADD, terms, getLayout(Attention::Sum));
  Value weights =
      graph.apply(CUDNN_POINTWISE_DIV, {terms, sum}, getRows(shape.keys, type));
  graph.multiply(weights, value, getLayout(Attention::Output));
}

void GraphWriter::sumOverQueries(Attention::Tensor gradient, const Value &pairs,
                                 const Value &rows) {
  Layout result = getLayout(gradient);
  Value transposed = graph.transpose(pairs, type);
  if (shape.heads == shape.keyHeads) {
    graph.multiply(transposed, rows, result);
    return;
  }
  Layout perHead = Layout::getDense(
      {shape.batch, shape.heads, shape.keys, result.sizes.back()}, type);
  graph.reduce(CUDNN_REDUCE_TENSOR_ADD,
               graph.multiply(transposed, rows, perHead), result);
}

void GraphWriter::writeGradient() {
  Value query = graph.addTensor(getLayout(Attention::Query));
  Value key = graph.addTensor(getLayout(Attention::Key).transpose());
  Value value = graph.addTensor(getLayout(Attention::Value).transpose());
  Value output = graph.addTensor(getLayout(Attention::Output));
  Value outputGradient = graph.addTensor(getLayout(Attention::OutputGradient));
  Value logSum = graph.addTensor(getLayout(Attention::Maximum));

  Value mean = graph.reduce(
      CUDNN_REDUCE_TENSOR_ADD,
      graph.apply(CUDNN_POINTWISE_MUL, {outputGradient, output}), getRows(1));
  // This factor is where dropout would go.
  mean = graph.apply(CUDNN_POINTWISE_MUL, {mean, graph.addConstant(1.0f)},
                     getLayout(Attention::Sum));

  Value scores = scale(graph.multiply(query, key, getRows(shape.keys)));
  Value weights = graph.apply(
      CUDNN_POINTWISE_EXP,
      {applyBand(graph.apply(CUDNN_POINTWISE_SUB, {scores, logSum}))});
  sumOverQueries(Attention::ValueGradient, weights, outputGradient);

  Value gradient = graph.multiply(outputGradient, value, getRows(shape.keys));
  gradient = graph.apply(CUDNN_POINTWISE_SUB, {gradient, mean});
  gradient = scale(graph.apply(CUDNN_POINTWISE_MUL, {gradient, weights}));
  sumOverQueries(Attention::KeyGradient, gradient, query);
  Layout result = getLayout(Attention::QueryGradient),
         sums = getRows(shape.depth);
  sums.argument = Cudnn::kAtomicSums;
  gradient = graph.multiply(gradient, graph.transpose(key, CUDNN_DATA_FLOAT),
                            shape.isAtomic ? sums : result);
  if (shape.isAtomic)
    graph.apply(CUDNN_POINTWISE_IDENTITY, {gradient}, result);
}

void CudnnGraph::add(const CudnnShape &shape) {
  GraphWriter writer(shape, *this);
  shape.isGradient() ? writer.writeGradient() : writer.writeForward();
}
