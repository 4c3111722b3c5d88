//===- HostProducts.cpp - Matrix products on the CPU ----------------------===//

#include "Backend.h"
#include "Elements.h"

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <dlfcn.h>
#include <semaphore>
#include <string>

using namespace spmd_runtime;

namespace {
/// OpenBLAS reads its settings as it loads, so it is loaded here, after them.
class Blas {
public:
  static Blas &get() {
    static Blas blas;
    return blas;
  }

  template <typename T>
  using Gemm = void (*)(int order, int lhsForm, int rhsForm, int m, int n,
                        int k, T alpha, const T *lhs, int lhsPitch,
                        const T *rhs, int rhsPitch, T beta, T *result,
                        int resultPitch);
  Gemm<float> sgemm;
  Gemm<double> dgemm;
  /// OpenBLAS has a fixed number of work buffers, and ranks may be many.
  std::counting_semaphore<> callers{32};

private:
  Blas();
};

template <typename T>
struct Matrix {
  T *data;
  int64_t rowStride, columnStride;

  T &operator()(int64_t row, int64_t column) const {
    return data[row * rowStride + column * columnStride];
  }
  Matrix transposed() const { return {data, columnStride, rowStride}; }
  Matrix from(int64_t row, int64_t column) const {
    return {&(*this)(row, column), rowStride, columnStride};
  }
  /// The pitch with which BLAS can read it by rows, or 0.
  int64_t getPitch(int64_t rows, int64_t columns) const {
    if (columns > 1 && columnStride != 1)
      return 0;
    return rows == 1 ? columns : rowStride >= columns ? rowStride : 0;
  }
};
} // namespace

Blas::Blas() {
  // Each rank is a thread already.
  setenv("OPENBLAS_NUM_THREADS", "1", /*overwrite=*/0);
#ifdef __x86_64__
  // A release falls back to slow kernels on a processor newer than itself.
  if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq"))
    setenv("OPENBLAS_CORETYPE", "SkylakeX", /*overwrite=*/0);
  else if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    setenv("OPENBLAS_CORETYPE", "Haswell", /*overwrite=*/0);
#endif
  void *library = dlopen("libopenblas.so.0", RTLD_NOW | RTLD_LOCAL);
  if (!library)
    throw Failure(std::string("cannot load OpenBLAS (") + dlerror() +
                  "); install libopenblas0-pthread");
  sgemm = reinterpret_cast<Gemm<float>>(dlsym(library, "cblas_sgemm"));
  dgemm = reinterpret_cast<Gemm<double>>(dlsym(library, "cblas_dgemm"));
  auto getThreading =
      reinterpret_cast<int (*)()>(dlsym(library, "openblas_get_parallel"));
  if (!sgemm || !dgemm || !getThreading || getThreading() == 0)
    throw Failure(
        "this OpenBLAS is the serial build, which gives wrong results "
        "when several threads call it; install libopenblas0-pthread");
}

void spmd_runtime::prepareHostProducts() { Blas::get(); }

template <typename In, typename Out>
static void multiplyByLoops(int64_t m, int64_t n, int64_t k, Matrix<const In> a,
                            Matrix<const In> b, Matrix<Out> c,
                            bool accumulates) {
  for (int64_t i = 0; i < m; ++i) {
    for (int64_t j = 0; j < n && !accumulates; ++j)
      c(i, j) = 0;
    for (int64_t l = 0; l < k; ++l)
      for (int64_t j = 0; j < n; ++j)
        c(i, j) += Out(a(i, l)) * Out(b(l, j));
  }
}

template <typename T>
static void multiplyByBlas(int64_t m, int64_t n, int64_t k, Matrix<const T> a,
                           Matrix<const T> b, Matrix<T> c, bool accumulates) {
  if (!c.getPitch(m, n))
    return multiplyByBlas(n, m, k, b.transposed(), a.transposed(),
                          c.transposed(), accumulates);
  constexpr int kRowMajor = 101, kPlain = 111, kTransposed = 112;
  auto describe = [&](Matrix<const T> matrix, int64_t rows, int64_t columns) {
    int64_t pitch = matrix.getPitch(rows, columns);
    return pitch ? std::pair(kPlain, pitch)
                 : std::pair(kTransposed,
                             matrix.transposed().getPitch(columns, rows));
  };
  auto [lhsForm, lhsPitch] = describe(a, m, k);
  auto [rhsForm, rhsPitch] = describe(b, k, n);
  if (std::max({m, n, k, lhsPitch, rhsPitch, c.getPitch(m, n)}) > INT_MAX)
    return multiplyByLoops(m, n, k, a, b, c, accumulates);
  Blas::Gemm<T> gemm;
  if constexpr (std::is_same_v<T, float>)
    gemm = Blas::get().sgemm;
  else
    gemm = Blas::get().dgemm;
  gemm(kRowMajor, lhsForm, rhsForm, m, n, k, 1, a.data, lhsPitch, b.data,
       rhsPitch, accumulates, c.data, c.getPitch(m, n));
}

