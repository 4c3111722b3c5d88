//===- Communicator.h - Communicators, and calls on them --------*- C++ -*-===//

#ifndef FAKE_GPU_NCCL_COMMUNICATOR_H
#define FAKE_GPU_NCCL_COMMUNICATOR_H

#include "core/Stream.h"
#include "nccl/Endpoint.h"

#include <nccl.h>

namespace fakegpu::nccl {

/// What a communicator shares with all those split from it.
struct Root {
  std::unique_ptr<Endpoint> endpoint;
  /// Runs the exchanges that set communicators up.
  Queue *queue;
  /// The operations issued outside graphs.
  Clock issued;
  /// The operation that started last.
  Clock started;
  /// The GPU of each of the endpoint's ranks, once they have joined.
  std::vector<int> devices;
  /// It and its descendants.
  std::vector<std::weak_ptr<struct Communicator>> family;
};

struct Communicator {
  /// What remains of a call that has not yet been seen to succeed.
  struct Pending {
    Clock work;
    std::function<void(Call &)> finish;
    std::vector<std::shared_ptr<Stream>> streams;
    bool wasPolled = false;
  };

  int getSize() const { return members.size(); }
  Endpoint &getEndpoint() const { return *root->endpoint; }

  std::shared_ptr<Root> root;
  int device;
  bool isBlocking;
  /// The same on every member.
  std::string name;
  /// The endpoint's number for each rank.
  std::vector<int> members;
  int rank;
  unsigned numSplits = 0;
  Clock issued;
  std::optional<Pending> pending;
  /// Shared with each graph that captured an operation.
  std::shared_ptr<void> graphToken = std::make_shared<char>();
  enum { Open, Finalized, Destroyed, Aborted } state = Open;
};

class NcclCall : public Call {
public:
  NcclCall(const char *function, Needs needs);
  /// Looks up `communicator`, and acts on its device.
  NcclCall(const char *function, ncclComm_t handle);
  /// Keeps the message for `ncclGetLastError`, and spoils an open group.
  ~NcclCall();

  /// Fails unless the communicator can take a new call.
  bool requireReady();
  ncclResult_t getStatus() const { return ncclResult_t(status); }

  std::shared_ptr<Communicator> communicator;
};

/// Ends a call, or a group of calls, that left work pending on these
/// communicators: waits for it, or returns `ncclInProgress`.
ncclResult_t conclude(NcclCall &call,
                      llvm::ArrayRef<std::shared_ptr<Communicator>> targets);

/// A collective, a send or a receive.
struct Operation {
  enum Kind { AllReduce, AllGather, ReduceScatter, Send, Receive };

  Kind kind;
  size_t count;
  ncclDataType_t type;
  ncclRedOp_t op = ncclSum;
  int peer = 0;
  Range input, output;
  llvm::StringRef name;
  std::shared_ptr<Communicator> communicator;
  std::shared_ptr<Stream> stream;
  bool stalls;
};

/// The calls that a thread has made since its outermost `ncclGroupStart`.
struct Group {
  unsigned depth = 0;
  ncclResult_t error = ncclSuccess;
  std::vector<Operation> operations;
  /// Communicators that are being set up, split or finalized.
  std::vector<std::shared_ptr<Communicator>> changing;
  std::vector<std::shared_ptr<Communicator>> aborted;
};

/// An abort frees pinned memory, which waits for all the work of the GPU. Fails
/// if a relative of `aborted` has some that nothing has told to stop.
void checkAbort(Call &call, const Communicator &aborted);
Group &getGroup();

/// Returns 0 for a type that the stand-in lacks.
size_t getElementSize(ncclDataType_t type);
llvm::StringRef getTypeName(ncclDataType_t type);
/// Combines `inputs` in order, rounding to `type` at each step.
void reduce(ncclDataType_t type, ncclRedOp_t op, size_t count,
            llvm::ArrayRef<const char *> inputs, char *output);

} // namespace fakegpu::nccl

#endif // FAKE_GPU_NCCL_COMMUNICATOR_H
