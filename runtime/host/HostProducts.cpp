//===- HostProducts.cpp - Matrix products on the CPU ----------------------===//
//
// OpenBLAS takes only whole matrices of f32 or f64, and copies both for every
// call. So it gets the large plain products, and our own kernels get those that
// are thin, have narrow types, or are convolutions. With AVX2 they have been
// measured to match it on large products too, and there they take all of f32.
//
//===----------------------------------------------------------------------===//

#include "HostProducts.h"
#include "../Arithmetic.h"
#include "../Gemm.h"
#include "../Health.h"
#include "../Libraries.h"
#include "Vectorize.h"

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

/// The call that multiplies these rows and columns, if BLAS is to.
static std::optional<Gemm> findBlasCall(const Contraction &loops, Interval rows,
                                        Interval columns) {
  constexpr int64_t kLeastSide = 128;
  using enum ElementType;
  bool hasOnlyAvx2 = runVectorized([]<int Bytes> { return Bytes == 32; });
  if (loops.inputType != loops.resultType ||
      (loops.inputType != F64 && (loops.inputType != F32 || hasOnlyAvx2)))
    return std::nullopt;
  for (const LoopNest *nest : {&loops.rows, &loops.columns, &loops.depth})
    if (nest->getLoops().size() != 1 || nest->getSize() < kLeastSide)
      return std::nullopt;
  Loop m = loops.rows.getInnermost(), n = loops.columns.getInnermost();
  m.size = rows.getSize();
  n.size = columns.getSize();
  Gemm call(m, n, loops.depth.getInnermost());
  auto [least, most] =
      std::minmax({m.size, n.size, loops.depth.getSize(), call.first.pitch,
                   call.second.pitch, call.resultPitch});
  return least > 0 && most <= INT_MAX ? std::optional(call) : std::nullopt;
}

bool spmd_runtime::prepareHostProducts(std::span<const Product> products) {
  auto isForBlas = [](const Product &product) {
    Contraction loops(product);
    return findBlasCall(loops, loops.rows.getInterval(),
                        loops.columns.getInterval())
        .has_value();
  };
  bool callsBlas = std::ranges::any_of(products, [&](const Product &product) {
    // A grouped product is run a group at a time.
    Product group = product;
    group.batch.clear();
    return isForBlas(product) || isForBlas(group);
  });
  if (callsBlas)
    Blas::get();
  return callsBlas;
}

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

template <typename T>
static void multiplyByBlas(Blas::Routine<T> *gemm, const Gemm &call,
                           const MatrixProduct &product) {
  const Contraction &loops = product.loops;
  auto getOffset = [&](Stride stride) {
    return loops.rows.getOffset(product.rows.first, stride) +
           loops.columns.getOffset(product.columns.first, stride);
  };
  const T *first = static_cast<const T *>(product.lhs) + getOffset(&Loop::lhs),
          *second = static_cast<const T *>(product.rhs) + getOffset(&Loop::rhs);
  if (call.isSwapped)
    std::swap(first, second);
  constexpr int kRowMajor = 101, kPlain = 111, kTransposed = 112;
  Blas::get().callers.acquire();
  gemm(kRowMajor, call.first.isTransposed ? kTransposed : kPlain,
       call.second.isTransposed ? kTransposed : kPlain, call.rows, call.columns,
       loops.depth.getSize(), 1, first, call.first.pitch, second,
       call.second.pitch, loops.accumulates,
       static_cast<T *>(product.result) + getOffset(&Loop::result),
       call.resultPitch);
  Blas::get().callers.release();
}

static bool hasDenseColumns(const Contraction &loops) {
  return loops.columns.getLoops().size() == 1 &&
         loops.columns.getInnermost().rhs == 1;
}

template <typename In, typename Out>
static void multiplyIntegers(const MatrixProduct &product) {
  const Contraction &loops = product.loops;
  auto getOffsets = [](const LoopNest &nest, Interval range, Stride stride) {
    Ints offsets(range.getSize());
    nest.getOffsets(range.first, stride, offsets);
    return offsets;
  };
  Ints lhsDepths =
           getOffsets(loops.depth, loops.depth.getInterval(), &Loop::lhs),
       rhsDepths =
           getOffsets(loops.depth, loops.depth.getInterval(), &Loop::rhs),
       rhsColumns = getOffsets(loops.columns, product.columns, &Loop::rhs),
       columns = getOffsets(loops.columns, product.columns, &Loop::result);
  bool isDense = hasDenseColumns(loops);
  std::vector<Out> sums(columns.size());
  for (int64_t i = product.rows.first; i < product.rows.end; ++i) {
    const In *lhs = static_cast<const In *>(product.lhs) +
                    loops.rows.getOffset(i, &Loop::lhs);
    Out *result = static_cast<Out *>(product.result) +
                  loops.rows.getOffset(i, &Loop::result);
    std::ranges::fill(sums, 0);
    for (size_t k = 0; k < lhsDepths.size(); ++k) {
      const In *rhs = static_cast<const In *>(product.rhs) + rhsDepths[k];
      Out factor = lhs[lhsDepths[k]], *row = sums.data();
      if (isDense)
        mapVectorized(sums.size(),
                      [=, terms = rhs + product.columns.first](int64_t j) {
                        row[j] += factor * Out(terms[j]);
                      });
      else
        for (size_t j = 0; j < sums.size(); ++j)
          row[j] += factor * Out(rhs[rhsColumns[j]]);
    }
    for (size_t j = 0; j < sums.size(); ++j)
      result[columns[j]] =
          sums[j] + (loops.accumulates ? result[columns[j]] : 0);
  }
}

