//===- Stream.h - Streams, and their capture into graphs --------*- C++ -*-===//

#ifndef FAKE_GPU_CORE_STREAM_H
#define FAKE_GPU_CORE_STREAM_H

#include "core/Call.h"

#include <thread>

namespace fakegpu {

struct Stream;

/// Captured work. Its clocks count lanes, one for each stream that took part.
struct Graph {
  struct Node {
    llvm::StringRef name;
    Work work;
    unsigned lane;
    Clock after;
  };

  std::vector<Node> nodes;
  std::vector<int> deviceOfLane;
  /// Whether a stream that took part has a priority.
  bool hasPriorities = false;
  /// Held for as long as the graph or an instance of it exists.
  std::vector<std::shared_ptr<void>> tokens;
};

struct Capture {
  Graph graph;
  /// The stream of each lane; the first began the capture. Empty once over.
  std::vector<std::shared_ptr<Stream>> streams;
  Clock issued;
  std::thread::id thread;
  bool isRelaxed;
  bool isInvalid = false;
};

/// A point in a stream, as an event holds it.
struct Mark {
  Clock clock;
  /// If set, the clock counts its lanes.
  std::shared_ptr<Capture> capture;
};

struct Stream : std::enable_shared_from_this<Stream> {
  explicit Stream(Queue &queue) : queue(queue) {}

  /// `name` must outlive the work.
  void enqueue(Call &call, llvm::StringRef name, Work work);
  Mark getMark() const { return captured.capture ? captured : Mark{clock}; }
  void wait(Call &call, const Mark &mark);

  void beginCapture(Call &call, bool isRelaxed);
  /// Returns null if `call` fails.
  std::shared_ptr<Graph> endCapture(Call &call);
  bool isCapturing() const { return captured.capture != nullptr; }

  Queue &queue;
  int priority = 0;
  /// Everything that the stream's next task must follow.
  Clock clock;
  /// How many non-blocking NCCL calls have yet to reach the stream.
  unsigned numCallsInProgress = 0;

private:
  void joinCapture(const Mark &mark);

  Mark captured;
  unsigned lane = 0;
};

Handles<CUstream, Stream> &getStreams();

/// Returns the stream that `handle` names, or fails `call`. Null names the
/// default stream of the call's device.
std::shared_ptr<Stream> getStream(Call &call, CUstream handle);
/// Like `getStream`, and the stream must belong to the call's device.
std::shared_ptr<Stream> getOwnStream(Call &call, CUstream handle);

/// For calls that allocate or wait: fails, and spoils the capture, if this
/// thread is capturing.
void forbidDuringCapture(Call &call);
/// Waits for all that was issued to the call's device.
void synchronizeDevice(Call &call);

} // namespace fakegpu

#endif // FAKE_GPU_CORE_STREAM_H
