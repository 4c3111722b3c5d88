//===- DriverTests.cpp - Memory, streams, graphs and settings -------------===//

#include "tests/Harness.h"

#include <cmath>
#include <fstream>
#include <thread>

using namespace fakegpu;
using Ints = std::vector<int>;

ISOLATED_TEST(Driver, NeedsInitAndAContextOnEachThread) {
  CUdeviceptr buffer;
  EXPECT_REJECTED(cuMemAlloc(&buffer, 4), CUDA_ERROR_NOT_INITIALIZED, "cuInit");
  Gpu gpu;
  std::thread([&] {
    EXPECT_REJECTED(cuMemAlloc(&buffer, 4), CUDA_ERROR_INVALID_CONTEXT,
                    "cuMemAlloc: no context is current");
    gpu.select();
    EXPECT_OK(cuMemAlloc(&buffer, 4));
  }).join();
}

ISOLATED_TEST(Driver, LastReleaseResetsTheContext) {
  Gpu gpu;
  CUdeviceptr buffer = gpu.allocate(4);
  EXPECT_OK(cuDevicePrimaryCtxRelease(0));
  EXPECT_REJECTED(cuMemFree(buffer), CUDA_ERROR_CONTEXT_IS_DESTROYED,
                  "released");
  Gpu again(0);
  EXPECT_REJECTED(cuStreamQuery(gpu.stream), CUDA_ERROR_INVALID_HANDLE,
                  "stream");
  EXPECT_REJECTED(cuMemFree(buffer), CUDA_ERROR_INVALID_VALUE, "not a live");
}

TEST(Memory, IsClosedToTheHost) {
  EXPECT_DEATH(*static_cast<volatile char *>(toPointer(Gpu().allocate(4))) = 0,
               "the host dereferenced a pointer to device memory");
}

ISOLATED_TEST(Memory, StartsAsNan) {
  Gpu gpu;
  EXPECT_TRUE(std::isnan(gpu.download<float>(gpu.allocate(4), 1)[0]));
}

ISOLATED_TEST(Memory, CopiesAreChecked) {
  Gpu other, gpu;
  CUdeviceptr far = other.upload(Ints{9}), near = gpu.upload(Ints{1, 2, 3, 4});
  int host[5] = {};
  auto copy = [&](CUdeviceptr to, CUdeviceptr from, size_t size) {
    return cuMemcpyDtoDAsync(to, from, size, gpu.stream);
  };
  constexpr CUresult invalid = CUDA_ERROR_INVALID_VALUE;
  EXPECT_REJECTED(cuMemcpyHtoDAsync(near, host, 17, gpu.stream), invalid,
                  "out of bounds");
  EXPECT_REJECTED(cuMemcpyDtoHAsync(toPointer(near), near, 4, gpu.stream),
                  invalid, "not host memory");
  EXPECT_REJECTED(copy(near, CUdeviceptr(host), 4), invalid,
                  "not device memory");
  EXPECT_REJECTED(copy(near, far, 4), invalid, "memory of GPU 0");
  EXPECT_REJECTED(copy(near + 4, near, 8), invalid, "overlap");
  EXPECT_REJECTED(cuMemsetD8Async(near, 0, 4, other.stream),
                  CUDA_ERROR_INVALID_HANDLE, "belongs to GPU 0");
  EXPECT_OK(copy(near + 8, near, 8));
  EXPECT_OK(
      cuMemcpyPeerAsync(near, gpu.context, far, other.context, 4, gpu.stream));
  EXPECT_EQ(gpu.download<int>(near, 4), (Ints{9, 2, 1, 2}));
  EXPECT_OK(cuMemFree(near));
  EXPECT_REJECTED(cuMemsetD8Async(near, 0, 4, gpu.stream), invalid, "freed");
  EXPECT_REJECTED(cuMemAlloc(&near, 0), invalid, "size is 0");
}

ISOLATED_TEST(Memory, PageLockedCopyArrivesOnlyWhenWaitedFor) {
  Gpu gpu;
  CUdeviceptr from = gpu.upload(Ints{7}), to = gpu.allocate(4);
  void *host;
  EXPECT_OK(cuMemHostAlloc(&host, 4, 0));
  EXPECT_OK(cuMemcpyDtoHAsync(host, from, 4, gpu.stream));
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  EXPECT_NE(*static_cast<int *>(host), 7);
  EXPECT_OK(cuMemcpyHtoDAsync(to, host, 4, gpu.stream));
  EXPECT_EQ(gpu.download<int>(to, 1), Ints{7});
  EXPECT_EQ(*static_cast<int *>(host), 7);
  EXPECT_OK(cuMemFreeHost(host));
}

