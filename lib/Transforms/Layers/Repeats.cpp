//===- Repeats.cpp - Find layers that are written out ---------------------===//

#include "Repeats.h"
#include "Spmd/Transforms/Layers.h"
#include "Spmd/Transforms/TimeSplit.h"
#include "Spmd/Utils/Origin.h"
#include "Spmd/Utils/Program.h"

using namespace mlir;
using namespace mlir::spmd;
using Ops = SmallVector<Operation *, 0>;

/// A run can be turned by a segment, or have an odd layer at an end.
static constexpr size_t kMaxCandidates = 6;
static const auto kIgnored = OperationEquivalence::IgnoreLocations |
                             OperationEquivalence::IgnoreDiscardableAttrs;

bool spmd::areAlike(Operation *a, Operation *b) {
  llvm::SetVector<Value> left = getInputs(a), right = getInputs(b);
  DenseMap<Value, Value> partners;
  if (left.size() != right.size())
    return false;
  for (auto [x, y] : llvm::zip(left, right))
    if (x.getType() != (partners[x] = y).getType())
      return false;
  return OperationEquivalence::isEquivalentTo(
      a, b, [&](Value x, Value y) { return success(partners.lookup(x) == y); },
      [&](Value x, Value y) { partners[x] = y; }, kIgnored);
}

namespace {
class Segments {
public:
  explicit Segments(ArrayRef<Operation *> ops);

  struct Segment {
    llvm::hash_code hash = 0;
    double work = 0;
  };
  std::vector<Segment> all{1};
  /// `count` layers of `period` segments, from segment `first` on.
  Repeats getLayers(size_t first, size_t period, size_t count) const;

private:
  /// Leaves out what most layers read, such as a mask, and what only leads to
  /// that.
  void dropSharedOps();
  void cutForward();
  void assignBackward();

  Ops forward, backward;
  /// The position of the last forward op that reads a value.
  DenseMap<Value, size_t> lastUses;
  DenseMap<Operation *, size_t> segments;
  /// The segment that a forward value belongs to. One that is cut at starts its
  /// segment.
  DenseMap<Value, size_t> owners;
};
} // namespace

void Segments::dropSharedOps() {
  for (auto [position, op] : llvm::enumerate(forward))
    for (Value input : getInputs(op))
      lastUses[input] = position;
  DenseSet<Operation *> shared;
  for (size_t position : llvm::reverse(llvm::seq(forward.size()))) {
    Operation *op = forward[position];
    if (llvm::any_of(op->getResults(),
                     [&](Value result) {
                       return lastUses.lookup(result) >
                              position + forward.size() / 2;
                     }) ||
        llvm::all_of(op->getUsers(),
                     [&](Operation *user) { return shared.contains(user); }))
      shared.insert(op);
  }
  for (Operation *&op : forward)
    op = shared.contains(op) ? nullptr : op;
}

void Segments::cutForward() {
  llvm::SmallSetVector<Value, 8> live;
  Value cut;
  for (auto [position, op] : llvm::enumerate(forward)) {
    if (!op)
      continue;
    segments[op] = all.size() - 1;
    live.insert_range(op->getResults());
    live.remove_if(
        [&](Value value) { return lastUses.lookup(value) <= position; });
    for (Value result : op->getResults())
      owners[result] = all.size() - 1;
    if (live.size() == 1 && live.front() != cut) {
      owners[cut = live.front()] = all.size();
      all.emplace_back();
    }
  }
}

void Segments::assignBackward() {
  // An op that reads only a cotangent which a segment hands on, as to reshape
  // it, begins the next one. So the first round finds what is handed on.
  DenseMap<Value, size_t> handedTo;
  for (bool isFinal : {false, true}) {
    for (Operation *op : backward) {
      llvm::SetVector<Value> inputs = getInputs(op);
      bool readsForward = llvm::any_of(
          inputs, [&](Value input) { return owners.contains(input); });
      size_t segment = SIZE_MAX;
      for (Value input : inputs) {
        size_t made = owners.lookup_or(
            input, segments.lookup_or(input.getDefiningOp(), SIZE_MAX));
        segment = std::min(segment, isFinal && !readsForward
                                        ? handedTo.lookup_or(input, made)
                                        : made);
      }
      if (segment == SIZE_MAX)
        continue;
      segments[op] = segment;
      for (Value input : inputs)
        if (!isFinal && !owners.contains(input) &&
            segment < segments.lookup(input.getDefiningOp()))
          handedTo[input] = std::max(handedTo.lookup(input), segment);
    }
  }
}

