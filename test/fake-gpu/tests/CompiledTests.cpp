//===- CompiledTests.cpp - Clang's PTX against the host -------------------===//

#include "tests/Formulas.h"
#include "tests/Harness.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/STLExtras.h"

#include <cmath>
#include <fstream>

using namespace fakegpu;
using llvm::APFloat;
using llvm::append_range;

static CUfunction loadKernel(const Gpu &gpu, const std::string &name) {
  std::string ptx;
  std::getline(std::ifstream(FAKE_GPU_TEST_PTX), ptx, '\0');
  return gpu.load(ptx, name.c_str());
}

/// Runs a kernel on every pair of values, and has `check` look at each result.
template <typename Result, typename T, typename Check>
static void checkPairs(const std::string &name, const std::vector<T> &values,
                       Check check) {
  Gpu gpu(0);
  size_t count = values.size();
  CUdeviceptr output = gpu.allocate(count * count * sizeof(Result));
  EXPECT_OK(gpu.launch(gpu.stream, loadKernel(gpu, name), count, count,
                       gpu.upload(values), output));
  std::vector<Result> results = gpu.download<Result>(output, count * count);
  for (size_t i = 0; i < results.size() && !testing::Test::HasFailure(); ++i) {
    T a = values[i / count], b = values[i % count];
    SCOPED_TRACE(testing::Message() << name << " of " << +a << ", " << +b);
    check(a, b, results[i]);
  }
}

template <typename T>
static bool isSame(T a, T b) {
  return a == b ? std::signbit(a) == std::signbit(b)
                : std::isnan(a) && std::isnan(b);
}

template <typename T>
static void checkMix(const char *name, const std::vector<T> &values,
                     Results<T> (*mix)(T, T)) {
  checkPairs<Results<T>>(name, values, [&](T a, T b, Results<T> actual) {
    Results<T> expected = mix(a, b);
    for (int i = 0; i < kNumResults; ++i)
      EXPECT_PRED2(isSame<T>, actual.values[i], expected.values[i]) << i;
  });
}

template <typename T>
static void checkIntegers(const char *name) {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values = {0, 1, -1, 7, -8, Limits::min(), Limits::max()};
  for (uint64_t i = 1; i < 12; ++i)
    values.push_back(int64_t(i * 0x9e3779b97f4a7c15) >> 5 * i);
  checkMix(name, values, mixIntegers<T, std::make_unsigned_t<T>>);
}

ISOLATED_TEST(Compiled, Integers) {
  checkIntegers<int8_t>("mixI8");
  checkIntegers<int16_t>("mixI16");
  checkIntegers<int32_t>("mixI32");
  checkIntegers<int64_t>("mixI64");
}

/// The large ones take the slow paths of the trigonometric functions.
template <typename T>
static std::vector<T> getFloats() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values = {0, -0.0, INFINITY, -INFINITY, NAN};
  append_range(values, std::array{1.0, -1.0, 0.5, 2.5, 0.1, -0.7, -3.3, 20.25});
  append_range(values, std::array{1e-20, 123456.7, -3e12, 1e30});
  append_range(values, std::array{Limits::denorm_min(), Limits::max() / 2});
  return values;
}

ISOLATED_TEST(Compiled, Floats) {
  checkMix("mixF32", getFloats<float>(), mixFloats<float>);
  checkMix("mixF64", getFloats<double>(), mixFloats<double>);
}

template <typename T>
static void checkMath(const std::string &name, T (*host)(T, T)) {
  using Limits = std::numeric_limits<T>;
  checkPairs<T>(name, getFloats<T>(), [&](T a, T b, T actual) {
    T expected = host(a, b);
    T bound =
        8 * (Limits::epsilon() * std::abs(expected) + Limits::denorm_min());
    if (std::isfinite(expected))
      EXPECT_NEAR(actual, expected, bound);
    else
      EXPECT_PRED2(isSame<T>, actual, expected);
  });
}

ISOLATED_TEST(Compiled, Libdevice) {
#define CHECK(NAME, ...)                                                       \
  checkMath<float>(#NAME "F32", [](float a, float b) { return __VA_ARGS__; }); \
  checkMath<double>(#NAME "F64",                                               \
                    [](double a, double b) { return __VA_ARGS__; });
#define UNARY(NAME) CHECK(NAME, std::NAME(a))
#define BINARY(NAME) CHECK(NAME, std::NAME(a, b))
  FAKE_GPU_UNARY_MATH(UNARY)
  FAKE_GPU_BINARY_MATH(BINARY)
}

static void checkNarrowFloats(const char *name,
                              const llvm::fltSemantics &format) {
  std::vector<uint16_t> values = {0,      0x8000, 1,      0x03ff,
                                  0x7bff, 0x7c00, 0x7f7f, 0xff80};
  for (unsigned i = 1; i < 40; ++i)
    values.push_back(i * 0x9e37);
  auto decode = [&](uint16_t bits) {
    return APFloat(format, llvm::APInt(16, bits));
  };
  using Eight = std::array<uint16_t, 8>;
  checkPairs<Eight>(name, values, [&](uint16_t x, uint16_t y, Eight actual) {
    APFloat a = decode(x), b = decode(y);
    APFloat expected[] = {a + b,         b - a,        a * b,
                          b * b,         a / b,        APFloat::getOne(format),
                          a < b ? a : b, b < a ? b : a};
    for (int i = 0; i < 8; ++i)
      EXPECT_PRED2(isSame<double>, decode(actual[i]).convertToDouble(),
                   expected[i].convertToDouble())
          << i;
  });
}

ISOLATED_TEST(Compiled, NarrowFloats) {
  checkNarrowFloats("mixF16", APFloat::IEEEhalf());
  checkNarrowFloats("mixBF16", APFloat::BFloat());
}

ISOLATED_TEST(Compiled, StructsCallsAndTables) {
  Gpu gpu;
  Request request{3, {11, -222, 3333, 1l << 40}, 9};
  CUdeviceptr output = gpu.allocate(50 * sizeof(long));
  EXPECT_OK(gpu.launch(gpu.stream, loadKernel(gpu, "serveAll"), 1, 50, request,
                       output));
  std::vector<long> results = gpu.download<long>(output, 50);
  for (int i = 0; i < 50; ++i)
    EXPECT_EQ(results[i], serve(request, i)) << i;
}

ISOLATED_TEST(Compiled, ThreadsCooperate) {
  Gpu gpu;
  CUdeviceptr output = gpu.allocate(3 * 256 * sizeof(int));
  CUdeviceptr total = gpu.upload(std::vector<uint64_t>{0});
  EXPECT_OK(gpu.launch(gpu.stream, loadKernel(gpu, "cooperate"), 2, 128, output,
                       total));
  std::vector<int> expected;
  for (int i = 0; i < 256; ++i) {
    int warpSum = 0, votes = 0, blockSum = 0;
    for (int j = 0; j < 256; ++j) {
      warpSum += j / 32 == i / 32 ? j : 0;
      votes |= (j / 32 == i / 32 && j % 3 == 0) << j % 32;
      blockSum += j / 128 == i / 128 ? j : 0;
    }
    expected.insert(expected.end(), {warpSum, votes, blockSum});
  }
  EXPECT_EQ(gpu.download<int>(output, 3 * 256), expected);
  EXPECT_EQ(gpu.download<uint64_t>(total, 1)[0], 256 * (1ul << 32 | 1));
}
