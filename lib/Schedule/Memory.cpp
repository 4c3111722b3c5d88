//===- Memory.cpp - Give buffers their homes ------------------------------===//
//
// This is a register allocator's coalescing. Task s reads at time 2s and writes
// at 2s + 1, and two homes merge if they are never live together. A read counts
// as lasting until the write unless it is known to be safe in place.
//
//===----------------------------------------------------------------------===//

#include "Memory.h"

#include <map>

using namespace mlir;
using namespace mlir::spmd;

namespace {
class MemoryPlanner {
public:
  MemoryPlanner(Schedule &schedule, const Sharing &sharing)
      : schedule(schedule), buffers(schedule.buffers), sharing(sharing),
        lives(buffers.size()) {}

  void findLives();
  void coalesce();
  void pack();

private:
  unsigned findLeader(unsigned buffer);
  /// The two may both be live at time `excused`.
  bool canMerge(unsigned a, unsigned b, int64_t excused) const;
  /// Whether `task` uses just two buffers from the homes `a` and `b`.
  bool isOnlyPair(unsigned task, unsigned a, unsigned b);
  void merge(unsigned a, unsigned b);

  Schedule &schedule;
  std::vector<Buffer> &buffers;
  const Sharing &sharing;
  /// For each leader, its disjoint spans of time, as first to last.
  std::vector<std::map<int64_t, int64_t>> lives;
};
} // namespace

/// Unlike a kernel, such a call may write one target before it reads another
/// source.
static bool isCombinedCall(const Task &task) {
  return task.collectives.size() > 1;
}

void MemoryPlanner::findLives() {
  // For each task, the loops around it, as their first and last tasks.
  struct Loop {
    int64_t first, last;
    int parent;
  };
  SmallVector<Loop> loops;
  SmallVector<int> innermost;
  int current = -1;
  for (auto [number, task] : llvm::enumerate(schedule.tasks)) {
    if (task.kind == Task::Kind::Enter && isa<LoopLikeOpInterface>(task.op) &&
        task.region == 0) {
      loops.push_back({int64_t(number), 0, current});
      current = loops.size() - 1;
    }
    innermost.push_back(current);
    if (task.kind == Task::Kind::Leave && isa<LoopLikeOpInterface>(task.op) &&
        task.region + 1 == task.op->getNumRegions()) {
      loops[current].last = number;
      current = loops[current].parent;
    }
  }

  SmallVector<std::pair<int64_t, int64_t>> spans(buffers.size(),
                                                 {INT64_MAX, -1});
  for (auto [span, buffer] : llvm::zip(spans, buffers))
    if (buffer.home != Buffer::Home::Arena && buffer.home != Buffer::Home::Row)
      span = {-1, -1};
  DenseSet<std::pair<unsigned, unsigned>> safe;
  for (auto [task, source, target] : sharing.inPlace)
    if (!isCombinedCall(schedule.tasks[task]))
      safe.insert({task, source});
  auto touch = [&](unsigned task, unsigned buffer) {
    auto &[first, last] = spans[buffer];
    int64_t time = 2 * task + !safe.contains({task, buffer});
    first = std::min(first, time);
    last = std::max(last, time);
    // What a loop reads from before it must last through every iteration.
    for (int loop = innermost[task]; loop >= 0 && first < 2 * loops[loop].first;
         loop = loops[loop].parent)
      last = std::max(last, 2 * loops[loop].last + 1);
  };
  const auto *extra = sharing.touches.begin();
  for (auto [number, task] : llvm::enumerate(schedule.tasks)) {
    for (const View &view : llvm::concat<View>(task.sources, task.targets)) {
      touch(number, view.buffer);
      if (schedule.isRow(view.buffer))
        touch(number, schedule.getStack(view.buffer));
    }
    for (; extra != sharing.touches.end() && extra->first == number; ++extra)
      touch(number, extra->second);
  }
  for (auto [row, task] : sharing.vacantRows) {
    lives[row].insert({-1, 2 * task + 1});
    spans[row].second = 2 * schedule.tasks.size() - 1;
  }
  for (auto [life, span] : llvm::zip(lives, spans))
    if (span.first != INT64_MAX)
      life.insert(span);
}

unsigned MemoryPlanner::findLeader(unsigned buffer) {
  while (buffers[buffer].leader != buffer)
    buffer = buffers[buffer].leader = buffers[buffers[buffer].leader].leader;
  return buffer;
}

