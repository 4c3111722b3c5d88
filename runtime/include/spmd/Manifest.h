//===- Manifest.h - What a program asks of the runtime ----------*- C++ -*-===//
//
// The compiler stores a manifest in each program as an array of 64-bit words:
// the version, the number of words, then the fields in the order that each
// `visit` gives, a list being its length and then its items. The headers in
// this folder are all that the compiler and the runtime share.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_MANIFEST_H
#define SPMD_MANIFEST_H

#include "spmd/Attention.h"
#include "spmd/ElementType.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <map>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

namespace spmd_runtime {

/// What `encode` writes. `decode` reads every earlier version too.
constexpr int64_t kManifestVersion = 7;

/// What a compiled library exports: its `SpmdProgram`, and a word with the
/// level of x86-64 that its code needs.
constexpr const char *kProgramSymbol = "spmd_program";
constexpr const char *kProcessorSymbol = "spmd_processor_level";
/// A kernel's name is this and its number.
constexpr const char *kKernelPrefix = "spmd_kernel_";

/// What follows a step's arguments: the program's constants, a 64-bit count of
/// the rows that it looks up, and space that any one kernel may use.
enum class Extra { Constants, Lookups, Scratch };

enum class Kind { AllReduce, AllGather, ReduceScatter, AllToAll, Permute };

inline const char *getName(Kind kind) {
  constexpr const char *names[] = {"all_reduce", "all_gather", "reduce_scatter",
                                   "all_to_all", "collective_permute"};
  return names[int(kind)];
}

/// How a balanced dimension is stored: as `shards` blocks, each of which starts
/// with a copy of the `hot` rows.
struct Order {
  /// Negative if the tensor is in the user's order.
  int64_t dim = -1;
  int64_t shards = 1, hot = 0;
  /// Where the constants have, in 32 bits, the place of each of the user's
  /// rows.
  int64_t offset = 0;

  int64_t getNumPlaces(int64_t numRows) const {
    return numRows + (shards - 1) * hot;
  }
  void visit(auto &fields) { fields(dim, shards, hot, offset); }
};

/// An argument or a result.
struct Tensor {
  ElementType type;
  bool isUnsigned;
  /// As the user has it.
  Ints shape;
  std::vector<Axes> dims;
  Axes partial;
  Combiner combiner;
  /// Where a result is left: in this argument, or if that is -1, in the arena.
  int64_t argument = -1, offset = 0;
  Order order;

  Ints getStoredShape() const {
    Ints stored = shape;
    if (order.dim >= 0)
      stored[order.dim] = order.getNumPlaces(shape[order.dim]);
    return stored;
  }
  Ints getLocalShape() const {
    Ints local = getStoredShape();
    for (size_t i = 0; i < local.size(); ++i)
      local[i] = dims[i].getBlockSize(local[i]);
    return local;
  }
  int64_t getLocalBytes() const {
    return getProduct(getLocalShape()) * getByteWidth(type);
  }
  void visit(auto &fields) {
    fields(type, isUnsigned, shape, dims, partial, combiner, argument, offset,
           order);
  }
};

/// Where a box lies in a buffer, in elements.
struct Placement {
  int64_t offset = 0;
  Ints strides;
  void visit(auto &fields) { fields(offset, strides); }
};

struct Piece {
  int64_t sender;
  Ints sizes;
  Placement from, to;
  void visit(auto &fields) { fields(sender, sizes, from, to); }
};

/// A dimension of a tensor, and the axes that split it before and after.
struct Resplit {
  int64_t size;
  Axes from, to;
  void visit(auto &fields) { fields(size, from, to); }
};

/// One tensor of a collective.
struct Part {
  ElementType type;
  /// The shape of one member's block, which is dense. An all-reduce has just
  /// it.
  Ints block;
  /// For a gather or a scatter: where each member's block is in the larger
  /// side.
  Ints strides, offsets;
  /// For an all-to-all or a permute: what each device receives.
  std::vector<std::vector<Piece>> pieces;
  /// Whether it fills the same tensor as the part before it.
  bool sharesTarget = false;
  /// In place of `pieces`, for an all-to-all that only changes a sharding: each
  /// member gets what its new block has of each member's old one.
  std::vector<Resplit> resplits;

