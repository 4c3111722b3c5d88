//===- Endpoint.h - Messages between ranks ----------------------*- C++ -*-===//
//
// The ranks that share a unique id, be they threads or processes, map one piece
// of shared memory with a ring buffer for each ordered pair. Communicators
// split from theirs use the same buffers. Every message starts with a label
// that says what its sender is doing, so ranks that disagree find out.
//
//===----------------------------------------------------------------------===//

#ifndef FAKE_GPU_NCCL_ENDPOINT_H
#define FAKE_GPU_NCCL_ENDPOINT_H

#include "core/Machine.h"

#include "llvm/Support/Error.h"

namespace fakegpu::nccl {

struct Message {
  /// A rank among all that share the unique id.
  int peer;
  std::string label;
  /// Read by a send, and written by a receive.
  char *data;
  size_t size;
  /// How much of the label and the data has been moved.
  size_t progress = 0;
};

/// Messages that advance together. Those of one peer go in order.
struct Exchange {
  /// Returns room for messages that lasts as long as the exchange.
  char *addBuffer(size_t size) { return buffers.emplace_back(size, 0).data(); }

  llvm::StringRef name;
  std::vector<Message> sends, receives;
  std::deque<std::string> buffers;
};

class Endpoint {
public:
  static std::string makeUniqueName();
  static llvm::Expected<std::unique_ptr<Endpoint>>
  join(llvm::StringRef name, int rank, int numRanks, int device);
  ~Endpoint();

  /// Moves what it can without waiting. An exchange is done when its peers have
  /// taken all that it sends. Until then, no other exchange moves.
  Step advance(Exchange &exchange);
  /// Gives up an exchange. The peers are then out of step, so nothing more
  /// moves.
  void abandon();
  /// Removes the shared memory's name, for a rank that will not wait for all to
  /// join.
  void withdraw();

  /// Stops every rank, and reports the first reason given.
  void fail(llvm::StringRef call, const llvm::Twine &reason);
  /// Empty while all is well.
  llvm::StringRef getFailure() const;

private:
  struct Header;
  struct Channel;

  Endpoint(llvm::StringRef name, Header *header, int rank, int numRanks,
           int device)
      : name(name), header(header), rank(rank), numRanks(numRanks),
        device(device) {}

  static size_t getSize(int numRanks);
  Channel &getChannel(int from, int to) const;
  bool send(Message &message);
  bool receive(Message &message, llvm::StringRef call);
  Step advanceLocked(Exchange &exchange);
  void waitFor(const Message &message, llvm::StringRef call);
  bool findCycle(int from, std::vector<bool> &seen, std::string &story) const;

  std::string name;
  Header *header;
  int rank, numRanks, device;
  const Exchange *active = nullptr;
  bool isAbandoned = false;
};

} // namespace fakegpu::nccl

#endif // FAKE_GPU_NCCL_ENDPOINT_H
