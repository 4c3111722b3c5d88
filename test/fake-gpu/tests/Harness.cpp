//===- Harness.cpp - Driving the stand-in from tests ----------------------===//

#include "tests/Harness.h"

#include <iostream>
#include <sys/mman.h>
#include <unistd.h>

using namespace fakegpu;

void fakegpu::runAndExit(void (*test)()) {
  // A test that hangs must fail.
  alarm(60);
  for (const char *name : {"FAKE_GPU_ASSEMBLE", "FAKE_GPU_MEMORY",
                           "FAKE_GPU_FAIL", "FAKE_GPU_STALL"})
    unsetenv(name);
  setenv("FAKE_GPU_COUNT", "32", /*replace=*/true);
  test();
  // GoogleTest prints nothing from a child process.
  const testing::TestResult &result =
      *testing::UnitTest::GetInstance()->current_test_info()->result();
  for (int i = 0; i < result.total_part_count(); ++i)
    std::cerr << result.GetTestPartResult(i);
  _exit(result.Failed());
}

std::string fakegpu::getErrorOutput(const std::function<void()> &action) {
  int original = dup(STDERR_FILENO), file = memfd_create("stderr", 0);
  dup2(file, STDERR_FILENO);
  action();
  dup2(original, STDERR_FILENO);
  std::string text(lseek(file, 0, SEEK_END), '\0');
  EXPECT_EQ(pread(file, text.data(), text.size(), 0), ssize_t(text.size()));
  close(file);
  close(original);
  return text;
}

static int numGpusUsed = 0;

Gpu::Gpu() : Gpu(numGpusUsed++) {}

Gpu::Gpu(int device) {
  EXPECT_OK(cuInit(0));
  EXPECT_OK(cuDevicePrimaryCtxRetain(&context, device));
  stream = addStream();
}

CUresult Gpu::finish() const {
  select();
  return cuStreamSynchronize(stream);
}

CUdeviceptr Gpu::allocate(size_t size) const {
  CUdeviceptr buffer = 0;
  select();
  EXPECT_OK(cuMemAlloc(&buffer, size));
  return buffer;
}

CUstream Gpu::addStream() const {
  CUstream added = nullptr;
  select();
  EXPECT_OK(cuStreamCreate(&added, CU_STREAM_NON_BLOCKING));
  return added;
}

void Gpu::order(CUstream earlier, CUstream later) const {
  CUevent event;
  select();
  EXPECT_OK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  EXPECT_OK(cuEventRecord(event, earlier));
  EXPECT_OK(cuStreamWaitEvent(later, event, 0));
  EXPECT_OK(cuEventDestroy(event));
}

CUfunction Gpu::load(const std::string &ptx, const char *name) const {
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  select();
  EXPECT_OK(cuModuleLoadDataEx(&module, ptx.c_str(), 0, nullptr, nullptr));
  EXPECT_OK(cuModuleGetFunction(&kernel, module, name));
  return kernel;
}

std::string fakegpu::makePtx(const std::string &body) {
  return R"(.version 7.8
    .target sm_80
    .address_size 64
    .visible .entry test(.param .u64 first, .param .u64 second) {
      .reg .pred %p<4>; .reg .b16 %rs<4>; .reg .b32 %r<4>; .reg .b64 %rd<4>;
      ld.param.b64 %rd0, [first];
      ld.param.b64 %rd1, [second];
      mov.u32 %r0, %tid.x;
      )" +
         body + "\nret; }";
}

CUfunction Gpu::assemble(const std::string &body) const {
  return load(makePtx(body), "test");
}

CUresult Gpu::run(const std::string &body, unsigned block, uint64_t first,
                  uint64_t second) const {
  CUresult error = launch(stream, assemble(body), 1, block, first, second);
  return error ? error : finish();
}

CUgraphExec fakegpu::capture(CUstream stream,
                             const std::function<void()> &issue) {
  CUgraph graph = nullptr;
  CUgraphExec instance = nullptr;
  EXPECT_OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
  issue();
  EXPECT_OK(cuStreamEndCapture(stream, &graph));
  EXPECT_OK(cuGraphInstantiateWithFlags(&instance, graph, 0));
  EXPECT_OK(cuGraphDestroy(graph));
  return instance;
}
