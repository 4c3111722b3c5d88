//===- Streams.cpp - The driver's streams, events and graphs --------------===//

#include "core/Stream.h"

#include "llvm/ADT/STLExtras.h"

using namespace llvm;
using namespace fakegpu;

namespace {
using Time = std::chrono::steady_clock::time_point;

struct Event {
  int device;
  bool isTimed;
  /// Of the latest record.
  std::optional<Mark> mark;
  std::shared_ptr<Time> time;
};

struct GraphInstance {
  Graph graph;
  /// One for each lane.
  std::vector<Queue *> queues;
  Clock lastLaunch;
};
} // namespace

static Handles<CUevent, Event> events("event");
static Handles<CUgraph, Graph> graphs("graph");
static Handles<CUgraphExec, GraphInstance> instances("executable graph");

/// Waits for `clock`, which is work of `device`.
static CUresult finish(DriverCall &call, int device, const Clock &clock,
                       Patience patience) {
  forbidDuringCapture(call);
  if (call.failed())
    return call.getStatus();
  bool isComplete = call.machine.waitFor(clock, patience);
  if (CUresult error = call.machine.devices[device].stickyError)
    return error;
  return isComplete ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

template <typename Handle, typename Object>
static CUresult destroy(const char *function, Handles<Handle, Object> &handles,
                        Handle handle) {
  DriverCall call(function, Needs::Init);
  handles.get(call, handle);
  if (!call.failed())
    handles.remove(handle);
  return call.getStatus();
}

//===----------------------------------------------------------------------===//
// Streams
//===----------------------------------------------------------------------===//

static CUresult createStream(const char *function, CUstream *handle,
                             unsigned flags, int priority = 0) {
  DriverCall call(function);
  if (!call.require(flags <= CU_STREAM_NON_BLOCKING, CUDA_ERROR_INVALID_VALUE,
                    "unknown flags"))
    return call.getStatus();
  auto stream = std::make_shared<Stream>(call.machine.addQueue(call.device));
  stream->priority = priority;
  *handle = getStreams().add(call, stream);
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *handle, unsigned flags) {
  return createStream(__func__, handle, flags);
}

CUresult cuStreamCreateWithPriority(CUstream *handle, unsigned flags,
                                    int priority) {
  return createStream(__func__, handle, flags, priority);
}

CUresult cuStreamDestroy(CUstream handle) {
  return destroy(__func__, getStreams(), handle);
}

static CUresult finishStream(const char *function, CUstream handle,
                             Patience patience) {
  DriverCall call(function);
  std::shared_ptr<Stream> stream = getStream(call, handle);
  if (call.failed())
    return call.getStatus();
  if (stream->isCapturing()) {
    stream->getMark().capture->isInvalid = true;
    return call.fail(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                     "the stream is capturing");
  }
  return finish(call, stream->queue.device, stream->clock, patience);
}

CUresult cuStreamQuery(CUstream handle) {
  return finishStream(__func__, handle, kQueryPatience);
}

CUresult cuStreamSynchronize(CUstream handle) {
  return finishStream(__func__, handle, std::nullopt);
}

//===----------------------------------------------------------------------===//
// Events
//===----------------------------------------------------------------------===//

/// The real driver takes an event that was never recorded to be complete.
static std::shared_ptr<Event> getRecordedEvent(Call &call, CUevent handle) {
  std::shared_ptr<Event> event = events.get(call, handle);
  if (event)
    call.require(event->mark.has_value(), CUDA_ERROR_INVALID_HANDLE,
                 "the event was never recorded");
  return event;
}

static CUresult finishEvent(DriverCall &call, const Event *event,
                            Patience patience) {
  if (call.failed())
    return call.getStatus();
  if (event->mark->capture)
    return call.fail(CUDA_ERROR_CAPTURED_EVENT,
                     "the event was last recorded in a capture");
  return finish(call, event->device, event->mark->clock, patience);
}

CUresult cuEventCreate(CUevent *handle, unsigned flags) {
  DriverCall call(__func__);
  bool isTimed = !(flags & CU_EVENT_DISABLE_TIMING);
  if (!call.failed())
    *handle =
        events.add(call, std::make_shared<Event>(Event{call.device, isTimed}));
  return call.getStatus();
}

CUresult cuEventDestroy(CUevent handle) {
  return destroy(__func__, events, handle);
}

CUresult cuEventRecord(CUevent eventHandle, CUstream streamHandle) {
  DriverCall call(__func__);
  std::shared_ptr<Event> event = events.get(call, eventHandle);
  std::shared_ptr<Stream> stream = getStream(call, streamHandle);
  if (call.failed() ||
      !call.require(event->device == stream->queue.device,
                    CUDA_ERROR_INVALID_HANDLE,
                    "the event and the stream belong to different GPUs"))
    return call.getStatus();
  if (!stream->isCapturing()) {
    event->time = std::make_shared<Time>();
    stream->enqueue(call, call.name, [time = event->time](Task &) {
      *time = std::chrono::steady_clock::now();
      return Step::Done;
    });
  }
  event->mark = stream->getMark();
  return call.getStatus();
}

CUresult cuStreamWaitEvent(CUstream streamHandle, CUevent eventHandle,
                           unsigned flags) {
  DriverCall call(__func__);
  std::shared_ptr<Stream> stream = getStream(call, streamHandle);
  std::shared_ptr<Event> event = getRecordedEvent(call, eventHandle);
  if (call.require(flags == 0, CUDA_ERROR_NOT_SUPPORTED,
                   "the stand-in takes no flags"))
    stream->wait(call, *event->mark);
  return call.getStatus();
}

CUresult cuEventQuery(CUevent handle) {
  DriverCall call(__func__);
  return finishEvent(call, getRecordedEvent(call, handle).get(),
                     kQueryPatience);
}

CUresult cuEventSynchronize(CUevent handle) {
  DriverCall call(__func__);
  return finishEvent(call, getRecordedEvent(call, handle).get(), std::nullopt);
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent startHandle,
                            CUevent endHandle) {
  DriverCall call(__func__);
  std::shared_ptr<Event> start = getRecordedEvent(call, startHandle);
  std::shared_ptr<Event> end = getRecordedEvent(call, endHandle);
  for (Event *event : {start.get(), end.get()}) {
    if (event)
      call.require(event->isTimed, CUDA_ERROR_INVALID_HANDLE,
                   "an event was created with timing disabled");
    if (CUresult error = finishEvent(call, event, std::chrono::seconds(0)))
      return error;
  }
  std::chrono::duration<float, std::milli> elapsed = *end->time - *start->time;
  *milliseconds = elapsed.count();
  return CUDA_SUCCESS;
}

//===----------------------------------------------------------------------===//
// Graphs
//===----------------------------------------------------------------------===//

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode) {
  DriverCall call(__func__);
  std::shared_ptr<Stream> stream = getOwnStream(call, handle);
  call.require(mode != CU_STREAM_CAPTURE_MODE_GLOBAL, CUDA_ERROR_NOT_SUPPORTED,
               "the stand-in lacks the global mode of capture");
  if (call.require(handle, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                   "the default stream cannot be captured"))
    stream->beginCapture(call, mode == CU_STREAM_CAPTURE_MODE_RELAXED);
  return call.getStatus();
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph *graphHandle) {
  DriverCall call(__func__);
  *graphHandle = nullptr;
  if (std::shared_ptr<Stream> stream = getOwnStream(call, handle))
    if (std::shared_ptr<Graph> graph = stream->endCapture(call))
      *graphHandle = graphs.add(call, graph);
  return call.getStatus();
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *handle, CUgraph graphHandle,
                                     unsigned long long flags) {
  DriverCall call(__func__);
  std::shared_ptr<Graph> graph = graphs.get(call, graphHandle);
  if (call.failed() ||
      !call.require(!graph->hasPriorities ||
                        flags & CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY,
                    CUDA_ERROR_INVALID_VALUE,
                    "the streams' priorities would be lost without "
                    "CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY"))
    return call.getStatus();
  auto instance = std::make_shared<GraphInstance>(GraphInstance{*graph});
  for (int device : graph->deviceOfLane)
    instance->queues.push_back(&call.machine.addQueue(device));
  *handle = instances.add(call, instance);
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec handle, CUstream streamHandle) {
  DriverCall call(__func__);
  std::shared_ptr<GraphInstance> instance = instances.get(call, handle);
  std::shared_ptr<Stream> stream = getOwnStream(call, streamHandle);
  if (call.failed() || !call.require(!stream->isCapturing(),
                                     CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                                     "the stream is capturing"))
    return call.getStatus();

  stream->clock.join(instance->lastLaunch);
  // Gives FAKE_GPU_STALL a task to hold up.
  stream->enqueue(call, call.name, [](Task &) { return Step::Done; });
  Clock start = stream->clock;
  for (const Graph::Node &node : instance->graph.nodes) {
    Clock clock = start;
    for (auto [lane, queue] : enumerate(instance->queues))
      clock.advance(queue->id, start[queue->id] + node.after[lane]);
    call.machine.enqueue(*instance->queues[node.lane], node.name, node.work,
                         clock);
    stream->clock.join(clock);
  }
  instance->lastLaunch = stream->clock;
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph handle) {
  return destroy(__func__, graphs, handle);
}

CUresult cuGraphExecDestroy(CUgraphExec handle) {
  return destroy(__func__, instances, handle);
}
