//===- HostProducts.cpp - Matrix products on the CPU ----------------------===//

#include "HostProducts.h"
#include "../Arithmetic.h"
#include "../Gemm.h"
#include "../Health.h"
#include "../Libraries.h"

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <memory>
#include <semaphore>
#include <string>

using namespace spmd_runtime;

namespace {
class Blas {
public:
  static Blas &get() {
    static Blas blas;
    return blas;
  }

  template <typename T>
  using Routine = void(int order, int lhsForm, int rhsForm, int m, int n, int k,
                       T alpha, const T *lhs, int lhsPitch, const T *rhs,
                       int rhsPitch, T beta, T *result, int resultPitch);
  Routine<float> *sgemm;
  Routine<double> *dgemm;
  /// OpenBLAS has a fixed number of work buffers, and ranks may be many.
  std::counting_semaphore<> callers{32};

  int (*getNumThreads)();
  void (*setNumThreads)(int);
  /// Guards the two below, which are `SerialBlas`'s.
  std::mutex mutex;
  int numSerial = 0, hostThreads = 1;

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
  Matrix from(int64_t row, int64_t column) const {
    return {&(*this)(row, column), rowStride, columnStride};
  }
};
} // namespace

static constexpr const char *kOpenBlasPackage = "libopenblas0-pthread";

/// OpenBLAS's name for the best kernels that this processor can run, if any.
static const char *findCoreType() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq"))
    return "SkylakeX";
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    return "Haswell";
#endif
  return nullptr;
}

/// A release falls back to slow kernels on a processor newer than itself. No
/// call chooses others, so the variable that does is set just while it loads.
static Library loadOpenBlas() {
  constexpr const char *kVariable = "OPENBLAS_CORETYPE";
  std::unique_ptr<const char, int (*)(const char *)> unset(nullptr, unsetenv);
  if (findCoreType() && !std::getenv(kVariable)) {
    setenv(kVariable, findCoreType(), /*overwrite=*/0);
    unset.reset(kVariable);
  }
  // A self-contained installation has its own.
  std::filesystem::path own = getRuntimeFolder() / "libopenblas.so.0";
  return Library::fromPackage(exists(own) ? own : own.filename(), "OpenBLAS",
                              kOpenBlasPackage);
}

Blas::Blas() {
  Library library = loadOpenBlas();
  getNumThreads = library.get<int()>("openblas_get_num_threads");
  setNumThreads = library.get<void(int)>("openblas_set_num_threads");
  sgemm = library.get<Routine<float>>("cblas_sgemm");
  dgemm = library.get<Routine<double>>("cblas_dgemm");
  if (library.get<int()>("openblas_get_parallel")() == 0)
    throw MissingPackages(
        "this OpenBLAS is the serial build, which gives wrong results "
        "when several threads call it",
        kOpenBlasPackage);
}

void spmd_runtime::prepareHostProducts() { Blas::get(); }

SerialBlas::SerialBlas() {
  Blas &blas = Blas::get();
  std::lock_guard lock(blas.mutex);
  if (blas.numSerial++ == 0)
    blas.hostThreads = blas.getNumThreads();
  // The OpenMP build keeps this for each thread.
  blas.setNumThreads(1);
}

SerialBlas::~SerialBlas() {
  Blas &blas = Blas::get();
  std::lock_guard lock(blas.mutex);
  if (--blas.numSerial == 0)
    blas.setNumThreads(blas.hostThreads);
}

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
  Gemm call({m, a.rowStride, 0, c.rowStride},
            {n, 0, b.columnStride, c.columnStride},
            {k, a.columnStride, b.rowStride});
  auto [least, most] = std::minmax(
      {m, n, k, call.first.pitch, call.second.pitch, call.resultPitch});
  if (least == 0 || most > INT_MAX)
    return multiplyByLoops(m, n, k, a, b, c, accumulates);
  Blas::Routine<T> *gemm;
  if constexpr (std::is_same_v<T, float>)
    gemm = Blas::get().sgemm;
  else
    gemm = Blas::get().dgemm;
  if (call.isSwapped)
    std::swap(a, b);
  constexpr int kRowMajor = 101, kPlain = 111, kTransposed = 112;
  gemm(kRowMajor, call.first.isTransposed ? kTransposed : kPlain,
       call.second.isTransposed ? kTransposed : kPlain, call.rows, call.columns,
       k, 1, a.data, call.first.pitch, b.data, call.second.pitch, accumulates,
       c.data, call.resultPitch);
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
