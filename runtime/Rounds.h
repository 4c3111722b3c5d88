//===- Rounds.h - Collectives as rounds of messages -------------*- C++ -*-===//
//
// Ranks that share no memory carry out a collective by packing, sending,
// unpacking and combining. This plans that once, for MPI and for GPUs alike.
// Rounds are cut to fit a staging buffer of fixed size, whatever the tensors'.
//
// A sum is made as on threads: one rank combines the terms of an element, in
// the order of the group, and narrow floats round once.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_RUNTIME_ROUNDS_H
#define SPMD_RUNTIME_ROUNDS_H

#include "Elements.h"

#include <functional>

namespace spmd_runtime {

/// A byte of the staging buffer, or of one that `spmdStart` was given.
struct Address {
  static constexpr int kStaging = -1;
  int buffer = kStaging;
  int64_t offset = 0;

  Address operator+(int64_t bytes) const { return {buffer, offset + bytes}; }
};

/// Where addresses are during one call.
struct Memory {
  std::span<char *const> buffers;
  char *staging;

  char *operator[](Address address) const {
    return (address.buffer == Address::kStaging ? staging
                                                : buffers[address.buffer]) +
           address.offset;
  }
};

/// The arguments of `copyBox`.
struct Copy {
  Ints sizes;
  int64_t width;
  Address source;
  Placement from;
  Address target;
  Placement to;
  Range range;
};

struct Message {
  int64_t peer;
  Address data;
  int64_t bytes;
  bool isSend;
};

/// A dense all-reduce, all-gather or reduce-scatter that a library carries out.
struct NativeCall {
  ElementType type;
  Address source, target;
  /// Of one member's block.
  int64_t count;
};

/// Combines terms that lie `pitch` bytes apart, but for this rank's `own`.
struct Fold {
  ElementType type;
  Combiner combiner;
  Address terms;
  int64_t pitch, numTerms, self;
  Address own, target;
  int64_t count;
};

/// Its members run in this order. The messages of a round advance together.
struct Round {
  std::vector<Copy> before;
  std::vector<Message> messages;
  std::vector<NativeCall> natives;
  std::vector<Copy> after;
  std::vector<Fold> folds;

  /// This round, unless its messages depend on what a call was given. It is
  /// then made in `storage`. A point-to-point call keeps those that it has a
  /// buffer for, and a ragged one has its runs.
  const Round &complete(const Collective &collective, int64_t device,
                        const Memory &memory, Round &storage) const;
};

struct RoundPlan {
  using Predicate = std::function<bool(const Collective &, const Part &)>;
  /// Plans for `device`, with about `capacity` bytes of staging at most. The
  /// parts that `isNative` accepts become native calls.
  RoundPlan(const Manifest &manifest, int64_t device, int64_t capacity,
            const Predicate &isNative);

  /// For each collective of the manifest.
  std::vector<std::vector<Round>> rounds;
  int64_t stagingBytes = 0;
};

} // namespace spmd_runtime

#endif // SPMD_RUNTIME_ROUNDS_H
