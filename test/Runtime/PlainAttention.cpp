//===- PlainAttention.cpp - Attention by its definition -------------------===//

#include "PlainAttention.h"

#include <cmath>

using namespace spmd_runtime;
using enum Attention::Tensor;
using enum Attention::Loop;

PlainAttention::PlainAttention(const Attention &attention, int64_t device)
    : attention(attention), device(device), rank(attention.getBatchRank()),
      point(attention.sizes.size()) {
  for (const Ints &strides : attention.strides) {
    int64_t origin = 0, count = 1;
    bool isEmpty = strides.empty();
    for (size_t loop = 0; loop < strides.size(); ++loop) {
      int64_t reach = strides[loop] * (attention.sizes[loop] - 1);
      origin -= std::min<int64_t>(reach, 0);
      count += std::abs(reach);
      isEmpty |= strides[loop] != 0 && attention.sizes[loop] == 0;
    }
    elements.emplace_back(isEmpty ? 0 : count, NAN);
    origins.push_back(isEmpty ? 0 : origin);
  }
}

double &PlainAttention::at(size_t tensor, const Ints &index) {
  const int64_t *stride = attention.strides[tensor].data();
  int64_t offset = origins[tensor];
  for (int64_t i : index)
    offset += i * *stride++;
  return elements[tensor][offset];
}

int64_t PlainAttention::getPosition(Attention::Loop loop, int64_t index) const {
  const Positions &all = loop == Queries ? attention.queries : attention.keys;
  int64_t size = all.axes.getSize();
  int64_t owner = all.axes.getCoordinate(device) + all.shift;
  return all.start + all.stride * ((owner % size + size) % size) + index;
}

bool PlainAttention::isReal(Attention::Loop loop, int64_t index) const {
  int64_t position = getPosition(loop, index);
  return position >= 0 &&
         position <
             (loop == Queries ? attention.queries : attention.keys).length;
}

bool PlainAttention::isReal(size_t tensor, const Ints &index) const {
  auto isRealAlong = [&](Attention::Loop loop) {
    return attention.strides[tensor][rank + loop] == 0 ||
           isReal(loop, index[rank + loop]);
  };
  return isRealAlong(Queries) && isRealAlong(Keys);
}

bool PlainAttention::advance(Ints &index, const Ints &strides) const {
  for (size_t loop = 0; loop < index.size(); index[loop++] = 0)
    if (strides[loop] != 0 && ++index[loop] < attention.sizes[loop])
      return true;
  return false;
}

double PlainAttention::getDot(Attention::Tensor lhs, Attention::Tensor rhs,
                              Attention::Loop loop) {
  int64_t size = attention.getSize(loop);
  if (size == 0)
    return 0;
  const double *a = &at(lhs, point), *b = &at(rhs, point);
  double dot = 0;
  for (int64_t i = 0; i < size; ++i)
    dot += a[i * attention.strides[lhs][rank + loop]] *
           b[i * attention.strides[rhs][rank + loop]];
  return dot;
}

void PlainAttention::addMultiple(Attention::Tensor target, double factor,
                                 Attention::Tensor source,
                                 Attention::Loop loop) {
  int64_t size = attention.getSize(loop);
  if (!attention.has(target) || size == 0)
    return;
  double *to = &at(target, point), *from = &at(source, point);
  for (int64_t i = 0; i < size; ++i)
    to[i * attention.strides[target][rank + loop]] +=
        factor * from[i * attention.strides[source][rank + loop]];
}

bool PlainAttention::isAllowed() {
  int64_t distance = getPosition(Queries, point[rank + Queries]) -
                     getPosition(Keys, point[rank + Keys]);
  if (distance < attention.minDistance || distance > attention.maxDistance)
    return false;
  for (size_t mask = FirstMask; mask < elements.size(); ++mask)
    if (at(mask, point) == 0)
      return false;
  return !attention.has(QuerySegments) ||
         at(QuerySegments, point) == at(KeySegments, point);
}

void PlainAttention::runRow(bool hasOtherKeys) {
  struct Pair {
    int64_t key;
    bool isAllowed;
    /// The slope is the derivative of the score by the dot.
    double score, slope, weight;
  };
  std::vector<Pair> pairs;
  int64_t &key = point[rank + Keys];
  for (key = 0; key < attention.getSize(Keys); ++key) {
    if (!isReal(Keys, key))
      continue;
    if (!isAllowed()) {
      pairs.push_back({key, false, attention.fill});
      continue;
    }
    double score = attention.scale * getDot(Query, Key, Depth),
           slope = attention.scale;
    if (double cap = attention.cap) {
      slope /= std::pow(std::cosh(score / cap), 2);
      score = cap * std::tanh(score / cap);
    }
    score += attention.has(Bias) ? at(Bias, point) : 0;
    pairs.push_back({key, true, score, slope});
  }

  // The other key has this score, and a value of zeros.
  double other = hasOtherKeys ? 2 : -INFINITY;
  double maximum = pairs.empty() ? std::max(attention.fill, other) : other;
  for (const Pair &pair : pairs)
    maximum = std::max(maximum, pair.score);
  auto getTerm = [&](double score) {
    return score == -INFINITY ? 0 : std::exp(score - maximum);
  };
  double sum = getTerm(other);
  for (const Pair &pair : pairs)
    sum += getTerm(pair.score);
  if (attention.has(Maximum))
    at(Maximum, point) = maximum;
  if (attention.has(Sum))
    at(Sum, point) = sum;
  if (maximum == -INFINITY)
    addMultiple(Output, NAN, Output, ValueDepth);

  double mean = 0;
  for (Pair &pair : pairs) {
    key = pair.key;
    pair.weight = getTerm(pair.score) / sum;
    addMultiple(Output, pair.weight, Value, ValueDepth);
    if (attention.isGradient())
      mean += pair.weight * getDot(OutputGradient, Value, ValueDepth);
  }
  if (!attention.isGradient())
    return;
  for (const Pair &pair : pairs) {
    key = pair.key;
    addMultiple(ValueGradient, pair.weight, OutputGradient, ValueDepth);
    if (!pair.isAllowed)
      continue;
    double gradient =
        pair.weight * (getDot(OutputGradient, Value, ValueDepth) - mean);
    if (attention.has(BiasGradient))
      at(BiasGradient, point) += gradient;
    addMultiple(QueryGradient, gradient * pair.slope, Key, Depth);
    addMultiple(KeyGradient, gradient * pair.slope, Query, Depth);
  }
}

void PlainAttention::run(bool hasOtherKeys) {
  for (Attention::Tensor result : {Output, Maximum, Sum, QueryGradient,
                                   KeyGradient, ValueGradient, BiasGradient})
    std::ranges::fill(elements[result], 0);
  if (attention.getBatchSize() * attention.getSize(Queries) == 0)
    return;
  Ints rows(rank + 1, 1);
  rows.resize(point.size());
  do
    if (isReal(Queries, point[rank + Queries]))
      runRow(hasOtherKeys);
  while (advance(point, rows));
}