Segments::Segments(ArrayRef<Operation *> ops) {
  auto last = llvm::find_if(llvm::reverse(ops), [](Operation *op) {
    OriginAttr origin = getOrigin(op->getLoc());
    return origin && origin.getPhase() == Phase::Forward;
  });
  forward.assign(ops.begin(), last.base());
  backward.assign(last.base(), ops.end());
  dropSharedOps();
  cutForward();
  assignBackward();
  for (Operation *op : ops) {
    auto found = segments.find(op);
    if (found == segments.end())
      continue;
    Segment &segment = all[found->second];
    segment.work += getTotalWork(op);
    segment.hash = llvm::hash_combine(
        segment.hash, OperationEquivalence::computeHash(
                          op, OperationEquivalence::ignoreHashValue,
                          OperationEquivalence::ignoreHashValue, kIgnored));
  }
}

Repeats Segments::getLayers(size_t first, size_t period, size_t count) const {
  auto collect = [&](ArrayRef<Operation *> ops) {
    Repeats::Layers layers(count);
    for (Operation *op : ops)
      if (size_t segment = segments.lookup_or(op, SIZE_MAX);
          segment >= first && segment < first + count * period)
        layers[(segment - first) / period].push_back(op);
    return layers;
  };
  return {collect(forward), collect(backward)};
}

static bool areAllAlike(const Repeats::Layers &layers) {
  return llvm::all_of(
      llvm::drop_begin(layers), [&](ArrayRef<Operation *> layer) {
        return llvm::all_of_zip(layers.front(), layer, areAlike);
      });
}

SmallVector<Repeats, 0> spmd::findRepeats(func::FuncOp function) {
  // No model has a layer with more bottlenecks, and this keeps the search
  // linear.
  constexpr size_t kMaxPeriod = 256;
  std::optional<Batch> batch = findBatch(function);
  if (!batch)
    return {};
  Segments segments(findBatchOps(function, *batch));
  ArrayRef<Segments::Segment> all = segments.all;
  std::vector<double> workBefore{0};
  for (const Segments::Segment &segment : all)
    workBefore.push_back(workBefore.back() + segment.work);

  struct Run {
    size_t first, period, count;
    float work;
  };
  std::vector<Run> runs;
  for (size_t period = 1; period <= std::min(all.size() / 2, kMaxPeriod);
       ++period) {
    for (size_t begin = 0, end; begin + period < all.size();
         begin = end - period + 1) {
      for (end = begin + period;
           end < all.size() && all[end].hash == all[end - period].hash;)
        ++end;
      for (size_t first = begin;
           first <= begin + period && first + 2 * period <= end; ++first)
        for (size_t most = (end - first) / period,
                    count = std::max<size_t>(most - 1, 2);
             count <= most; ++count)
          runs.push_back(
              {first, period, count,
               float(workBefore[first + count * period] - workBefore[first])});
    }
  }
  // The runs of a multiple of the period are only coarser, but for a layer that
  // alternates.
  llvm::stable_sort(runs, [](const Run &a, const Run &b) {
    return std::pair(a.work, a.count) > std::pair(b.work, b.count);
  });
  SmallVector<Repeats, 0> found;
  for (const Run &run : ArrayRef(runs).take_front(kMaxCandidates))
    if (Repeats layers = segments.getLayers(run.first, run.period, run.count);
        run.work > 0 && areAllAlike(layers.forward) &&
        areAllAlike(layers.backward))
      found.push_back(std::move(layers));
  return found;
}
