//===- Breakdown.cpp - Where traffic and memory come from -----------------===//

#include "Spmd/Report/Breakdown.h"
#include "Spmd/Report/Folding.h"
#include "Spmd/Utils/Origin.h"

#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"

#include <map>

using namespace mlir;
using namespace mlir::spmd;

/// From this many on, lines that each make the same call once are taken for
/// layers that were written out, and not for different parts of one layer.
static constexpr size_t kMinWrittenLayers = 4;

int64_t Totals::getNumCalls() const {
  return llvm::sum_of(llvm::make_second_range(calls));
}

Totals &Totals::operator+=(const Totals &other) {
  for (auto [kind, count] : other.calls)
    calls[kind] += count;
  sentBytes += other.sentBytes;
  bandwidthSeconds += other.bandwidthSeconds;
  latencySeconds += other.latencySeconds;
  return *this;
}

/// The op that best stands for `task`.
static Operation *getMainOp(const Task &task) {
  if (task.kind == Task::Kind::Collective)
    return *llvm::max_element(task.collectives, [](Operation *a, Operation *b) {
      return getNumBytes(a->getResultTypes()[0]) <
             getNumBytes(b->getResultTypes()[0]);
    });
  // A value is often written only when its user needs it.
  Operation *maker = task.kind == Task::Kind::Evaluate
                         ? task.group.values.front().getDefiningOp()
                         : nullptr;
  return maker && task.op->hasTrait<OpTrait::IsTerminator>() ? maker : task.op;
}

static Phase getPhase(const Task &task) {
  OriginAttr origin = getOrigin(getMainOp(task)->getLoc());
  return origin ? origin.getPhase() : Phase::Forward;
}

static Breakdown::Row makeRow(const Task &task, const Span &span,
                              const Cluster &cluster) {
  Operation *main = getMainOp(task);
  auto reason = main->getAttrOfType<StringAttr>(kReasonAttr);
  Breakdown::Row row{*span.call,
                     getPhase(task),
                     reason ? reason.str()
                            : "the per-device program asks for it",
                     {getSourceLine(main->getLoc())}};
  for (Operation *op : task.collectives)
    if (op != main)
      row.sources.push_back(getSourceLine(op->getLoc()));
  if (task.collectives.size() > 1)
    row.reason +=
        llvm::formatv("; {0} tensors share the call", task.collectives.size());
  double latency = task.count * cluster.getLatency(row.call);
  row.totals = {{{row.call.kind, task.count}},
                task.count * row.call.getSentBytes(),
                task.count * span.once - latency,
                latency};
  return row;
}

/// Equal for rows that repeat one another.
static std::string getKey(const Breakdown::Row &row, bool anyLine) {
  std::string key =
      llvm::formatv("{0} {1} {2} {3} {4}", int(row.call.kind), int(row.phase),
                    row.call.bytes, row.farthest.first, row.farthest.second);
  if (row.call.kind != CollectiveKind::Permute)
    for (Axis axis : row.call.group)
      key += llvm::formatv(" {0}x{1}", axis.size, axis.stride);
  return key + " " + getPattern(row.sources[0] + " " + row.reason, anyLine);
}

static std::vector<Breakdown::Row> fold(ArrayRef<Breakdown::Row> calls) {
  auto keys = llvm::map_to_vector<0>(calls, [](const Breakdown::Row &call) {
    return std::pair(getKey(call, false), getKey(call, true));
  });
  // For each loose key: its calls, and the different lines that they come from.
  llvm::StringMap<std::pair<size_t, llvm::StringSet<>>> families;
  for (const auto &[exact, loose] : keys) {
    ++families[loose].first;
    families[loose].second.insert(exact);
  }

  std::vector<Breakdown::Row> rows;
  std::vector<llvm::StringSet<>> sources;
  llvm::StringMap<size_t> positions;
  for (auto [call, key] : llvm::zip(calls, keys)) {
    const auto &[size, lines] = families[key.second];
    bool isWrittenOut = size >= kMinWrittenLayers && size == lines.size();
    auto [position, isNew] = positions.try_emplace(
        isWrittenOut ? key.second : key.first, rows.size());
    if (isNew) {
      rows.push_back({call, call.phase, call.reason});
      sources.emplace_back();
    }
    Breakdown::Row &row = rows[position->second];
    row.totals += call.totals;
    for (const std::string &source : call.sources)
      if (sources[position->second].insert(source).second)
        row.sources.push_back(source);
  }
  return rows;
}

