//===- Kernels.cu - Kernels that clang compiles to PTX --------------------===//

#include "Formulas.h"

using namespace fakegpu;

#define KERNEL extern "C" [[clang::nvptx_kernel]] void

static unsigned getThread() { return __nvvm_read_ptx_sreg_tid_x(); }
static unsigned getBlock() { return __nvvm_read_ptx_sreg_ctaid_x(); }

// These pair each value, by block, with each other, by thread.
#define PAIRS(NAME, T, RESULT, FORMULA)                                        \
  KERNEL NAME(const T *values, RESULT *results) {                              \
    T a = values[getBlock()];                                                  \
    [[maybe_unused]] T b = values[getThread()];                                \
    results[getBlock() * __nvvm_read_ptx_sreg_ntid_x() + getThread()] =        \
        FORMULA;                                                               \
  }
#define INTEGERS(NAME, T)                                                      \
  PAIRS(NAME, signed T, Results<signed T>,                                     \
        (mixIntegers<signed T, unsigned T>(a, b)))
INTEGERS(mixI8, char)
INTEGERS(mixI16, short)
INTEGERS(mixI32, int)
INTEGERS(mixI64, long)
PAIRS(mixF32, float, Results<float>, mixFloats(a, b))
PAIRS(mixF64, double, Results<double>, mixFloats(a, b))

#define UNARY(NAME)                                                            \
  extern "C" float __nv_##NAME##f(float);                                      \
  extern "C" double __nv_##NAME(double);                                       \
  PAIRS(NAME##F32, float, float, __nv_##NAME##f(a))                            \
  PAIRS(NAME##F64, double, double, __nv_##NAME(a))
#define BINARY(NAME)                                                           \
  extern "C" float __nv_##NAME##f(float, float);                               \
  extern "C" double __nv_##NAME(double, double);                               \
  PAIRS(NAME##F32, float, float, __nv_##NAME##f(a, b))                         \
  PAIRS(NAME##F64, double, double, __nv_##NAME(a, b))
FAKE_GPU_UNARY_MATH(UNARY)
FAKE_GPU_BINARY_MATH(BINARY)

/// Gives a + b, b - a, a * b, b * b, a / b, 1, and a twice or b twice.
template <typename T>
static auto mixPairs(T a, T b) {
  using Pair [[clang::ext_vector_type(2)]] = T;
  using Eight [[clang::ext_vector_type(8)]] = T;
  Pair x{a, b}, sum = x + Pair{b, -a}, product = x * b;
  Pair least = x < x.yx ? x : x.yx;
  return Eight{sum.x, sum.y, product.x, product.y, a / b, 1, least.x, least.y};
}
PAIRS(mixF16, _Float16, decltype(mixPairs(_Float16(), _Float16())),
      mixPairs(a, b))
PAIRS(mixBF16, __bf16, decltype(mixPairs(__bf16(), __bf16())), mixPairs(a, b))

KERNEL serveAll(Request request, long *results) {
  results[getThread()] = serve(request, getThread());
}

using SharedInt = int [[clang::address_space(3)]];
[[clang::loader_uninitialized]] static SharedInt partial[128];

/// Keeps its barriers out of the kernel's own body.
[[gnu::noinline]] static int sumOverBlock(int value) {
  partial[getThread()] = value;
  for (unsigned step = 64; step > 0; step /= 2) {
    __syncthreads();
    if (getThread() < step)
      partial[getThread()] += partial[getThread() + step];
  }
  __syncthreads();
  return partial[0];
}

/// Takes blocks of 128 threads.
KERNEL cooperate(int *results, unsigned long *total) {
  int index = getBlock() * 128 + getThread(), warpSum = index;
  for (int step = 16; step > 0; step /= 2)
    warpSum += __nvvm_shfl_sync_bfly_i32(~0u, warpSum, step, 31);
  results[3 * index] = warpSum;
  results[3 * index + 1] = __nvvm_vote_ballot_sync(~0u, index % 3 == 0);
  results[3 * index + 2] = sumOverBlock(index);
  __atomic_fetch_add(total, 1ul << 32 | 1, __ATOMIC_RELAXED);
}
