//===- TiledAttention.cpp - Attention, one tile at a time -----------------===//

#include "TiledAttention.h"

#include <cmath>

using namespace spmd_runtime;
using enum Attention::Tensor;
using enum Attention::Loop;
using enum Tiling::Buffer;

namespace {
class TaskRunner {
public:
  TaskRunner(const Tiling &tiling, int64_t number, void *const *tensors,
             char *scratch, TileEngine &engine)
      : tiling(tiling), attention(tiling.attention), tensors(tensors),
        scratch(scratch), engine(engine), wide(getWideType(attention)),
        task(tiling.getTask(number)) {}

  void run();

private:
  /// Steps to the next member of the family along the loops that `strides`
  /// has, or goes back to the first and returns false.
  bool advance(const Ints &strides);
  void roundAccumulator(Attention::Tensor tensor);

  void attend();
  void attendToSkipped(SoftmaxStep step);
  void differentiate();
  void differentiateSkipped(GradientStep step, const Tile &outputGradient);
  /// Calls `use(keys, scores, query, key)` for each tile that may allow a pair,
  /// and lists the other keys in `skipped`.
  template <typename Fn>
  void forEachTile(Fn use);
  Tile findAllowed(Interval keys);
  Scores getScores(Interval keys) const;
  Scores getSkippedScores() const;
  bool maySkippedWeigh() const;

  /// The part of a tensor that belongs to the current queries and to `keys`.
  Tile slice(Attention::Tensor tensor, Interval keys = {0, 1}) const;
  /// The same, of the place where a gradient is summed.
  Tile sliceSum(Attention::Tensor tensor, Interval keys = {0, 1}) const;
  Tile locate(Attention::Tensor tensor, Interval keys, char *data,
              ElementType type, const Ints &strides) const;
  /// A slice in a form that products take.
  Tile getOperand(Attention::Tensor tensor, Tiling::Buffer buffer,
                  Interval keys = {0, 1});
  Tile getBuffer(Tiling::Buffer buffer, ElementType type, int64_t rows,
                 int64_t columns) const;
  /// A wide buffer with a row for each of the current queries.
  Tile getRows(Tiling::Buffer buffer, int64_t columns = 1) const {
    return getBuffer(buffer, wide, queries.getSize(), columns);
  }
  /// Where a step puts what it makes of `source`, for a product to read.
  Tile getNarrowed(const Tile &source, Tiling::Buffer buffer) const;

  Tile update(Update update);
  Tile set(const Tile &target, double constant) {
    return update({.target = target, .constant = constant});
  }
  Tile copy(const Tile &target, const Tile &source) {
    return update({target, source});
  }
  void add(const Tile &target, const Tile &source) {
    update({target, source, /*accumulates=*/true});
  }
  Tile multiply(const Tile &result, const Tile &lhs, const Tile &rhs,
                bool accumulates = false);
  void addProduct(const Tile &target, const Tile &lhs, const Tile &rhs);

  const Tiling &tiling;
  const Attention &attention;
  void *const *tensors;
  char *scratch;
  TileEngine &engine;
  const ElementType wide;
  Tiling::Task task;
  /// The current block.
  Interval queries;
  std::vector<Interval> skipped;
};
} // namespace

//===----------------------------------------------------------------------===//
// Finding tiles
//===----------------------------------------------------------------------===//

/// Whether a product can take `tile` as it is, or transposed.
static bool isMatrix(const Tile &tile) {
  return (tile.columnStride == 1 && tile.rowStride >= tile.columns) ||
         (tile.rowStride == 1 && tile.columnStride >= tile.rows);
}

/// Repeats the first row or column of `tile`.
static Tile repeatRow(Tile tile, int64_t rows) {
  tile.rows = rows;
  tile.rowStride = 0;
  return tile;
}
static Tile repeatColumn(const Tile &tile, int64_t columns) {
  return repeatRow(tile.transpose(), columns).transpose();
}

