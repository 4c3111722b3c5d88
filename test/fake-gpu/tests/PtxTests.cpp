//===- PtxTests.cpp - Single instructions, and faults in kernels ----------===//

#include "tests/Harness.h"

#include "llvm/Support/Program.h"

using namespace fakegpu;

ISOLATED_TEST(Ptx, InstructionsAtTheirEdges) {
  // Each leaves its answer in %r1, in thread 1 of 2.
  constexpr std::pair<const char *, uint32_t> cases[] = {
      {"shl.b32 %r1, %r0, 32;", 0},
      {"shr.s32 %r1, -8, 40;", ~0u},
      {"div.s32 %r1, 0x80000000, -1;", 0x80000000},
      {"div.u32 %r1, 1, 0;", ~0u},
      {"bfe.s32 %r1, 0xa50, 4, 8;", 0xffffffa5},
      {"bfe.u32 %r1, 0xf0000000, 30, 8;", 3},
      {"bfi.b32 %r1, 0xabc, 0x11111111, 8, 8;", 0x1111bc11},
      {"prmt.b32 %r1, 0x33221180, 0x77665544, 0x7841;", 0x77ff4411},
      {"shf.l.wrap.b32 %r1, 0xa0000000, 1, 36;", 0x1a},
      {"shf.r.clamp.b32 %r1, 1, 2, 36;", 2},
      {"brev.b32 %r1, 6;", 0x60000000},
      {"bfind.s32 %r1, -5;", 2},
      {"bfind.shiftamt.u32 %r1, 0;", ~0u},
      {"mul.hi.s32 %r1, -2, 3;", ~0u},
      {"sub.cc.u32 %r2, 0, 1; subc.cc.u32 %r2, 0, 0; subc.u32 %r1, 7, 2;", 4},
      {"mad.lo.cc.u32 %r2, -1, 1, 1; madc.hi.u32 %r1, -1, 4, 0;", 4},
      {"cvt.s32.s8 %r1, 0x180;", 0xffffff80},
      {"add.rp.f32 %r1, 0f3F800000, 0f00000001;", 0x3f800001},
      {"cvt.rz.f32.u32 %r1, -1;", 0x4f7fffff},
      {"mul.ftz.f32 %r1, 0f80000001, 0f7F000000;", 0x80000000},
      {"cvt.sat.f32.f32 %r1, 0f7FC00000;", 0},
      {"cvt.rzi.s32.f32 %r1, 0f7F800000;", 0x7fffffff},
      {"cvt.rzi.s32.f32 %r1, 0f7FC00000;", 0},
      {"cvt.rzi.s32.f64 %r1, 0d7FF8000000000000;", 0x80000000},
      {"cvt.rn.bf16x2.f32 %r1, 0f3F818000, 0f3F808000;", 0x3f823f80},
      {"min.f32 %r1, 0f00000000, 0f80000000;", 0x80000000},
      {"max.f16x2 %r1, 0x3c007e00, 0x7e004000;", 0x3c004000},
      {"max.NaN.f16x2 %r1, 0x3c007e00, 0x40004000;", 0x40007fff},
      {"setp.eq.u32 %p0, %r0, 0; vote.sync.ballot.b32 %r1, !%p0, -1;", 2},
      {"add.u32 %r2, %r0, 5; shfl.sync.up.b32 %r1|%p0, %r2, 1, 0, -1;", 5},
      {".shared .b32 s; ld.shared.b32 %r1, [s];", ~0u},
  };
  Gpu gpu;
  CUdeviceptr output = gpu.allocate(4);
  for (auto [code, expected] : cases) {
    EXPECT_OK(
        gpu.run(std::string(code) + "st.global.b32 [%rd0], %r1;", 2, output));
    EXPECT_EQ(gpu.download<uint32_t>(output, 1)[0], expected) << code;
  }
}

