//===- ArgumentVersions.h - Which arguments have changed --------*- C++ -*-===//

#ifndef SPMD_RUNTIME_ARGUMENTVERSIONS_H
#define SPMD_RUNTIME_ARGUMENTVERSIONS_H

#include <atomic>
#include <cstdint>
#include <utility>
#include <vector>

namespace spmd_runtime {

/// Tells whether an argument holds what it held in the step before. Its address
/// cannot tell, since results are written in place.
class ArgumentVersions {
public:
  /// No two values in a process have the same.
  using Version = int64_t;
  static Version create() {
    static std::atomic<Version> count = 0;
    return ++count;
  }

  explicit ArgumentVersions(size_t count) : arguments(count) {}

  /// Notes a write to the session's own memory for argument `index`.
  void overwrite(size_t index) { arguments[index].own = create(); }
  /// Has the next step read a value of `version` in place of that memory.
  void lend(size_t index, Version version) { arguments[index].lent = version; }
  void startStep() {
    for (Argument &argument : arguments) {
      Version lent = std::exchange(argument.lent, 0);
      argument.last =
          std::exchange(argument.current, lent ? lent : argument.own);
    }
  }
  bool hasChanged(size_t index) const {
    return arguments[index].current != arguments[index].last;
  }

private:
  struct Argument {
    Version own = 0, lent = 0, current = 0, last = 0;
  };
  std::vector<Argument> arguments;
};

} // namespace spmd_runtime

#endif // SPMD_RUNTIME_ARGUMENTVERSIONS_H