Tile TaskRunner::locate(Attention::Tensor tensor, Interval keys, char *data,
                        ElementType type, const Ints &strides) const {
  auto getIndices = [&](Attention::Loop loop) {
    if (loop == Queries)
      return queries;
    return loop == Keys ? keys : Interval{0, attention.getSize(loop)};
  };
  auto [rowLoop, columnLoop] = getLoops(tensor);
  Interval rows = getIndices(rowLoop), columns = getIndices(columnLoop);
  size_t rank = task.point.size();
  int64_t rowStride = strides[rank + rowLoop],
          columnStride = strides[rank + columnLoop];
  int64_t offset = rows.first * rowStride + columns.first * columnStride;
  for (size_t loop = 0; loop < rank; ++loop)
    offset += task.point[loop] * strides[loop];
  return {data + offset * getByteWidth(type),
          type,
          task.numFamilies,
          rows.getSize(),
          columns.getSize(),
          tiling.familyLoops.empty() ? 0 : strides[tiling.familyLoops.front()],
          rowStride,
          columnStride};
}

Tile TaskRunner::slice(Attention::Tensor tensor, Interval keys) const {
  return locate(tensor, keys, static_cast<char *>(tensors[tensor]),
                getType(attention, tensor), attention.strides[tensor]);
}

Tile TaskRunner::sliceSum(Attention::Tensor tensor, Interval keys) const {
  auto found = tiling.accumulators.find(tensor);
  if (found == tiling.accumulators.end())
    return slice(tensor, keys);
  const auto &[offset, elementsPerFamily, strides] = found->second;
  Tile tile = locate(tensor, keys, scratch + offset, wide, strides);
  // An accumulator starts at the task's first query and key.
  const int64_t *inner = &strides[task.point.size()];
  tile.data -=
      (task.queries.first * inner[Queries] + task.keys.first * inner[Keys]) *
      getByteWidth(wide);
  tile.batchStride = elementsPerFamily;
  return tile;
}

Tile TaskRunner::getOperand(Attention::Tensor tensor, Tiling::Buffer buffer,
                            Interval keys) {
  Tile tile = slice(tensor, keys);
  if (tile.type == tiling.operandType && isMatrix(tile))
    return tile;
  return copy(getBuffer(buffer, tiling.operandType, tile.rows, tile.columns),
              tile);
}

Tile TaskRunner::getBuffer(Tiling::Buffer buffer, ElementType type,
                           int64_t rows, int64_t columns) const {
  return {scratch + tiling.offsets[buffer],
          type,
          task.numFamilies,
          rows,
          columns,
          rows * columns,
          columns,
          1};
}

Tile TaskRunner::getNarrowed(const Tile &source, Tiling::Buffer buffer) const {
  return tiling.operandType == wide ? source
                                    : getBuffer(buffer, tiling.operandType,
                                                source.rows, source.columns);
}

//===----------------------------------------------------------------------===//
// Arithmetic on tiles
//===----------------------------------------------------------------------===//

Tile TaskRunner::update(Update update) {
  update.isDouble = wide == ElementType::F64;
  engine.run(update);
  return update.target;
}

Tile TaskRunner::multiply(const Tile &result, const Tile &lhs, const Tile &rhs,
                          bool accumulates) {
  engine.run(Multiplication{result, lhs, rhs, accumulates,
                            attention.needsFullPrecision});
  return result;
}

void TaskRunner::addProduct(const Tile &target, const Tile &lhs,
                            const Tile &rhs) {
  if (isMatrix(target))
    multiply(target, lhs, rhs, /*accumulates=*/true);
  else
    add(target, multiply(getBuffer(KeyTerms, wide, target.rows, target.columns),
                         lhs, rhs));
}

//===----------------------------------------------------------------------===//
// Scores
//===----------------------------------------------------------------------===//

Tile TaskRunner::findAllowed(Interval keys) {
  Tile allowed;
  auto restrictBy = [&](const Tile &lhs, const Tile &rhs) {
    bool isFirst = !allowed;
    allowed = getBuffer(Allowed, ElementType::Bool, lhs.rows, lhs.columns);
    engine.run(Restriction{allowed, lhs, rhs, isFirst});
  };
  if (attention.has(QuerySegments))
    restrictBy(slice(QuerySegments, keys), slice(KeySegments, keys));
  for (size_t mask = FirstMask; mask < attention.strides.size(); ++mask)
    restrictBy(slice(Attention::Tensor(mask), keys), {});
  return allowed;
}

Scores TaskRunner::getScores(Interval keys) const {
  int64_t corner = attention.queries.get(tiling.device, queries.first) -
                   attention.keys.get(tiling.device, keys.first);
  return {.dots = getRows(Dots, keys.getSize()),
          .scale = attention.scale,
          .cap = attention.cap,
          .fill = attention.fill,
          .least = attention.minDistance - corner,
          .most = attention.maxDistance - corner};
}