ISOLATED_TEST(Ptx, BadModulesAreRefused) {
  Gpu gpu;
  char log[100] = "";
  auto load = [&](const std::string &ptx) {
    CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
                              CU_JIT_ERROR_LOG_BUFFER};
    void *values[] = {reinterpret_cast<void *>(sizeof(log)), log};
    CUmodule module;
    return cuModuleLoadDataEx(&module, ptx.c_str(), 2, options, values);
  };
  constexpr CUresult invalid = CUDA_ERROR_INVALID_PTX;
  EXPECT_REJECTED(load(makePtx("frob.b32 %r1;")), invalid, "frob");
  EXPECT_STREQ(log, "line 9: unknown instruction 'frob.b32'");
  EXPECT_REJECTED(load(makePtx("call.uni __nv_expf, ();")), invalid,
                  "unresolved function '__nv_expf'");
  EXPECT_REJECTED(load(".version 7.8 .entry k(.param .b8 p[5000]) {}"), invalid,
                  "the limit is 4352");
  EXPECT_REJECTED(load(".version 9.1"), CUDA_ERROR_UNSUPPORTED_PTX_VERSION,
                  "9.0");
  std::string whole = makePtx("ld.global.v2.b32 {%r1, %r2}, [%rd0+8];");
  EXPECT_OK(load(whole));
  for (size_t size = whole.find("test"); size < whole.size(); ++size)
    EXPECT_REJECTED(load(whole.substr(0, size)), invalid, ": line ");

  EXPECT_REJECTED(gpu.run("add.sat.s32 %r1, %r0, 1;", 1), invalid,
                  "'add.sat.s32': unknown modifier '.sat'");
  EXPECT_REJECTED(gpu.run("mov.b32 %r1, %r9;", 1), invalid,
                  "unknown name '%r9'");
  EXPECT_REJECTED(gpu.run(".shared .b8 s[49153]; mov.b64 %rd2, s;", 1), invalid,
                  "48 KiB");
}

static void checkAssembly() {
  Gpu gpu;
  auto load = [](const std::string &ptx) {
    CUmodule module;
    return cuModuleLoadDataEx(&module, ptx.c_str(), 0, nullptr, nullptr);
  };
  // The stand-in alone does not mind a register of the wrong width.
  EXPECT_OK(load(makePtx("add.s64 %r1, %r0, 1;")));
  setenv("FAKE_GPU_ASSEMBLE", "1", true);
  constexpr CUresult invalid = CUDA_ERROR_INVALID_PTX;
  EXPECT_OK(load(makePtx("add.s32 %r1, %r0, 2;")));
  EXPECT_REJECTED(load(makePtx("add.s64 %r1, %r0, 2;")), invalid, "mismatch");
  EXPECT_REJECTED(load(makePtx("") + ".extern .func f();"), invalid,
                  "external function 'f'");
  setenv("PATH", "/nonexistent", true);
  EXPECT_REJECTED(load(makePtx("")), invalid, "needs ptxas in PATH");
}

TEST(Ptx, AssemblesOnRequest) {
  if (!llvm::sys::findProgramByName("ptxas"))
    GTEST_SKIP() << "ptxas is not in PATH";
  EXPECT_EXIT(runAndExit(checkAssembly), testing::ExitedWithCode(0), "");
}

ISOLATED_TEST(Ptx, LaunchesAreChecked) {
  Gpu gpu;
  CUfunction kernel = gpu.load(".version 7.8 .entry k() .maxntid 64 {}", "k");
  auto launch = [&](unsigned x, unsigned y, unsigned block) {
    return cuLaunchKernel(kernel, x, y, 1, block, 1, 1, 0, nullptr, nullptr,
                          nullptr);
  };
  constexpr CUresult invalid = CUDA_ERROR_INVALID_VALUE;
  EXPECT_OK(launch(1, 65535, 1));
  EXPECT_OK(launch(1, 1, 64));
  EXPECT_REJECTED(launch(1, 65536, 1), invalid, "grid dimension y is 65536");
  EXPECT_REJECTED(launch(1u << 31, 1, 1), invalid, "grid dimension x");
  EXPECT_REJECTED(launch(0, 1, 1), invalid, "grid dimension x is 0");
  EXPECT_REJECTED(launch(1, 1, 1025), invalid, "block dimension x is 1025");
  EXPECT_REJECTED(launch(1, 1, 65), invalid, "k allows 64");
  Gpu other;
  EXPECT_REJECTED(launch(1, 1, 1), CUDA_ERROR_INVALID_HANDLE,
                  "loaded on GPU 0");
}