/// Runs two kernels over one buffer on two streams, with `between` between.
static CUresult runOnTwoStreams(const char *first, const char *second,
                                void (*between)(Gpu &, CUstream) = nullptr) {
  Gpu gpu;
  CUdeviceptr buffer = gpu.allocate(256);
  CUstream side = gpu.addStream();
  // Each thread has 8 bytes, so the kernels can interleave their uses.
  std::string start = "mad.wide.u32 %rd0, %r0, 8, %rd0;";
  gpu.launch(side, gpu.assemble(start + first), 1, 32, buffer, buffer);
  if (between)
    between(gpu, side);
  gpu.launch(gpu.stream, gpu.assemble(start + second), 1, 32, buffer, buffer);
  cuStreamSynchronize(side);
  return gpu.finish();
}

ISOLATED_TEST(Streams, ConflictingUsesNeedAnEvent) {
  const char *read = "ld.global.b32 %r1, [%rd0];";
  const char *write = "st.global.b32 [%rd0], 1;";
  for (auto [first, second] :
       {std::pair{write, read}, {read, write}, {write, write}}) {
    EXPECT_REJECTED(runOnTwoStreams(first, second), CUDA_ERROR_LAUNCH_FAILED,
                    "on another stream with no event between");
    EXPECT_OK(runOnTwoStreams(first, second, [](Gpu &gpu, CUstream side) {
      gpu.order(side, gpu.stream);
    }));
    EXPECT_OK(runOnTwoStreams(first, second, [](Gpu &, CUstream side) {
      cuStreamSynchronize(side);
    }));
  }
  EXPECT_OK(runOnTwoStreams(read, read));
  EXPECT_OK(runOnTwoStreams(write, "st.global.b32 [%rd0+4], 1;"));
}

ISOLATED_TEST(Streams, EventCoversOnlyEarlierWork) {
  Gpu gpu;
  CUdeviceptr buffer = gpu.allocate(8);
  CUstream side = gpu.addStream();
  auto race = [&] {
    gpu.order(side, gpu.stream);
    cuMemsetD8Async(buffer, 1, 5, side);
    cuMemsetD8Async(buffer + 4, 2, 4, gpu.stream);
    cuStreamSynchronize(side);
    return gpu.finish();
  };
  EXPECT_REJECTED(race(), CUDA_ERROR_LAUNCH_FAILED, "writes bytes 4 to 5");
  EXPECT_EQ(cuMemAlloc(&buffer, 4), CUDA_ERROR_LAUNCH_FAILED);
}

ISOLATED_TEST(Streams, EventMustBeRecorded) {
  Gpu gpu;
  CUevent timed, untimed;
  float elapsed = -1;
  EXPECT_OK(cuEventCreate(&timed, 0));
  EXPECT_OK(cuEventCreate(&untimed, CU_EVENT_DISABLE_TIMING));
  EXPECT_REJECTED(cuStreamWaitEvent(gpu.stream, timed, 0),
                  CUDA_ERROR_INVALID_HANDLE, "never recorded");
  EXPECT_OK(cuEventRecord(timed, gpu.stream));
  EXPECT_OK(cuEventRecord(untimed, gpu.stream));
  EXPECT_OK(cuEventSynchronize(untimed));
  EXPECT_REJECTED(cuEventElapsedTime(&elapsed, timed, untimed),
                  CUDA_ERROR_INVALID_HANDLE, "timing disabled");
  EXPECT_OK(cuEventElapsedTime(&elapsed, timed, timed));
  EXPECT_EQ(elapsed, 0);
}

ISOLATED_TEST(Graphs, ReplayWithTheirOrderAndTheirRaces) {
  for (bool isOrdered : {true, false}) {
    Gpu gpu;
    CUdeviceptr buffer = gpu.upload(Ints{0, 0});
    CUstream side = gpu.addStream();
    CUfunction add = gpu.assemble("red.global.add.u32 [%rd0], 1;");
    CUgraphExec graph = capture(gpu.stream, [&] {
      gpu.order(gpu.stream, side);
      EXPECT_OK(gpu.launch(side, add, 2, 3, buffer, buffer));
      if (isOrdered)
        gpu.order(side, gpu.stream);
      EXPECT_OK(cuMemcpyDtoDAsync(buffer + 4, buffer, 4, gpu.stream));
      gpu.order(side, gpu.stream);
    });
    EXPECT_EQ(gpu.download<int>(buffer, 2), (Ints{0, 0}));
    auto replay = [&] {
      cuGraphLaunch(graph, gpu.stream);
      cuGraphLaunch(graph, gpu.stream);
      return gpu.finish();
    };
    if (isOrdered) {
      EXPECT_OK(replay());
      EXPECT_EQ(gpu.download<int>(buffer, 2), (Ints{12, 12}));
    } else {
      EXPECT_REJECTED(replay(), CUDA_ERROR_LAUNCH_FAILED, "no event between");
    }
  }
}