static void multiplyMatrices(const MatrixProduct &product) {
  constexpr int64_t kLeastRowsToPack = 8;
  const Contraction &loops = product.loops;
  if (product.rows.getSize() == 0 || product.columns.getSize() == 0)
    return;
  if (std::optional<Gemm> call =
          findBlasCall(loops, product.rows, product.columns)) {
    if (loops.inputType == ElementType::F32)
      multiplyByBlas(Blas::get().sgemm, *call, product);
    else
      multiplyByBlas(Blas::get().dgemm, *call, product);
  } else if (loops.inputType >= ElementType::F16) {
    return isSkinny(loops) ? multiplySkinny(product)
                           : multiplyInPanels(product);
  } else if (getByteWidth(loops.inputType) == 1 &&
             (loops.rows.getSize() >= kLeastRowsToPack ||
              !hasDenseColumns(loops))) {
    return multiplyInPanels(product);
  } else {
    withType(loops.inputType, [&]<typename In>(In, auto) {
      withType(loops.resultType, [&]<typename Out>(Out, auto) {
        if constexpr (std::is_integral_v<In> && std::is_integral_v<Out> &&
                      sizeof(In) <= sizeof(Out))
          multiplyIntegers<In, Out>(product);
      });
    });
  }
  if (product.epilogue)
    (*product.epilogue)(product.rows, product.columns);
}

/// The kernels want few rows, or else columns that are adjacent in the result.
static bool prefersTranspose(const Contraction &loops,
                             const Contraction &transposed) {
  if (isSkinny(loops) != isSkinny(transposed))
    return isSkinny(transposed);
  if (isSkinny(loops))
    return transposed.rows.getSize() < loops.rows.getSize();
  return loops.columns.getInnermost().result != 1 &&
         loops.rows.getInnermost().result == 1;
}

HostProduct::HostProduct(const Product &product, int64_t numCores)
    : loops(product) {
  using enum ElementType;
  if ((loops.inputType >= F16) != (loops.resultType >= F16) ||
      getByteWidth(loops.inputType) > getByteWidth(loops.resultType))
    throw Failure("a product's result is narrower than its inputs");
  if (Contraction transposed = loops.transpose();
      (isTransposed = prefersTranspose(loops, transposed)))
    loops = std::move(transposed);
  shared = areTiny(loops) || loops.batch.getSize() % numCores == 0 ||
                   loops.batch.getSize() >= 8 * numCores
               ? &Contraction::batch
           : loops.rows.getSize() >= loops.columns.getSize()
               ? &Contraction::rows
               : &Contraction::columns;
}

void HostProduct::run(Interval part, const void *lhs, const void *rhs,
                      void *result, const Epilogue &epilogue,
                      KeptPanels &kept) const {
  auto getInterval = [&](LoopNest Contraction::*nest) {
    return nest == shared ? part : (loops.*nest).getInterval();
  };
  if (isTransposed)
    std::swap(lhs, rhs);
  if (areTiny(loops) && !epilogue)
    return multiplyTiny(loops, part, lhs, rhs, result);
  Epilogue swapped = [&](Interval rows, Interval columns) {
    epilogue(columns, rows);
  };
  Interval points = getInterval(&Contraction::batch);
  for (int64_t point = points.first; point < points.end; ++point) {
    auto locate = [&](Stride stride, ElementType type) {
      return loops.batch.getOffset(point, stride) * getByteWidth(type);
    };
    multiplyMatrices(
        {loops,
         static_cast<const char *>(lhs) + locate(&Loop::lhs, loops.inputType),
         static_cast<const char *>(rhs) + locate(&Loop::rhs, loops.inputType),
         static_cast<char *>(result) + locate(&Loop::result, loops.resultType),
         getInterval(&Contraction::rows), getInterval(&Contraction::columns),
         !epilogue      ? nullptr
         : isTransposed ? &swapped
                        : &epilogue,
         &kept});
  }
}
