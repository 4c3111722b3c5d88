//===- Harness.h - Driving the stand-in from tests --------------*- C++ -*-===//

#ifndef FAKE_GPU_TESTS_HARNESS_H
#define FAKE_GPU_TESTS_HARNESS_H

#include <cuda.h>
#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <vector>

/// Runs a test in a process of its own, since the stand-in reads its settings
/// once and some of its errors last.
#define ISOLATED_TEST(Suite, Name)                                             \
  static void run##Suite##Name();                                              \
  TEST(Suite, Name) {                                                          \
    EXPECT_EXIT(fakegpu::runAndExit(run##Suite##Name),                         \
                testing::ExitedWithCode(0), "");                               \
  }                                                                            \
  static void run##Suite##Name()

#define EXPECT_OK(call) EXPECT_EQ(int(call), 0)

/// Expects `call` to give `status`, and to say `words` on standard error.
#define EXPECT_REJECTED(call, status, words)                                   \
  EXPECT_PRED_FORMAT2(                                                         \
      testing::IsSubstring, words,                                             \
      fakegpu::getErrorOutput([&] { EXPECT_EQ(call, status); }))

namespace fakegpu {

[[noreturn]] void runAndExit(void (*test)());
/// Returns what `action` writes to standard error.
std::string getErrorOutput(const std::function<void()> &action);

inline void *toPointer(CUdeviceptr address) {
  return reinterpret_cast<void *>(address);
}

/// A GPU that no earlier object has used, with its context made current.
struct Gpu {
  Gpu();
  explicit Gpu(int device);

  void select() const { EXPECT_OK(cuCtxSetCurrent(context)); }
  CUresult finish() const;
  CUdeviceptr allocate(size_t size) const;
  CUstream addStream() const;
  /// Makes `later` wait for what is now in `earlier`.
  void order(CUstream earlier, CUstream later) const;

  template <typename T>
  CUdeviceptr upload(const std::vector<T> &values) const {
    size_t size = values.size() * sizeof(T);
    CUdeviceptr buffer = allocate(size);
    EXPECT_OK(cuMemcpyHtoDAsync(buffer, values.data(), size, stream));
    EXPECT_OK(finish());
    return buffer;
  }

  template <typename T>
  std::vector<T> download(CUdeviceptr buffer, size_t count) const {
    std::vector<T> values(count);
    select();
    EXPECT_OK(
        cuMemcpyDtoHAsync(values.data(), buffer, count * sizeof(T), stream));
    return values;
  }

  CUfunction load(const std::string &ptx, const char *name) const;
  /// Loads a kernel with this body. Its two 64-bit parameters are in `%rd0` and
  /// `%rd1`, and the thread's index is in `%r0`.
  CUfunction assemble(const std::string &body) const;

  template <typename... Arguments>
  CUresult launch(CUstream on, CUfunction kernel, unsigned grid, unsigned block,
                  Arguments... arguments) const {
    void *pointers[] = {&arguments...};
    return cuLaunchKernel(kernel, grid, 1, 1, block, 1, 1, 0, on, pointers,
                          nullptr);
  }

  /// Assembles `body`, runs one block of it, and waits.
  CUresult run(const std::string &body, unsigned block, uint64_t first = 0,
               uint64_t second = 0) const;

  CUcontext context;
  CUstream stream;
};

/// Wraps `body` as `Gpu::assemble` does, in a kernel named `test`.
std::string makePtx(const std::string &body);

/// Captures what `issue` puts on `stream`.
CUgraphExec capture(CUstream stream, const std::function<void()> &issue);

} // namespace fakegpu

#endif // FAKE_GPU_TESTS_HARNESS_H
