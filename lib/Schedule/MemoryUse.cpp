//===- MemoryUse.cpp - What a schedule holds, and when --------------------===//

#include "Spmd/Schedule/MemoryUse.h"

#include <numeric>

using namespace mlir;
using namespace mlir::spmd;

MemoryUse::MemoryUse(const Schedule &schedule)
    : liveBytes(schedule.tasks.size() + 1) {
  auto leaders =
      llvm::make_filter_range(schedule.buffers, [&](const Buffer &buffer) {
        return &schedule.buffers[buffer.leader] == &buffer;
      });
  liveBytes.front() = schedule.argumentBytes;
  for (const Buffer &buffer : leaders) {
    if (buffer.home != Buffer::Home::Arena || buffer.last < buffer.first)
      continue;
    liveBytes[buffer.first] += buffer.bytes;
    liveBytes[buffer.last + 1] -= buffer.bytes;
  }
  std::partial_sum(liveBytes.begin(), liveBytes.end(), liveBytes.begin());
  liveBytes.pop_back();
  peakTask = llvm::max_element(liveBytes) - liveBytes.begin();

  // Values take turns in a home, which holds the one that was written last.
  DenseMap<unsigned, Value> holders;
  for (const Task &task : ArrayRef(schedule.tasks).take_front(peakTask + 1)) {
    for (const View &target : task.targets) {
      unsigned leader =
          schedule.buffers[schedule.getStack(target.buffer)].leader;
      holders[leader] = schedule.buffers[target.buffer].value;
    }
  }
  for (const Buffer &buffer : leaders) {
    if (buffer.home == Buffer::Home::Argument)
      liveAtPeak.push_back({buffer.value, buffer.bytes});
    else if (buffer.home == Buffer::Home::Arena && buffer.first <= peakTask &&
             peakTask <= buffer.last)
      liveAtPeak.push_back(
          {holders.lookup_or(buffer.leader, buffer.value), buffer.bytes});
  }
  llvm::stable_sort(liveAtPeak, [](const Live &a, const Live &b) {
    return a.bytes > b.bytes;
  });
}
