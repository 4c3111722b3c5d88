//===- Clock.h - Vector clocks over queues of work --------------*- C++ -*-===//

#ifndef FAKE_GPU_CORE_CLOCK_H
#define FAKE_GPU_CORE_CLOCK_H

#include "llvm/ADT/SmallVector.h"

#include <algorithm>
#include <cstdint>

namespace fakegpu {

/// A set of tasks, given as how many of each queue it includes. One type says
/// what a task waits for, what an event stands for and what is complete.
class Clock {
public:
  uint64_t operator[](unsigned queue) const {
    return queue < ticks.size() ? ticks[queue] : 0;
  }

  void advance(unsigned queue, uint64_t tick) {
    if (queue >= ticks.size())
      ticks.resize(queue + 1);
    ticks[queue] = std::max(ticks[queue], tick);
  }

  void join(const Clock &other) {
    for (unsigned queue = other.ticks.size(); queue-- > 0;)
      advance(queue, other[queue]);
  }

  bool includes(const Clock &other) const {
    for (unsigned queue = 0; queue < other.ticks.size(); ++queue)
      if (other[queue] > (*this)[queue])
        return false;
    return true;
  }

private:
  llvm::SmallVector<uint64_t, 0> ticks;
};

} // namespace fakegpu

#endif // FAKE_GPU_CORE_CLOCK_H