  /// The piece that `resplits` gives to two members of a group, if any.
  std::optional<Piece> findPiece(int64_t sender, int64_t receiver) const;
  void visit(auto &fields) {
    fields(type, block, strides, offsets, pieces, sharesTarget);
    if (fields.version >= 2)
      fields(resplits);
  }
};

/// What a ragged all-to-all adds to a collective. Its first part has the shape
/// of a row. The source and the target of its second part are the runs that a
/// rank sends and receives: in 32 bits, a start for each member, and then an
/// end.
struct Ragged {
  /// Numbers the members for those runs.
  Axes members;
  int64_t sourceRows, targetRows;
  /// What the cost model took the busiest member to move.
  int64_t expectedRows;

  void visit(auto &fields) {
    fields(members, sourceRows, targetRows, expectedRows);
  }
};

struct Collective {
  Kind kind;
  Axes group;
  Combiner combiner;
  std::vector<Part> parts;
  /// For a permute, a pair that crosses the slowest link.
  Ints farthest;
  /// Whether the step does other work between its start and its wait.
  bool isOverlapped = false;
  /// Whether it is a permute of one dense part, in which only the two ends of a
  /// pair wait for each other. A rank that has nothing to send gives a null
  /// source, and its peer a null target.
  bool isPointToPoint = false;

  /// It has one element if this is a ragged all-to-all, and otherwise none.
  std::vector<Ragged> ragged;

  /// Of such a one.
  int64_t getRowBytes() const {
    return getProduct(parts.front().block) * getByteWidth(parts.front().type);
  }
  /// Its size, as the report counts it.
  int64_t getBytes() const;
  void visit(auto &fields) {
    fields(kind, group, combiner, parts, farthest, isOverlapped);
    if (fields.version >= 4)
      fields(isPointToPoint);
    if (fields.version >= 5)
      fields(ragged);
  }
};

/// A loop of a product, and its stride in each matrix.
struct Loop {
  int64_t size = 1, lhs = 0, rhs = 0, result = 0;
  void visit(auto &fields) { fields(size, lhs, rhs, result); }
};

/// The loops of a product by their roles, if its `lhs` is an image and its
/// `rhs` a filter. The gradient of a filter has this form too, with a large
/// window.
struct Convolution {
  /// One dimension of the image, which both loops move along.
  struct Window {
    Loop positions, offsets;
    void visit(auto &fields) { fields(positions, offsets); }
  };
  Loop groups, images, inputs, outputs;
  std::vector<Window> windows;

  void visit(auto &fields) { fields(groups, images, inputs, outputs, windows); }
};

/// For each point of `batch`: result[m, n] (+)= lhs[m, k] * rhs[k, n], summed
/// over `sums` too. Unless it `isConvolution`, each matrix has a stride of 1 or
/// is a vector.
struct Product {
  /// With so few rows or columns, a CPU reads the large operand in place.
  static constexpr int64_t kSkinnySide = 16;

  ElementType inputType, resultType;
  Loop m, n, k;
  std::vector<Loop> batch;
  bool accumulates = false;
  /// The counters leave out convolutions.
  bool isConvolution = false;
  /// Whether the program forbids rounding the inputs to TF32.
  bool needsFullPrecision = false;
  std::vector<Loop> sums;
  /// It has one element if the loops have that form, and otherwise none.
  std::vector<Convolution> convolution;
  /// If not negative, that operand will be used again, and keeps its value
  /// until `spmdForget` is given this number.
  int64_t lhsKey = -1, rhsKey = -1;

  int64_t getFlops() const {
    int64_t flops = 2 * m.size * n.size * k.size;
    for (const std::vector<Loop> *loops : {&batch, &sums})
      for (const Loop &loop : *loops)
        flops *= loop.size;
    return flops;
  }
  void visit(auto &fields) {
    fields(inputType, resultType, m, n, k, batch, accumulates, isConvolution);
    if (fields.version >= 2)
      fields(needsFullPrecision);
    if (fields.version >= 6)
      fields(sums, convolution, lhsKey, rhsKey);
  }
};

struct Manifest {
  int64_t devices = 1, arenaBytes = 0;
  std::vector<Tensor> arguments, results;
  std::vector<Collective> collectives;
  std::vector<Product> products;
  int64_t constantBytes = 0, scratchBytes = 0, numKernels = 0;
  /// A hash of the per-device program, which tells apart two that differ only
  /// in their kernels.
  int64_t fingerprint = 0;
  std::vector<Attention> attentions;

