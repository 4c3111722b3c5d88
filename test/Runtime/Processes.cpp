//===- Processes.cpp - What sessions share with their process -------------===//

#include "Fixture.h"

#include <dlfcn.h>
#include <filesystem>
#include <thread>

using namespace spmd_runtime;
using enum ElementType;

namespace {
class Process : public Runtime {
public:
  Process() { useCollective(Kind::AllReduce, {F32, {2}}, getVector(2, {})); }

  bool isOnGpus() const { return options.backend == std::string_view("cuda"); }
  bool isOneOfSeveral() const { return spmdGetNumProcesses(session) > 1; }
  /// Makes the step square the first element of its sum.
  void useProduct() {
    manifest.products = {{F32, F32, {1, 1, 0, 1}, {1, 0, 1, 1}, {1, 1, 1, 0}}};
    manifest.results = {getVector(1, {})};
    manifest.results[0].offset = 32;
    program.step = [](SpmdRank *rank, int64_t device, void *const *arguments,
                      void *arena) {
      if (device == 1)
        std::this_thread::sleep_for(std::chrono::milliseconds(200));
      callCollective(rank, device, arguments, arena);
      spmdMultiply(rank, 0, arena, arena, static_cast<char *>(arena) + 32);
    };
  }
};
} // namespace

/// A function of a library that is loaded already.
template <typename T>
static T *find(const char *library, const char *name) {
  return reinterpret_cast<T *>(
      dlsym(dlopen(library, RTLD_NOW | RTLD_NOLOAD), name));
}

TEST_F(Process, KeepsItsThreadsAcrossSessions) {
  auto countThreads = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/task"),
                         {});
  };
  std::vector<std::unique_ptr<SpmdSession, void (*)(SpmdSession *)>> earlier;
  int64_t before = 0;
  for (int i = 0; i < 5; ++i) {
    EXPECT_EQ(run(), (Floats{9, 12}));
    earlier.emplace_back(std::exchange(session, nullptr), spmdDestroySession);
    before = i == 0 ? countThreads() : before;
  }
  EXPECT_LE(countThreads(), before);
  // Each process ends them in an order of its own.
  std::swap(earlier[0], earlier[spmdGetProcessIndex(earlier[0].get())]);
}

TEST_F(Process, LoadsAKernelWhileAPeerIsLate) {
  useProduct();
  EXPECT_EQ(run(), Floats{81});
}

TEST_F(Process, KeepsItsEnvironmentAndItsBlasThreads) {
  if (isOnGpus())
    GTEST_SKIP() << "GPUs do not use OpenBLAS";
  // BLAS takes this on every processor.
  manifest.products = {{ElementType::F64,
                        ElementType::F64,
                        {256, 256, 0, 256},
                        {256, 0, 1, 1},
                        {256, 1, 256, 0}}};
  ASSERT_EQ(create(), "");
  EXPECT_EQ(std::getenv("OPENBLAS_NUM_THREADS"), nullptr);
  EXPECT_EQ(std::getenv("OPENBLAS_CORETYPE"), nullptr);

  static auto *getThreads =
      find<int()>("libopenblas.so.0", "openblas_get_num_threads");
  find<void(int)>("libopenblas.so.0", "openblas_set_num_threads")(2);
  program.step = [](SpmdRank *, int64_t, void *const *, void *) {
    EXPECT_EQ(getThreads(), 1);
  };
  ASSERT_EQ(create(), "");
  ASSERT_EQ(consume(spmdRunStep(session)), "");
  EXPECT_EQ(getThreads(), 2);
}

TEST_F(Process, KeepsItsCudaContext) {
  if (!isOnGpus())
    GTEST_SKIP() << "only GPUs have contexts";
  EXPECT_EQ(run(), (Floats{9, 12}));
  spmdDestroySession(std::exchange(session, nullptr));
  void *context = &context;
  find<int(void **)>("libcuda.so.1", "cuCtxGetCurrent")(&context);
  EXPECT_EQ(context, nullptr);
  EXPECT_EQ(std::getenv("CUDA_MODULE_LOADING"), nullptr);
}

TEST_F(Process, CapturesAGraphOnlyIfEveryRankCan) {
  program.step = [](SpmdRank *rank, int64_t device, void *const *arguments,
                    void *arena) {
    if (device == 1)
      spmdFetch(rank, arguments[0], 4);
    callCollective(rank, device, arguments, arena);
  };
  for (int step = 0; step < 3; ++step)
    EXPECT_EQ(run(), (Floats{9, 12}));
}

TEST_F(Process, RefusesCallsInAnotherOrder) {
  manifest.results.push_back(manifest.results[0]);
  run();
  if (!isOneOfSeveral())
    GTEST_SKIP() << "the ranks are in one process";
  float sum[2];
  std::string message = consume(
      spmdGetResult(session, spmdGetProcessIndex(session) == 2, sum, nullptr));
  EXPECT_NE(message.find("rank 0 is getting result0 in program"),
            std::string::npos);
  EXPECT_NE(message.find(", but rank 2 is getting result1"), std::string::npos)
      << message;
  // No message was left behind.
  ASSERT_EQ(create(), "");
  EXPECT_EQ(run(), (Floats{9, 12}));
}