/// Under the name of an argument, where it belongs to one.
static std::string describeHeld(Value value, Purposes::Entry entry) {
  if (entry.argument && entry.argument != value)
    return (entry.purpose == Purpose::Gradients ? "the gradient of "
                                                : "a copy of ") +
           describe(entry.argument);
  std::string description = describe(value);
  OriginAttr origin = getOrigin(value.getLoc());
  if (origin && !origin.getName().empty())
    description += ", from " + describe(origin);
  return description;
}

static std::vector<Breakdown::Held> fold(ArrayRef<MemoryUse::Live> all,
                                         const Purposes &purposes) {
  std::vector<Breakdown::Held> rows;
  std::map<std::tuple<std::string, const void *, Purpose>, size_t> positions;
  for (auto [value, bytes] : all) {
    Purposes::Entry entry = purposes.get(value);
    std::string description = describeHeld(value, entry);
    auto [position, isNew] = positions.try_emplace(
        {getPattern(description), value.getType().getAsOpaquePointer(),
         entry.purpose},
        rows.size());
    if (isNew)
      rows.push_back({description, value.getType(), entry.purpose});
    ++rows[position->second].count;
    rows[position->second].bytes += bytes;
  }
  llvm::stable_sort(
      rows, [](const auto &a, const auto &b) { return a.bytes > b.bytes; });
  return rows;
}

/// Adds up the compute of the tasks that `counts`, by source and action. The
/// same module of every layer counts as one.
static std::vector<Breakdown::Computed>
sumBySource(const Schedule &schedule, const Simulation &simulation,
            function_ref<bool(const Task &)> counts) {
  using Key = std::tuple<StringRef, std::string, StringRef>;
  llvm::MapVector<Key, Breakdown::Computed, std::map<Key, unsigned>> sums;
  for (const Span &span : simulation.timeline) {
    const Task &task = schedule.tasks[span.task];
    if (span.call || !counts(task))
      continue;
    OriginAttr origin = getOrigin(getMainOp(task)->getLoc());
    StringRef source = origin ? origin.getSource() : "unknown",
              action = origin ? origin.getAction() : "copy";
    StringRef line = splitSource(source).first;
    Breakdown::Computed &sum =
        sums.try_emplace(
                {line, getPattern(source.drop_front(line.size())), action},
                Breakdown::Computed{source.str(), action.str()})
            .first->second;
    sum.count += task.count;
    sum.flops += span.flops;
    sum.seconds += span.seconds;
  }
  std::vector<Breakdown::Computed> rows;
  llvm::append_range(rows, llvm::make_second_range(sums));
  llvm::stable_sort(
      rows, [](const auto &a, const auto &b) { return a.seconds > b.seconds; });
  return rows;
}

Breakdown::Breakdown(func::FuncOp function, const Schedule &schedule,
                     const Simulation &simulation, const Cluster &cluster) {
  MemoryUse memory(schedule);
  std::vector<Row> calls;
  double mostFlops = 0;
  for (const Span &span : simulation.timeline) {
    const Task &task = schedule.tasks[span.task];
    moments.push_back({getPhase(task), memory.liveBytes[span.task]});
    if (span.call)
      calls.push_back(makeRow(task, span, cluster));
    else
      byPhase[getPhase(task)].computeSeconds += span.seconds;
    if (span.flops > std::exchange(mostFlops, std::max(mostFlops, span.flops)))
      productType = getElementTypeOrSelf(task.op->getOperand(0));
    if (task.attention)
      attentionType = getElementTypeOrSelf(task.op->getOperand(0));
  }
  collectives = fold(calls);
  for (const Row &row : collectives) {
    byPhase[row.phase].traffic += row.totals;
    auto same = llvm::find_if(byAxes, [&](const auto &entry) {
      return entry.first == row.call.group;
    });
    if (same == byAxes.end())
      byAxes.emplace_back(row.call.group, row.totals);
    else
      same->second += row.totals;
  }

  bySource =
      sumBySource(schedule, simulation, [](const Task &) { return true; });
  attention = sumBySource(schedule, simulation, [](const Task &task) {
    return bool(task.attention);
  });

  liveAtPeak = fold(memory.liveAtPeak, Purposes(function));
  for (const Held &held : liveAtPeak)
    byPurpose[int(held.purpose)] += held.bytes;
  OriginAttr origin =
      getOrigin(getMainOp(schedule.tasks[memory.peakTask])->getLoc());
  peakOp = origin ? describe(origin) : "the start of the step";
}