/// One key, which no query is allowed.
Scores TaskRunner::getSkippedScores() const {
  Scores scores = getScores({0, 1});
  scores.least = scores.most = Attention::kFar;
  return scores;
}

template <typename Fn>
void TaskRunner::forEachTile(Fn use) {
  Interval band = attention.getKeys(tiling.device, queries);
  band = {std::max(band.first, task.keys.first),
          std::min(band.end, task.keys.end)};
  skipped = {{task.keys.first, band.first}, {band.end, task.keys.end}};
  if (band.getSize() == 0)
    skipped = {task.keys};
  std::erase_if(skipped, [](Interval keys) { return keys.getSize() == 0; });

  Tile query = getOperand(Query, QueryCopy);
  for (int64_t first = band.first; first < band.end;) {
    Interval keys{first, std::min(first + tiling.limits.keys, band.end)};
    first = keys.end;
    Scores scores = getScores(keys);
    scores.allowed = findAllowed(keys);
    if (scores.allowed && engine.isKnownZero(scores.allowed)) {
      skipped.push_back(keys);
      continue;
    }
    if (attention.has(Bias)) {
      scores.bias = slice(Bias, keys);
      if (scores.bias.type != wide || scores.bias.columnStride != 1)
        scores.bias = copy(getRows(BiasCopy, keys.getSize()), scores.bias);
    }
    Tile key = getOperand(Key, KeyCopy, keys);
    multiply(scores.dots, query, key.transpose());
    use(keys, scores, query, key);
  }
}

/// They weigh nothing in a row that has a score far above `fill`, which only a
/// bias or a rule against all of its pairs can prevent.
bool TaskRunner::maySkippedWeigh() const {
  return !skipped.empty() &&
         (attention.has(Bias) || attention.has(QuerySegments) ||
          attention.strides.size() > FirstMask ||
          !hasKeysForAll(attention, tiling.device, queries));
}

//===----------------------------------------------------------------------===//
// The forward pass
//===----------------------------------------------------------------------===//

void TaskRunner::attend() {
  bool hasKeys = task.keys.getSize() > 0;
  bool isFillFinite = std::isfinite(attention.fill);
  SoftmaxStep step{
      .maximum = set(getRows(Maxima), hasKeys ? -INFINITY : attention.fill),
      .sum = set(getRows(Sums), 0),
      .output = set(getRows(QueryTotals, attention.getSize(ValueDepth)), 0),
      .multiplicity = 1};
  forEachTile([&](Interval keys, const Scores &scores, Tile, Tile) {
    step.scores = scores;
    step.weights = getNarrowed(scores.dots, Weights);
    engine.run(step);
    multiply(step.output, step.weights, getOperand(Value, ValueCopy, keys),
             /*accumulates=*/true);
  });
  if (isFillFinite && maySkippedWeigh())
    attendToSkipped(step);

  // The average of no values is 0, so that it can be merged with others.
  if (!hasKeys && isFillFinite)
    set(slice(Output), 0);
  else
    update({.target = slice(Output),
            .source = step.output,
            .factor = repeatColumn(step.sum, step.output.columns),
            .divides = true});
  if (attention.has(Maximum))
    copy(slice(Maximum), step.maximum);
  if (attention.has(Sum))
    copy(slice(Sum), step.sum);
}

void TaskRunner::attendToSkipped(SoftmaxStep step) {
  step.scores = getSkippedScores();
  step.weights = step.scores.dots;
  step.multiplicity = 0;
  for (Interval keys : skipped)
    step.multiplicity += keys.getSize();
  engine.run(step);
  if (engine.isKnownZero(step.weights))
    return;
  Tile total = set(getBuffer(ValueTotals, wide, 1, step.output.columns), 0);
  for (Interval keys : skipped)
    add(repeatRow(total, keys.getSize()), slice(Value, keys));
  update({step.output, repeatRow(total, step.output.rows), /*accumulates=*/true,
          repeatColumn(step.weights, step.output.columns)});
}

//===----------------------------------------------------------------------===//
// The gradient
//===----------------------------------------------------------------------===//