ISOLATED_TEST(Graphs, CaptureHasRules) {
  Gpu gpu;
  CUdeviceptr buffer = gpu.allocate(4);
  CUstream side = gpu.addStream();
  CUevent event;
  CUgraph graph;
  EXPECT_OK(cuEventCreate(&event, 0));
  EXPECT_OK(cuEventRecord(event, side));
  auto begin = [](CUstream stream) {
    return cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  };
  auto restart = [&] {
    EXPECT_REJECTED(cuStreamEndCapture(gpu.stream, &graph),
                    CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "spoiled");
    EXPECT_OK(begin(gpu.stream));
  };
  constexpr CUresult unsupported = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  EXPECT_REJECTED(begin(nullptr), unsupported, "default stream");
  EXPECT_OK(begin(gpu.stream));
  EXPECT_REJECTED(cuMemAlloc(&buffer, 4), unsupported, "capturing");
  restart();
  EXPECT_REJECTED(cuStreamQuery(gpu.stream), unsupported, "capturing");
  restart();
  EXPECT_REJECTED(cuStreamWaitEvent(gpu.stream, event, 0),
                  CUDA_ERROR_STREAM_CAPTURE_ISOLATION, "outside the capture");
  restart();
  EXPECT_OK(cuEventRecord(event, gpu.stream));
  EXPECT_OK(cuStreamWaitEvent(side, event, 0));
  EXPECT_OK(cuMemsetD8Async(buffer, 0, 4, side));
  EXPECT_REJECTED(cuStreamEndCapture(side, &graph),
                  CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, "another stream");
  EXPECT_REJECTED(cuStreamEndCapture(gpu.stream, &graph),
                  CUDA_ERROR_STREAM_CAPTURE_UNJOINED, "not joined");
  EXPECT_REJECTED(cuEventQuery(event), CUDA_ERROR_CAPTURED_EVENT, "capture");
}

ISOLATED_TEST(Settings, Count) {
  setenv("FAKE_GPU_COUNT", "0", true);
  EXPECT_EQ(cuInit(0), CUDA_ERROR_NO_DEVICE);
}

ISOLATED_TEST(Settings, Memory) {
  setenv("FAKE_GPU_MEMORY", "100", true);
  Gpu().allocate(100);
  CUdeviceptr first = Gpu().allocate(60), second;
  EXPECT_REJECTED(cuMemAlloc(&second, 41), CUDA_ERROR_OUT_OF_MEMORY, "no room");
  EXPECT_OK(cuMemFree(first));
  EXPECT_OK(cuMemAlloc(&second, 41));
}

ISOLATED_TEST(Settings, Fail) {
  setenv("FAKE_GPU_FAIL", "cuMemAlloc:2:1", true);
  Gpu().allocate(4);
  CUdeviceptr buffer = Gpu().allocate(4);
  EXPECT_REJECTED(cuMemAlloc(&buffer, 4), CUDA_ERROR_UNKNOWN, "FAKE_GPU_FAIL");
  EXPECT_OK(cuMemAlloc(&buffer, 4));
}

ISOLATED_TEST(Settings, Stall) {
  setenv("FAKE_GPU_STALL", "cuMemsetD8Async:2", true);
  Gpu gpu;
  CUdeviceptr buffer = gpu.allocate(4);
  CUstream side = gpu.addStream();
  EXPECT_OK(cuMemsetD8Async(buffer, 0, 4, gpu.stream));
  EXPECT_OK(gpu.finish());
  EXPECT_OK(cuMemsetD8Async(buffer, 0, 4, gpu.stream));
  gpu.order(gpu.stream, side);
  for (int i = 0; i < 20; ++i)
    EXPECT_EQ(cuStreamQuery(side), CUDA_ERROR_NOT_READY);
}

ISOLATED_TEST(Settings, Log) {
  std::string path =
      testing::TempDir() + "fake-gpu-" + std::to_string(getpid());
  setenv("FAKE_GPU_LOG", path.c_str(), true);
  Gpu(3).allocate(4);
  std::string log;
  std::getline(std::ifstream(path), log, '\0');
  std::remove(path.c_str());
  EXPECT_TRUE(log.starts_with("cuInit -1\n")) << log;
  EXPECT_TRUE(log.ends_with("\ncuMemAlloc 3\n")) << log;
}
