//===- Fixture.h - Hand-written programs for the runtime --------*- C++ -*-===//
//
// Each has three ranks and one argument, and leaves its result at the start of
// the arena. None touches memory itself, so all run on any back end.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_TEST_RUNTIME_FIXTURE_H
#define SPMD_TEST_RUNTIME_FIXTURE_H

#include "spmd/Manifest.h"
#include "spmd/step.h"

#include "gtest/gtest.h"

#include <utility>

namespace spmd_runtime {

/// What the command line chose.
extern SpmdOptions gOptions;

using Floats = std::vector<float>;

/// Frees `status`. Its message is empty for a success.
inline std::string consume(SpmdStatus status) {
  if (!status)
    return "";
  std::string message = spmdGetErrorMessage(status);
  spmdDestroyError(status);
  return message;
}

inline void callCollective(SpmdRank *rank, int64_t, void *const *arguments,
                           void *arena) {
  void *buffers[] = {arguments[0], arena};
  spmdStart(rank, 0, buffers);
  spmdWait(rank, 0);
}

class Runtime : public testing::Test {
public:
  ~Runtime() override { spmdDestroySession(session); }

  static Tensor getVector(int64_t size, const Axes &axes,
                          ElementType type = ElementType::F32) {
    return {type, false, {size}, {axes}};
  }
  /// Makes the program one collective over all devices.
  void useCollective(Kind kind, const Part &part, const Tensor &result) {
    manifest.collectives = {{kind, all, Combiner::Sum, {part}, {0, 1}}};
    manifest.results = {result};
  }
  /// Makes the program copy each rank's two floats.
  void useCopy() {
    manifest.collectives = {
        {Kind::AllReduce, {}, Combiner::Sum, {{ElementType::F32, {2}}}}};
  }
  std::string create() {
    spmdDestroySession(std::exchange(session, nullptr));
    if (!keepsWords)
      words = manifest.encode();
    program.manifest = words.data();
    program.kernels =
        options.backend == std::string_view("cuda") ? "" : nullptr;
    return consume(spmdCreateSession(&program, &options, &session));
  }
  void runOn(const void *input, void *output) {
    if (!session)
      ASSERT_EQ(create(), "");
    ASSERT_EQ(consume(spmdSetArgument(session, 0, input)), "");
    ASSERT_EQ(consume(spmdRunStep(session)), "");
    ASSERT_EQ(consume(spmdGetResult(session, 0, output, &agree)), "");
  }
  Floats run(const Floats &input = {1, 2, 3, 4, 5, 6}) {
    Floats output(getProduct(manifest.results[0].shape));
    runOn(input.data(), output.data());
    return output;
  }
  std::string getCounters() {
    const char *json = "";
    EXPECT_EQ(consume(spmdGetCounters(session, &json)), "");
    return json;
  }

  const Axes all{{1}, {3}};
  Manifest manifest{3, 64, {getVector(6, all)}, {getVector(6, all)}};
  Ints words;
  bool keepsWords = false;
  SpmdProgram program{nullptr, callCollective};
  SpmdOptions options = gOptions;
  SpmdSession *session = nullptr;
  int agree = -1;
};

} // namespace spmd_runtime

#endif // SPMD_TEST_RUNTIME_FIXTURE_H