void TaskRunner::differentiate() {
  Tile outputGradient = getOperand(OutputGradient, OutputGradientCopy);
  Tile queryGradient = set(getRows(QueryTotals, attention.getSize(Depth)), 0);
  GradientStep step{.maximum = copy(getRows(Maxima), slice(Maximum)),
                    .sum = copy(getRows(Sums), slice(Sum)),
                    .mean = set(getRows(Means), 0)};
  // The output is the weighted sum of the values, so no key is needed for this.
  update({repeatColumn(step.mean, outputGradient.columns), outputGradient,
          /*accumulates=*/true, slice(Output)});

  forEachTile([&](Interval keys, const Scores &scores, Tile query, Tile key) {
    step.scores = scores;
    step.weights = getNarrowed(scores.dots, Weights);
    step.weightGradient =
        multiply(getRows(WeightGradients, keys.getSize()), outputGradient,
                 getOperand(Value, ValueCopy, keys).transpose());
    step.dotGradient = getNarrowed(step.weightGradient, DotGradients);
    if (attention.has(BiasGradient))
      step.biasGradient = getRows(BiasGradients, keys.getSize());
    engine.run(step);
    if (attention.has(BiasGradient))
      add(sliceSum(BiasGradient, keys), step.biasGradient);
    if (attention.has(ValueGradient))
      addProduct(sliceSum(ValueGradient, keys), step.weights.transpose(),
                 outputGradient);
    if (attention.has(KeyGradient))
      addProduct(sliceSum(KeyGradient, keys), step.dotGradient.transpose(),
                 query);
    if (attention.has(QueryGradient))
      multiply(queryGradient, step.dotGradient, key, /*accumulates=*/true);
  });
  if (attention.has(QueryGradient))
    add(sliceSum(QueryGradient), queryGradient);
  if (attention.has(ValueGradient) && maySkippedWeigh())
    differentiateSkipped(step, outputGradient);
}

void TaskRunner::differentiateSkipped(GradientStep step,
                                      const Tile &outputGradient) {
  step.scores = getSkippedScores();
  step.weights = step.scores.dots;
  step.weightGradient = step.dotGradient = getRows(WeightGradients);
  step.biasGradient = {};
  engine.run(step);
  if (engine.isKnownZero(step.weights))
    return;
  Tile total = set(getBuffer(ValueTotals, wide, 1, outputGradient.columns), 0);
  update({repeatRow(total, outputGradient.rows), outputGradient,
          /*accumulates=*/true, repeatColumn(step.weights, total.columns)});
  for (Interval keys : skipped)
    add(sliceSum(ValueGradient, keys), repeatRow(total, keys.getSize()));
}

//===----------------------------------------------------------------------===//
// A task
//===----------------------------------------------------------------------===//

bool TaskRunner::advance(const Ints &strides) {
  for (size_t loop : tiling.memberLoops) {
    if (strides[loop] != 0 && ++task.point[loop] < attention.sizes[loop])
      return true;
    task.point[loop] = 0;
  }
  return false;
}

void TaskRunner::roundAccumulator(Attention::Tensor tensor) {
  do {
    Tile target = slice(tensor, task.keys);
    target.rows = target.rowStride ? target.rows : 1;
    target.columns = target.columnStride ? target.columns : 1;
    copy(target, sliceSum(tensor, task.keys));
  } while (advance(attention.strides[tensor]));
}

void TaskRunner::run() {
  if (task.queries.getSize() == 0)
    return;
  for (const auto &[tensor, accumulator] : tiling.accumulators) {
    int64_t size = task.numFamilies * accumulator.elementsPerFamily;
    set({scratch + accumulator.offset, wide, 1, 1, size, size, size, 1}, 0);
  }
  do {
    for (queries.end = task.queries.first; queries.end < task.queries.end;) {
      queries = {queries.end, std::min(queries.end + tiling.limits.queries,
                                       task.queries.end)};
      if (attention.isGradient())
        differentiate();
      else
        attend();
    }
  } while (advance(attention.sizes));
  queries = task.queries;
  for (const auto &[tensor, accumulator] : tiling.accumulators)
    roundAccumulator(tensor);
}

void spmd_runtime::attendInTiles(const Tiling &tiling, int64_t task,
                                 void *const *tensors, char *scratch,
                                 TileEngine &engine) {
  TaskRunner(tiling, task, tensors, scratch, engine).run();
}
