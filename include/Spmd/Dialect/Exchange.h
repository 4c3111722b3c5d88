//===- Exchange.h - The geometry of an exchange -----------------*- C++ -*-===//
//
// Uneven reshards, slices, pads, concatenations and halos are all one thing:
// indices of a source go to indices of a result, and each side is cut into
// blocks. This works out which device sends which box to which.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_DIALECT_EXCHANGE_H
#define SPMD_DIALECT_EXCHANGE_H

#include "Spmd/Dialect/Sharding.h"

namespace mlir::spmd {

/// A `RouteAttr` as a value.
struct Route {
  int64_t count;
  Axes from, to;
  int64_t fromStart = 0, fromStep = 1;
  int64_t toStart = 0, toStep = 1;
  int64_t advance = 0;
};

/// A box of one source that one device gives to another, or to itself.
struct Piece {
  int64_t sender, receiver;
  unsigned source;
  /// The starts are local; the steps are those of the routes.
  SmallVector<int64_t, 4> sizes, fromStarts, toStarts;
  /// In which round of a permute it travels.
  unsigned round = 0;
};

struct Exchange {
  struct Source {
    Shape localShape;
    SmallVector<Route, 4> routes;
  };
  SmallVector<Source, 1> sources;
  Shape localShape;

  static Exchange get(ExchangeOpInterface op, const Mesh &mesh);
  ArrayAttr getRoutesAttr(const Mesh &mesh) const;
};

/// All that an exchange sends.
struct Traffic {
  /// One call in which each device has at most one peer each way.
  struct Round {
    /// The most elements that go between two devices.
    int64_t largest;
    /// The sender and receiver that differ in the most major digit.
    std::pair<int64_t, int64_t> farthest;
  };

  /// Groups of devices that exchange among themselves all do the same, but for
  /// padding. So the first one is enough for a price.
  enum Scope { AllGroups, FirstGroup };
  /// All groups, where listing them takes no time.
  static Scope getScopeForPrice(const Mesh &mesh);
  Traffic(const Exchange &exchange, const Mesh &mesh, Scope scope = AllGroups);

  std::vector<Piece> pieces;
  /// The axes along which pieces travel. Empty if none leaves its device.
  Axes group;
  /// The pieces as permutes, the largest first.
  SmallVector<Round> rounds;
};

/// An exchange that only changes a sharding. It is described by formula, since
/// a list of its pieces would grow with the square of the devices.
struct RegularExchange {
  RegularExchange(ArrayRef<int64_t> shape, const Sharding &from,
                  const Sharding &to);
  /// Present if `op` is such an all-to-all. An uneven one is left to `Traffic`
  /// unless it is wide, since its largest piece may be one that is not sent.
  static std::optional<RegularExchange> of(Operation *op, const Mesh &mesh);

  /// Whether it joins too many pairs of devices to list them.
  bool isWide(const Mesh &mesh) const;

  Axes group;
  /// The most elements that can go between two devices.
  int64_t largest = 1;
  /// Whether whole blocks change places.
  bool isPermute = true;
};

/// If `fine` splits each block that `coarse` makes of `size`, by which axes.
std::optional<Axes> getRefinement(const Axes &coarse, const Axes &fine,
                                  int64_t size);

/// Of the devices that hold a block, a receiver takes it from the nearest. But
/// if both sides cut the tensor into the same blocks, the axes that only `from`
/// has trade places with those that only `to` has, so that each device sends
/// one block. Returns those two sets.
std::pair<Axes, Axes> getTradedAxes(ArrayRef<Axes> from, ArrayRef<Axes> to);

} // namespace mlir::spmd

#endif // SPMD_DIALECT_EXCHANGE_H