bool MemoryPlanner::canMerge(unsigned a, unsigned b, int64_t excused) const {
  auto isFixed = [&](unsigned i) {
    return buffers[i].home != Buffer::Home::Arena;
  };
  auto isWritable = [&](unsigned i) {
    return !isFixed(i) || sharing.donated.contains(i) ||
           sharing.vacantRows.contains(i);
  };
  if (!isWritable(a) || !isWritable(b) || (isFixed(a) && isFixed(b)) ||
      buffers[a].bytes != buffers[b].bytes)
    return false;
  if (lives[a].size() > lives[b].size())
    std::swap(a, b);
  for (auto [first, last] : lives[a])
    for (auto other = lives[b].upper_bound(last);
         other != lives[b].begin() && (--other)->second >= first;)
      if (std::max(first, other->first) != excused ||
          std::min(last, other->second) != excused)
        return false;
  return true;
}

bool MemoryPlanner::isOnlyPair(unsigned number, unsigned a, unsigned b) {
  Task &task = schedule.tasks[number];
  return llvm::count_if(llvm::concat<View>(task.sources, task.targets),
                        [&](const View &view) {
                          return llvm::is_contained({a, b},
                                                    findLeader(view.buffer));
                        }) == 2;
}

void MemoryPlanner::merge(unsigned a, unsigned b) {
  if (buffers[b].home != Buffer::Home::Arena)
    std::swap(a, b);
  if (lives[a].size() < lives[b].size())
    std::swap(lives[a], lives[b]);
  // Spans that meet in an excused task may start together.
  for (auto [first, last] : std::exchange(lives[b], {}))
    lives[a][first] = std::max(lives[a][first], last);
  buffers[b].leader = a;
}

void MemoryPlanner::coalesce() {
  for (auto [a, b] : sharing.ties)
    merge(findLeader(a), findLeader(b));
  // Removing a copy saves time as well as memory, so copies choose first.
  for (bool copies : {true, false}) {
    for (auto [task, source, target] : sharing.inPlace) {
      unsigned a = findLeader(source), b = findLeader(target);
      // Each part of a joined all-reduce is in place only with its own target.
      bool isJoined = isCombinedCall(schedule.tasks[task]);
      if (sharing.copies.contains(task) == copies && a != b &&
          canMerge(a, b,
                   isJoined && isOnlyPair(task, a, b) ? 2 * task + 1 : -2))
        merge(a, b);
    }
  }
  for (unsigned buffer : llvm::seq<unsigned>(buffers.size()))
    buffers[buffer].leader = findLeader(buffer);
  for (auto [task, source, target] : sharing.inPlace)
    if (sharing.copies.contains(task) &&
        buffers[source].leader == buffers[target].leader)
      schedule.tasks[task].kind = Task::Kind::Nothing;
}

void MemoryPlanner::pack() {
  SmallVector<Buffer *> order;
  for (auto [life, buffer] : llvm::zip(lives, buffers)) {
    if (life.empty())
      continue;
    buffer.first = life.begin()->first / 2;
    for (auto [first, last] : life)
      buffer.last = std::max(buffer.last, last / 2);
    // Joined tasks take turns, so all their buffers are in use at once.
    ArrayRef<Task> tasks = schedule.tasks;
    while (buffer.first > 0 && tasks[buffer.first].isJoined)
      --buffer.first;
    while (buffer.last + 1 < std::ssize(tasks) &&
           tasks[buffer.last + 1].isJoined)
      ++buffer.last;
    if (buffer.home == Buffer::Home::Arena && buffer.bytes != 0)
      order.push_back(&buffer);
  }
  // The largest go first, each to the lowest gap that is free all its life.
  llvm::stable_sort(order, [](Buffer *a, Buffer *b) {
    return std::pair(a->bytes, a->last - a->first) >
           std::pair(b->bytes, b->last - b->first);
  });
  struct Placed {
    int64_t start, end, first, last;
  };
  std::vector<Placed> placed;
  for (Buffer *buffer : order) {
    int64_t size = llvm::alignTo(buffer->bytes, kBufferAlignment), start = 0;
    for (const Placed &other : placed) {
      if (other.start >= start + size)
        break;
      if (other.first <= buffer->last && buffer->first <= other.last)
        start = std::max(start, other.end);
    }
    buffer->position = start;
    placed.insert(
        llvm::partition_point(
            placed, [&](const Placed &other) { return other.start <= start; }),
        {start, start + size, buffer->first, buffer->last});
    schedule.arenaBytes = std::max(schedule.arenaBytes, start + size);
  }
}

void spmd::planMemory(Schedule &schedule, const Sharing &sharing) {
  MemoryPlanner planner(schedule, sharing);
  planner.findLives();
  planner.coalesce();
  planner.pack();
}