/// Runs `body` on a new GPU, with `%rd0` pointing to 24 bytes there.
static CUresult run(const std::string &body, unsigned block = 1,
                    uint64_t second = 0) {
  Gpu gpu;
  return gpu.run(body, block, gpu.allocate(24), second);
}

ISOLATED_TEST(Ptx, AccessesAreChecked) {
  constexpr CUresult illegal = CUDA_ERROR_ILLEGAL_ADDRESS;
  int host = 0;
  EXPECT_OK(run("ld.global.nc.v2.b32 {%r1, %r2}, [%rd0+16];"));
  EXPECT_REJECTED(run("ld.global.nc.v2.b32 {%r1, %r2}, [%rd0+4];"),
                  CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned for 8 bytes");
  EXPECT_REJECTED(run("ld.global.v2.b64 {%rd2, %rd3}, [%rd0+16];"), illegal,
                  "starts at byte 16 of 24");
  EXPECT_REJECTED(run("st.b8 [%rd0+-1], 0;"), illegal, "out of bounds");
  EXPECT_REJECTED(run("mad.wide.u32 %rd0, %r0, 4, %rd0; st.b32 [%rd0], 0;", 7),
                  illegal, "in thread 6");
  EXPECT_REJECTED(run("st.b32 [%rd1], 1;", 1, uint64_t(&host)), illegal,
                  "not device memory");
  EXPECT_REJECTED(run("st.b32 [%rd1], 1;", 1, Gpu(0).allocate(4)), illegal,
                  "memory of GPU 0");
  EXPECT_OK(run(".local .b32 a[2]; st.local.b32 [a+4], 1;"));
  EXPECT_REJECTED(run(".local .b32 a[2]; st.local.b32 [a+8], 1;"), illegal,
                  "byte 8 of a is out of bounds");
  EXPECT_REJECTED(run(".shared .b32 s; st.global.b32 [s], 1;"), illegal,
                  "another space");
  EXPECT_REJECTED(run("trap;"), CUDA_ERROR_LAUNCH_FAILED, "trapped");
}

ISOLATED_TEST(Ptx, ThreadsMustMeet) {
  constexpr CUresult failed = CUDA_ERROR_LAUNCH_FAILED;
  std::string start = ".shared .b32 s; setp.eq.u32 %p0, %r0, 0;";
  std::string write = "@%p0 st.shared.b32 [s], 1;";
  std::string read = "ld.shared.b32 %r1, [s];", barrier = "bar.sync 0;";
  EXPECT_OK(run(start + write + barrier + read + barrier + write, 64));
  EXPECT_REJECTED(run(start + write + read, 64), failed,
                  "another thread writes");
  EXPECT_REJECTED(run(start + read + write, 64), failed, "no barrier between");
  EXPECT_REJECTED(run(start + read + "@!%p0 st.shared.b32 [s], 1;", 2), failed,
                  "another thread reads");
  EXPECT_OK(run(start + "@%p0 ret;" + barrier, 64));
  EXPECT_REJECTED(run(start + "@%p0 bar.sync 0;" + barrier, 64), failed,
                  "thread 1 never reaches this barrier");
  EXPECT_REJECTED(
      run(start + "@%p0 vote.sync.ballot.b32 %r1, %p0, -1;" + barrier, 64),
      failed, "the mask does not match");
}
