//===- Stream.cpp - Streams, and their capture into graphs ----------------===//

#include "core/Stream.h"

using namespace llvm;
using namespace fakegpu;

/// The captures that restrict what this thread may call.
static thread_local std::vector<std::shared_ptr<Capture>> strictCaptures;

void Stream::enqueue(Call &call, StringRef name, Work work) {
  if (call.stalls)
    work = [](Task &) { return Step::Blocked; };
  Capture *capture = captured.capture.get();
  if (!capture)
    return call.machine.enqueue(queue, name, std::move(work), clock);
  if (!call.require(!capture->isInvalid, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
                    "an earlier error spoiled the capture"))
    return;
  capture->graph.nodes.push_back({name, std::move(work), lane, captured.clock});
  capture->issued.advance(lane, capture->issued[lane] + 1);
  captured.clock.advance(lane, capture->issued[lane]);
}

void Stream::wait(Call &call, const Mark &mark) {
  if (mark.capture && mark.capture->streams.empty()) {
    call.fail(CUDA_ERROR_CAPTURED_EVENT,
              "the event was last recorded in a capture that is over");
  } else if (mark.capture == captured.capture) {
    (isCapturing() ? captured.clock : clock).join(mark.clock);
  } else if (!isCapturing()) {
    joinCapture(mark);
  } else if (mark.capture) {
    call.fail(CUDA_ERROR_STREAM_CAPTURE_MERGE,
              "the stream and the event belong to different captures");
  } else {
    call.fail(CUDA_ERROR_STREAM_CAPTURE_ISOLATION,
              "a capturing stream waits for work outside the capture");
  }
  if (call.failed() && isCapturing())
    captured.capture->isInvalid = true;
}

void Stream::joinCapture(const Mark &mark) {
  captured = mark;
  lane = mark.capture->streams.size();
  mark.capture->streams.push_back(shared_from_this());
  mark.capture->graph.deviceOfLane.push_back(queue.device);
  mark.capture->graph.hasPriorities |= priority != 0;
}

void Stream::beginCapture(Call &call, bool isRelaxed) {
  if (!call.require(!isCapturing(), CUDA_ERROR_ILLEGAL_STATE,
                    "the stream is already capturing"))
    return;
  auto capture = std::make_shared<Capture>();
  capture->thread = std::this_thread::get_id();
  capture->isRelaxed = isRelaxed;
  joinCapture({Clock(), capture});
  if (!isRelaxed)
    strictCaptures.push_back(capture);
}

std::shared_ptr<Graph> Stream::endCapture(Call &call) {
  std::shared_ptr<Capture> capture = captured.capture;
  if (!call.require(isCapturing(), CUDA_ERROR_ILLEGAL_STATE,
                    "the stream is not capturing") ||
      !call.require(lane == 0, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED,
                    "the capture began on another stream") ||
      !call.require(capture->isRelaxed ||
                        capture->thread == std::this_thread::get_id(),
                    CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD,
                    "the capture began on another thread"))
    return nullptr;
  call.require(!capture->isInvalid, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
               "an earlier error spoiled the capture");
  call.require(captured.clock.includes(capture->issued),
               CUDA_ERROR_STREAM_CAPTURE_UNJOINED,
               "captured work of another stream was not joined back");
  for (const std::shared_ptr<Stream> &stream :
       std::exchange(capture->streams, {}))
    stream->captured = {};
  std::erase(strictCaptures, capture);
  auto graph = std::make_shared<Graph>(std::move(capture->graph));
  return call.failed() ? nullptr : graph;
}

Handles<CUstream, Stream> &fakegpu::getStreams() {
  static Handles<CUstream, Stream> streams("stream");
  return streams;
}

static std::shared_ptr<Stream> getDefaultStream(Call &call) {
  static auto &streams = *new std::map<int, std::shared_ptr<Stream>>;
  std::shared_ptr<Stream> &stream = streams[call.device];
  if (!stream)
    stream = std::make_shared<Stream>(call.machine.addQueue(call.device));
  return stream;
}

std::shared_ptr<Stream> fakegpu::getStream(Call &call, CUstream handle) {
  if (call.failed())
    return nullptr;
  std::shared_ptr<Stream> stream =
      handle ? getStreams().get(call, handle) : getDefaultStream(call);
  if (stream)
    call.require(stream->numCallsInProgress == 0, CUDA_ERROR_ILLEGAL_STATE,
                 "an NCCL call on the stream is still in progress; poll "
                 "ncclCommGetAsyncError until it succeeds");
  return stream;
}

std::shared_ptr<Stream> fakegpu::getOwnStream(Call &call, CUstream handle) {
  std::shared_ptr<Stream> stream = getStream(call, handle);
  if (stream)
    call.require(stream->queue.device == call.device, CUDA_ERROR_INVALID_HANDLE,
                 "the stream belongs to GPU " + Twine(stream->queue.device));
  return stream;
}

void fakegpu::forbidDuringCapture(Call &call) {
  for (const std::shared_ptr<Capture> &capture : strictCaptures) {
    capture->isInvalid = true;
    call.fail(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
              "not allowed while this thread is capturing");
  }
}

void fakegpu::synchronizeDevice(Call &call) {
  forbidDuringCapture(call);
  if (call.failed())
    return;
  call.machine.waitFor(call.machine.devices[call.device].issued);
  call.checkStickyError();
}
