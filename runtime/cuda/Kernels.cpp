//===- Kernels.cpp - The runtime's own GPU kernels ------------------------===//
//
// Clang compiles this to PTX, with no CUDA headers. The kernels pack and
// combine the messages of collectives, and run the products that cuBLAS cannot.
//
//===----------------------------------------------------------------------===//

#include "../Arithmetic.h"
#include "KernelArguments.h"
#include "Threads.h"

using namespace spmd_runtime;
using namespace spmd_runtime::cuda;

template <typename Unit>
static void copyUnit(const char *source, char *target) {
  *reinterpret_cast<Unit *>(target) = *reinterpret_cast<const Unit *>(source);
}

KERNEL spmdCopyKernel(const CopyArguments copy) {
  using Vector = uint32_t __attribute__((vector_size(16)));
  forEachIndex(copy.count, [&](int64_t i) {
    int64_t offsets[2] = {};
    copy.nest.locate(copy.first + i, offsets);
    const char *source = copy.source + offsets[0];
    char *target = copy.target + offsets[1];
    if (copy.unit == 16)
      copyUnit<Vector>(source, target);
    else if (copy.unit == 8)
      copyUnit<uint64_t>(source, target);
    else if (copy.unit == 4)
      copyUnit<uint32_t>(source, target);
    else if (copy.unit == 2)
      copyUnit<uint16_t>(source, target);
    else
      copyUnit<uint8_t>(source, target);
  });
}

KERNEL spmdFoldKernel(const FoldArguments fold) {
  auto run = [&]<typename Stored, typename Wide>(Stored, Wide, auto combine) {
    forEachIndex(fold.count, [&](int64_t i) {
      auto getTerm = [&](int64_t term) {
        return Wide(reinterpret_cast<const Stored *>(
            term == fold.self ? fold.own : fold.terms + term * fold.pitch)[i]);
      };
      Wide total = getTerm(0);
      for (int64_t term = 1; term < fold.numTerms; ++term)
        total = combine(total, getTerm(term));
      reinterpret_cast<Stored *>(fold.target)[i] = Stored(total);
    });
  };
  withCombiner(fold.type, fold.combiner, run);
}

template <typename In, typename InWide, typename Out, typename Wide>
static void multiply(const ProductArguments &product) {
  forEachIndex(product.count, [&](int64_t i) {
    int64_t offsets[3] = {};
    product.nest.locate(i, offsets);
    const In *lhs = static_cast<const In *>(product.lhs) + offsets[0];
    const In *rhs = static_cast<const In *>(product.rhs) + offsets[1];
    Out &result = static_cast<Out *>(product.result)[offsets[2]];
    Wide sum = product.accumulates ? Wide(result) : 0;
    for (int64_t k = 0; k < product.depth; ++k)
      sum += Wide(InWide(lhs[k * product.lhsStride])) *
             Wide(InWide(rhs[k * product.rhsStride]));
    result = Out(sum);
  });
}

KERNEL spmdProductKernel(const ProductArguments product) {
  withType(product.inputType, [&]<typename In, typename InWide>(In, InWide) {
    withType(product.resultType, [&]<typename Out, typename Wide>(Out, Wide) {
      if constexpr (kIsFloat<InWide> == kIsFloat<Wide> &&
                    sizeof(In) <= sizeof(Out))
        multiply<In, InWide, Out, Wide>(product);
    });
  });
}