  /// Of the arguments and the arena.
  int64_t getRankBytes() const {
    int64_t bytes = arenaBytes;
    for (const Tensor &argument : arguments)
      bytes += argument.getLocalBytes();
    return bytes;
  }
  void visit(auto &fields) {
    fields(devices, arenaBytes, arguments, results, collectives, products,
           constantBytes, scratchBytes, numKernels);
    if (fields.version >= 2)
      fields(fingerprint);
    if (fields.version >= 3)
      fields(attentions);
  }
  Ints encode();
  /// Fails if the words are of an unknown version, or cut short.
  static std::optional<Manifest> decode(const int64_t *words);
};

inline std::optional<Piece> Part::findPiece(int64_t sender,
                                            int64_t receiver) const {
  Ints zeros(resplits.size());
  Piece piece{sender, zeros, {0, zeros}, {0, zeros}};
  int64_t fromStride = 1, toStride = 1;
  for (size_t i = resplits.size(); i-- > 0;) {
    const auto &[size, from, to] = resplits[i];
    int64_t have = from.getBlockSize(size), want = to.getBlockSize(size);
    int64_t source = from.getCoordinate(sender) * have,
            target = to.getCoordinate(receiver) * want;
    int64_t first = std::max(source, target);
    piece.sizes[i] = std::min({source + have, target + want, size}) - first;
    if (piece.sizes[i] <= 0)
      return std::nullopt;
    piece.from.offset += (first - source) * fromStride;
    piece.to.offset += (first - target) * toStride;
    piece.from.strides[i] = std::exchange(fromStride, fromStride * have);
    piece.to.strides[i] = std::exchange(toStride, toStride * want);
  }
  return piece;
}

inline int64_t Collective::getBytes() const {
  if (!ragged.empty())
    return ragged.front().expectedRows * getRowBytes();
  // Each tensor of an exchange counts as the most that one pair sends of it.
  int64_t bytes = 0, largest = 0;
  std::map<std::pair<int64_t, int64_t>, int64_t> byPair;
  for (const Part &part : parts) {
    int64_t width = getByteWidth(part.type);
    if (!part.sharesTarget) {
      bytes += std::exchange(largest, 0);
      byPair.clear();
    }
    // No blocks share more than the first two do.
    if (!part.resplits.empty())
      largest = getProduct(part.findPiece(0, 0)->sizes) * width;
    else if (part.pieces.empty())
      largest = getProduct(part.block) * width;
    for (int64_t receiver = 0; receiver < std::ssize(part.pieces); ++receiver)
      for (const Piece &piece : part.pieces[receiver])
        if (piece.sender != receiver)
          largest = std::max(largest, byPair[{piece.sender, receiver}] +=
                                      getProduct(piece.sizes) * width);
  }
  bytes += largest;
  bool isOneBlock = kind == Kind::AllReduce || kind == Kind::Permute;
  return isOneBlock ? bytes : bytes * group.getSize();
}

namespace detail {
/// Passes every number in some fields to `Derived::word`.
template <typename Derived>
struct Walker {
  int64_t version = kManifestVersion;

  void operator()(auto &...fields) { (walk(fields), ...); }

  template <typename T>
  void walk(T &field) {
    if constexpr (std::is_same_v<T, double>)
      field = std::bit_cast<double>(static_cast<Derived *>(this)->word(
          std::bit_cast<int64_t>(field), false));
    else if constexpr (std::is_scalar_v<T>)
      field = T(static_cast<Derived *>(this)->word(int64_t(field), false));
    else
      field.visit(*this);
  }
  template <typename T>
  void walk(std::vector<T> &list) {
    list.resize(static_cast<Derived *>(this)->word(list.size(), true));
    for (T &item : list)
      walk(item);
  }
};

struct Encoder : Walker<Encoder> {
  Ints words{kManifestVersion, 0};
  int64_t word(int64_t value, bool isLength) {
    return words.emplace_back(value);
  }
};

struct Decoder : Walker<Decoder> {
  const int64_t *next, *end;
  bool isDamaged = false;
  int64_t word(int64_t, bool isLength) {
    isDamaged |=
        next >= end || (isLength && (*next < 0 || *next >= end - next));
    return isDamaged ? 0 : *next++;
  }
};
} // namespace detail

inline Ints Manifest::encode() {
  detail::Encoder encoder;
  visit(encoder);
  encoder.words[1] = encoder.words.size();
  return encoder.words;
}

inline std::optional<Manifest> Manifest::decode(const int64_t *words) {
  if (words[0] < 1 || words[0] > kManifestVersion)
    return std::nullopt;
  detail::Decoder decoder{{words[0]}, words + 2, words + words[1]};
  Manifest manifest;
  manifest.visit(decoder);
  if (decoder.isDamaged || decoder.next != decoder.end)
    return std::nullopt;
  return manifest;
}

} // namespace spmd_runtime

#endif // SPMD_MANIFEST_H
