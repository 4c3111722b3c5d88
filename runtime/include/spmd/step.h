//===- step.h - What compiled code calls ------------------------*- C++ -*-===//
//
// Numbers are positions in the manifest. Once a call fails, later ones do
// nothing, and `spmdRunStep` returns the failure.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_STEP_H
#define SPMD_STEP_H

#include "spmd/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/// Starts a collective. `buffers` has the source and target of each part. Until
/// `spmdWait` returns, none may be written, and no target read.
SPMD_API void spmdStart(SpmdRank *rank, int64_t collective,
                        void *const *buffers);
SPMD_API void spmdWait(SpmdRank *rank, int64_t collective);
SPMD_API void spmdMultiply(SpmdRank *rank, int64_t product, const void *lhs,
                           const void *rhs, void *result);
/// A kernel of a CPU that covers a block of a matrix: from its first row up to
/// its second, and from its first column up to its second.
typedef void (*SpmdBlockKernel)(const int64_t *parameters, int64_t, int64_t,
                                int64_t, int64_t);
/// A product whose result is a dense matrix, with the loop `n` as its columns
/// and the others as its rows. It runs `epilogue` on each block of that while
/// the block is still in cache.
SPMD_API void spmdMultiplyAndFinish(SpmdRank *rank, int64_t product,
                                    const void *lhs, const void *rhs,
                                    void *result, SpmdBlockKernel epilogue,
                                    const int64_t *parameters);
typedef enum {
  SpmdActivationNone,
  SpmdActivationRelu,
  /// The approximation with tanh.
  SpmdActivationGelu
} SpmdActivation;
/// On a GPU, tries to write `activation(lhs * rhs + bias + addend)` to `target`
/// in one kernel. The result is a dense matrix as above, `bias` has an element
/// for each column, and both it and `addend` may be null. If the library has no
/// such kernel, this writes the product alone to `result` and returns 0.
SPMD_API int32_t spmdMultiplyFused(SpmdRank *rank, int64_t product,
                                   const void *lhs, const void *rhs,
                                   void *result, const void *bias,
                                   const void *addend, int64_t activation,
                                   void *target);
/// Says that the operands of products which have this `key` may have changed.
SPMD_API void spmdForget(SpmdRank *rank, int64_t key);
/// The same, unless `argument` has the value that it had in the last step.
SPMD_API void spmdForgetIfChanged(SpmdRank *rank, int64_t key,
                                  int64_t argument);
/// A grouped product, as one product for each group. `tensors` are the result,
/// the two operands, the sizes of the groups, and their start or null. The
/// loops of its batch are the batch proper and then the groups, which divide
/// the rows: the loop `k` if each group has a result of its own, and otherwise
/// `m`.
SPMD_API void spmdMultiplyGroups(SpmdRank *rank, int64_t product,
                                 void *const *tensors);
/// `tensors` are in the order of `Attention::Tensor`, and null if absent.
SPMD_API void spmdAttend(SpmdRank *rank, int64_t attention,
                         void *const *tensors);

/// Adds one to the rank's count of lookups.
SPMD_API void spmdCountLookup(SpmdRank *rank);

/// Queues a GPU kernel, each of whose `count` parameters takes one word.
SPMD_API void spmdLaunch(SpmdRank *rank, int64_t kernel, int64_t blocks,
                         int64_t threads, int64_t *parameters, int64_t count);
/// Waits for a scalar of at most 8 bytes in a GPU's memory.
SPMD_API int64_t spmdFetch(SpmdRank *rank, const void *scalar, int64_t bytes);
/// Runs a CPU kernel whose outer loop has `size` iterations, in as many parts
/// as the rank has cores.
SPMD_API void spmdSpread(SpmdRank *rank,
                         void (*kernel)(const int64_t *parameters,
                                        int64_t begin, int64_t end),
                         const int64_t *parameters, int64_t size);
/// Lets a loop whose condition depends on data end after a failure.
SPMD_API int32_t spmdIsHealthy(SpmdRank *rank);

#ifdef __cplusplus
}
#endif

#endif // SPMD_STEP_H
