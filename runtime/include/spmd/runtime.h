//===- runtime.h - The runtime's C interface --------------------*- C++ -*-===//
//
// A compiled program is a manifest and a step function. A session runs it on a
// back end:
//
//   spmdCreateSession(&program, &options, &session);
//   spmdSetArgument(session, 0, input);
//   spmdRunStep(session);
//   spmdGetResult(session, 0, output, NULL);
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_RUNTIME_H
#define SPMD_RUNTIME_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#define SPMD_MUST_USE [[nodiscard]]
#else
#define SPMD_MUST_USE __attribute__((warn_unused_result))
#endif

/// Null for success. The caller owns an error, and frees it with
/// `spmdDestroyError`.
typedef struct SpmdError *SpmdStatus;
const char *spmdGetErrorMessage(SpmdStatus error);
void spmdDestroyError(SpmdStatus error);

typedef struct SpmdSession SpmdSession;
/// One device's view of a session.
typedef struct SpmdRank SpmdRank;

typedef struct SpmdProgram {
  /// See Manifest.h.
  const int64_t *manifest;
  void (*step)(SpmdRank *rank, int64_t device, void *const *arguments,
               void *arena);
} SpmdProgram;

typedef struct SpmdOptions {
  /// Null stands for "cpu".
  const char *backend;
  /// If not zero, padding and fresh buffers are filled with NaN.
  int poison;
} SpmdOptions;

/// Allocates all the memory that a step needs. `program` must outlive the
/// session.
SPMD_MUST_USE SpmdStatus spmdCreateSession(const SpmdProgram *program,
                                           const SpmdOptions *options,
                                           SpmdSession **session);
void spmdDestroySession(SpmdSession *session);

/// Gives each device its part of a whole, row-major tensor.
SPMD_MUST_USE SpmdStatus spmdSetArgument(SpmdSession *session, int64_t index,
                                         const void *whole);
/// Runs one step. An argument that a result aliases then holds that result.
SPMD_MUST_USE SpmdStatus spmdRunStep(SpmdSession *session);
/// Assembles a whole result. Unless null, `replicasAgree` is set to whether all
/// the devices that hold an element hold the same bits.
SPMD_MUST_USE SpmdStatus spmdGetResult(SpmdSession *session, int64_t index,
                                       void *whole, int *replicasAgree);
/// What the last step sent, multiplied and held, as JSON. The session owns the
/// text, which lasts until the next call.
const char *spmdGetCounters(SpmdSession *session);

// Compiled code calls the rest. Numbers are positions in the manifest. Once a
// call fails, later ones do nothing, and `spmdRunStep` returns the failure.

/// Starts a collective. `buffers` has the source and target of each part, and
/// none of them may be touched until `spmdWait` returns.
void spmdStart(SpmdRank *rank, int64_t collective, void *const *buffers);
void spmdWait(SpmdRank *rank, int64_t collective);
void spmdMultiply(SpmdRank *rank, int64_t product, const void *lhs,
                  const void *rhs, void *result);
void spmdCountLookups(SpmdRank *rank, int64_t rows);
/// Lets a loop whose condition depends on data end after a failure.
int32_t spmdIsHealthy(SpmdRank *rank);

#ifdef __cplusplus
}
#endif

#endif // SPMD_RUNTIME_H
