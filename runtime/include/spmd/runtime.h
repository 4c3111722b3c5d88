//===- runtime.h - The runtime's C interface --------------------*- C++ -*-===//
//
// A session runs a compiled program on a back end:
//
//   spmdLoadProgram("./model.so", &program);
//   spmdCreateSession(program, &options, &session);
//   spmdSetArgument(session, 0, input);
//   spmdRunStep(session);
//   spmdGetResult(session, 0, output, NULL);
//
// Where there is a process for each rank, all make the same calls in the same
// order, or the call at which they part fails in all of them. Destroying a
// session or shards involves no other process.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_RUNTIME_H
#define SPMD_RUNTIME_H

#include <stdint.h>

#define SPMD_API __attribute__((visibility("default")))
#define SPMD_FALLIBLE SPMD_API __attribute__((warn_unused_result)) SpmdStatus

#ifdef __cplusplus
extern "C" {
#endif

/// Null for success. The caller owns an error, and frees it with
/// `spmdDestroyError`.
typedef struct SpmdError *SpmdStatus;
SPMD_API const char *spmdGetErrorMessage(SpmdStatus error);
/// The Debian packages whose installation would mend `error`, separated by
/// spaces. For most errors it is empty.
SPMD_API const char *spmdGetMissingPackages(SpmdStatus error);
SPMD_API void spmdDestroyError(SpmdStatus error);

typedef struct SpmdSession SpmdSession;
/// One device's view of a session.
typedef struct SpmdRank SpmdRank;

typedef struct SpmdProgram {
  /// See Manifest.h. Its first word is the version of all that is here.
  const int64_t *manifest;
  void (*step)(SpmdRank *rank, int64_t device, void *const *arguments,
               void *arena);
  const void *constants;
  /// The PTX of a program for GPUs, and null for CPUs.
  const char *kernels;
} SpmdProgram;

/// Opens a library that `shard-run --compile` wrote. It is never closed.
SPMD_FALLIBLE spmdLoadProgram(const char *path, const SpmdProgram **program);

typedef struct SpmdMessage {
  int64_t peer;
  void *data;
  /// At most 2^30.
  int64_t bytes;
  int isSend;
} SpmdMessage;

/// How processes reach each other, if not by MPI.
typedef struct SpmdProcesses {
  int64_t index, count;
  /// Sends and receives all of `messages` within `seconds`. Those of one pair
  /// match in order. Returns null, or why it failed. Calls never overlap.
  const char *(*exchange)(void *context, const SpmdMessage *messages,
                          int64_t count, double seconds);
  void *context;
} SpmdProcesses;

/// Zeros give the defaults.
typedef struct SpmdOptions {
  /// "cpu", "mpi" or "cuda"; by default, "cuda" for a program with kernels.
  const char *backend;
  /// If not zero, padding and fresh buffers are filled with NaN.
  int poison;
  /// How long a rank may wait, or stay in one operation: 300 by default.
  double timeoutSeconds;
  /// If not zero, f32 products on a GPU round their inputs to TF32, unless
  /// the program asks for full precision.
  int allowsTf32;
  /// Folders, separated by colons, under which to look for NVIDIA's libraries.
  const char *libraryPath;
  /// It must outlive the session.
  const SpmdProcesses *processes;
  /// For "cpu": the least seconds that each collective of the manifest takes.
  const double *collectiveSeconds;
  /// If not zero, an argument gets memory only once it is set or used, which
  /// one that always comes as `SpmdShards` never is.
  int defersArguments;
} SpmdOptions;

/// Allocates all the memory that a step needs. `program` must outlive the
/// session, and after a failed step, stay: a stalled rank cannot be stopped.
SPMD_FALLIBLE spmdCreateSession(const SpmdProgram *program,
                                const SpmdOptions *options,
                                SpmdSession **session);
SPMD_API void spmdDestroySession(SpmdSession *session);

/// A whole tensor. The session owns what it points to.
typedef struct SpmdTensorInfo {
  /// As MLIR spells it: "f32", "bf16", "ui8", or "i1", which takes a byte.
  const char *elementType;
  int64_t rank;
  const int64_t *shape;
  int64_t bytes;
} SpmdTensorInfo;

SPMD_API int64_t spmdGetNumArguments(const SpmdSession *session);
SPMD_API int64_t spmdGetNumResults(const SpmdSession *session);
SPMD_FALLIBLE spmdDescribeArgument(const SpmdSession *session, int64_t index,
                                   SpmdTensorInfo *info);
SPMD_FALLIBLE spmdDescribeResult(const SpmdSession *session, int64_t index,
                                 SpmdTensorInfo *info);

/// Gives each device its part of a whole, row-major tensor.
SPMD_FALLIBLE spmdSetArgument(SpmdSession *session, int64_t index,
                              const void *whole);
/// Runs one step. An argument that a result aliases then holds that result.
SPMD_FALLIBLE spmdRunStep(SpmdSession *session);
/// Assembles a whole result, in every process. Unless null, `replicasAgree` is
/// set to whether all the devices that hold an element hold the same bits.
SPMD_FALLIBLE spmdGetResult(SpmdSession *session, int64_t index, void *whole,
                            int *replicasAgree);

/// Moves `count` elements, from element `first` of a whole tensor on, to or
/// from `data`. These calls never need a whole tensor in one place.
typedef void (*SpmdMover)(void *context, int64_t first, int64_t count,
                          void *data);
/// Asks `read` for just the elements that this process holds.
SPMD_FALLIBLE spmdReadArgument(SpmdSession *session, int64_t index,
                               SpmdMover read, void *context);
/// Hands each element to `write` once: in a process that holds it, or if
/// `gathers` is not zero, in process 0.
SPMD_FALLIBLE spmdWriteResult(SpmdSession *session, int64_t index, int gathers,
                              SpmdMover write, void *context,
                              int *replicasAgree);

/// A tensor that stays on the ranks, from step to step and from session to
/// session. It may outlive them. The caller owns it.
typedef struct SpmdShards SpmdShards;
/// Splits a whole, row-major tensor as argument `index` is split.
SPMD_FALLIBLE spmdCreateShards(SpmdSession *session, int64_t index,
                               const void *whole, SpmdShards **shards);
/// As above, but asks `read` for just the elements that this process holds.
SPMD_FALLIBLE spmdReadShards(SpmdSession *session, int64_t index,
                             SpmdMover read, void *context,
                             SpmdShards **shards);
SPMD_API void spmdDestroyShards(SpmdShards *shards);
/// Whether `shards` hold a value, of the type of argument `index`, on the same
/// ranks, and split in the same way.
SPMD_API int spmdCanServeAsArgument(const SpmdSession *session, int64_t index,
                                    const SpmdShards *shards);
/// Runs one step on `arguments` where they lie; a null one stands for what
/// `spmdSetArgument` gave. The new shards in `results` are the only way to this
/// step's results. A result that aliases an argument takes over its memory and
/// leaves its shards without a value. On a CPU, any other large one is handed
/// over without a copy; the rest are copied within each rank.
SPMD_FALLIBLE spmdRunStepOnShards(SpmdSession *session,
                                  SpmdShards *const *arguments,
                                  SpmdShards **results);
/// Assembles the whole tensor, through any session on the same ranks. If every
/// rank holds all of it, a process may call this without the others.
SPMD_FALLIBLE spmdAssembleShards(SpmdSession *session, const SpmdShards *shards,
                                 void *whole);
/// Copies the `bytes` that `device`, a rank of this process, holds of `shards`,
/// with their padding. No other process takes part.
SPMD_FALLIBLE spmdCopyBlock(SpmdSession *session, const SpmdShards *shards,
                            int64_t device, void *block, int64_t bytes);
/// How much of its results the session has copied into shards, on each rank.
SPMD_API int64_t spmdGetCopiedBytes(const SpmdSession *session);

/// One rank's share, in bytes, of the memory of its GPU or machine.
SPMD_API int64_t spmdGetRankMemory(const SpmdSession *session);
SPMD_API int64_t spmdGetProcessIndex(const SpmdSession *session);
SPMD_API int64_t spmdGetNumProcesses(const SpmdSession *session);
/// Returns once every process has called it, with the `data` of process 0.
SPMD_FALLIBLE spmdBroadcast(SpmdSession *session, void *data, int64_t bytes);

/// This process's rank if mpirun or its like has started several, and otherwise
/// -1.
SPMD_API int64_t spmdGetLaunchedRank(void);
/// Lets such processes compile once, before they have a session. All call it,
/// and `receive` gives each the `data` of process 0. They wait for one another
/// for `timeoutSeconds`, or 300 if that is zero.
SPMD_FALLIBLE spmdShareAmongProcesses(
    const void *data, int64_t bytes, double timeoutSeconds,
    void (*receive)(void *context, const void *data, int64_t bytes),
    void *context);

/// What the last step sent, multiplied and held, as JSON. The session owns the
/// text, which lasts until the next call.
SPMD_FALLIBLE spmdGetCounters(SpmdSession *session, const char **json);
/// Runs one step, and gives when each rank computed, communicated and waited,
/// as a trace in Chrome's JSON format. The text lasts as above.
SPMD_FALLIBLE spmdProfileStep(SpmdSession *session, const char **json);
/// Writes what the ranks are doing now, as "rank 1, in all_reduce 7", or
/// nothing between steps. Any thread may call it.
SPMD_API void spmdGetActivity(const SpmdSession *session, char *text,
                              int64_t capacity);

#ifdef __cplusplus
}
#endif

#endif // SPMD_RUNTIME_H