/// Widens tiles for BLAS, which has no narrow floats, and rounds each sum once.
template <typename Wide, typename In, typename Out>
static void multiplyWidened(int64_t m, int64_t n, int64_t k, Matrix<const In> a,
                            Matrix<const In> b, Matrix<Out> c,
                            bool accumulates) {
  constexpr int64_t kTile = 256;
  thread_local std::vector<Wide> scratch(3 * kTile * kTile);
  Wide *lhs = scratch.data(), *rhs = lhs + kTile * kTile,
       *sums = rhs + kTile * kTile;
  auto widen = [](auto source, int64_t rows, int64_t columns, Wide *tile) {
    for (int64_t i = 0; i < rows; ++i)
      for (int64_t j = 0; j < columns; ++j)
        if constexpr (sizeof(*source.data) == 2)
          tile[i * kTile + j] = float(source(i, j));
        else
          tile[i * kTile + j] = source(i, j);
  };
  for (int64_t i = 0; i < m; i += kTile) {
    for (int64_t j = 0; j < n; j += kTile) {
      int64_t rows = std::min(kTile, m - i), columns = std::min(kTile, n - j);
      if (accumulates)
        widen(c.from(i, j), rows, columns, sums);
      for (int64_t l = 0; l < k; l += kTile) {
        int64_t depth = std::min(kTile, k - l);
        widen(a.from(i, l), rows, depth, lhs);
        widen(b.from(l, j), depth, columns, rhs);
        multiplyByBlas<Wide>(rows, columns, depth, {lhs, kTile, 1},
                             {rhs, kTile, 1}, {sums, kTile, 1},
                             accumulates || l > 0);
      }
      for (int64_t row = 0; row < rows; ++row)
        for (int64_t column = 0; column < columns; ++column)
          c(i + row, j + column) = Out(sums[row * kTile + column]);
    }
  }
}

template <typename In, typename Out, typename Wide>
static void multiplyBatch(const Product &product, size_t dim, const In *lhs,
                          const In *rhs, Out *result) {
  if (dim < product.batch.size()) {
    const Loop &loop = product.batch[dim];
    for (int64_t i = 0; i < loop.size; ++i)
      multiplyBatch<In, Out, Wide>(product, dim + 1, lhs + i * loop.lhs,
                                   rhs + i * loop.rhs,
                                   result + i * loop.result);
    return;
  }
  const Loop &m = product.m, &n = product.n, &k = product.k;
  Matrix<const In> a{lhs, m.lhs, k.lhs}, b{rhs, k.rhs, n.rhs};
  Matrix<Out> c{result, m.result, n.result};
  if constexpr (std::is_integral_v<Out>)
    multiplyByLoops(m.size, n.size, k.size, a, b, c, product.accumulates);
  else if constexpr (std::is_same_v<In, Wide>)
    multiplyByBlas(m.size, n.size, k.size, a, b, c, product.accumulates);
  else
    multiplyWidened<Wide>(m.size, n.size, k.size, a, b, c, product.accumulates);
}

void spmd_runtime::multiplyOnHost(const Product &product, const void *lhs,
                                  const void *rhs, void *result) {
  Blas::get().callers.acquire();
  std::unique_ptr<Blas, void (*)(Blas *)> turn(
      &Blas::get(), [](Blas *blas) { blas->callers.release(); });
  withType(product.inputType, [&]<typename In>(In, auto) {
    withType(product.resultType, [&]<typename Out, typename Wide>(Out, Wide) {
      if constexpr (std::is_integral_v<In> == std::is_integral_v<Out> &&
                    sizeof(In) <= sizeof(Out))
        multiplyBatch<In, Out, Wide>(product, 0, static_cast<const In *>(lhs),
                                     static_cast<const In *>(rhs),
                                     static_cast<Out *>(result));
      else
        throw Failure("a product's result is narrower than its inputs");
    });
  });
}
