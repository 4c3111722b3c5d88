//===- AttentionFixture.h - Check a call of attention -----------*- C++ -*-===//
//
// A test describes a call, and `check` runs it forward and backward on random
// values, and compares the results with `PlainAttention`. A layout is written
// with a letter for each loop, outermost first: b(atch), h(ead), g(roup
// member), q(uery), k(ey), d(epth), and e for the values' depth.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_TEST_RUNTIME_ATTENTIONFIXTURE_H
#define SPMD_TEST_RUNTIME_ATTENTIONFIXTURE_H

#include "Fixture.h"
#include "PlainAttention.h"

#include <functional>
#include <random>

namespace spmd_runtime {

class Attending : public Runtime {
public:
  struct Sizes {
    int64_t batch = 1, heads = 2, group = 1, queries = 19, keys = 23, depth = 8,
            valueDepth = 5;
  };
  Attending() { resize({}); }

  /// Starts a new call with dense tensors, and no band, mask or bias.
  void resize(Sizes sizes, ElementType type = ElementType::F32);
  /// Adds `tensor` and its gradient, or changes their layout.
  void lay(Attention::Tensor tensor, std::string_view loops);
  /// Gives each rank a block of sequences of this length.
  void split(int64_t length);
  /// Element i of a mask or of segments, in the order of memory, is `get(i)`.
  using Generator = std::function<double(int64_t)>;
  void addMask(std::string_view loops, Generator get);
  void addSegments(Generator getForQuery, Generator getForKey);

  void check();
  void checkForward();
  void checkGradient() { checkCall(attention); }

  Attention attention;
  /// For the inputs that are not to be random.
  std::map<size_t, Generator> generators;
  /// Whether the gradient's softmax is also over keys that the call lacks.
  bool hasOtherKeys = false;
  /// By how many elements each tensor misses an alignment of 64 bytes.
  int64_t misalignment = 0;
  /// Only the last is checked.
  int numSteps = 1;
  std::minstd_rand random;

private:
  void fillInputs(const Attention &call, PlainAttention &plain);
  void checkCall(const Attention &call);
};

} // namespace spmd_runtime

#endif // SPMD_TEST_RUNTIME_ATTENTIONFIXTURE_H
