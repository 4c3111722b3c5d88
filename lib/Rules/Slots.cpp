//===- Slots.cpp - Where routed rows are ----------------------------------===//

#include "Slots.h"

using namespace mlir;
using namespace mlir::spmd;

Slots::Slots(LocalBuilder &local, Value ids, int64_t count)
    : group(local), b(local.b), c(b), ids(ids), numRows(getNumElements(ids)),
      numSlots(count),
      numGroups(local.rule.factors[local.rule.routing->destination].size) {
  Attribute kind = b.getArrayAttr({local.mesh.getAttr(group.axes),
                                   b.getDenseI64ArrayAttr({count, numGroups})});
  SharedTensors::key_type key(ids, b.getBlock(), kind);
  if (local.shared && !(tables = local.shared->lookup(key)).empty())
    return;
  tables.resize(NumTables);
  sortRows();
  if (group.size > 1)
    placeRows();
  if (local.shared)
    (*local.shared)[key] = tables;
}

void Slots::sortRows() {
  // The rows of no group make one more, which no member owns.
  Value keys = c.map({buildReshape(b, ids, numRows)}, [&](Counts x) {
    return x[0].ifUnder(x.number(numGroups), x[0], x.number(numGroups));
  });
  tables[Order] = c.argsort(keys);
  tables[Places] = c.invert(tables[Order]);
  tables[Sizes] = c.histogram(keys, numGroups + 1);
  tables[Ends] = c.scan(tables[Sizes]);
}

void Slots::placeRows() {
  int64_t members = group.size, numKeys = numGroups + 1;
  auto subtract = [](Counts x) { return x[0] - x[1]; };
  auto dropEnd = [&](Value bounds, int64_t first) {
    return buildSlice(b, bounds, 0, first, members);
  };
  Value own = tables[Sizes], counts = group.share(own);
  Value sizes = tables[Sizes] = c.reduce(counts, 0);
  Value starts = c.map({tables[Ends] = c.scan(sizes), sizes}, subtract);
  // Where the rows that each member has for each group start among all.
  Value firsts = c.map({c.scan(counts), counts, starts},
                       [](Counts x) { return x[0] - x[1] + x[2]; });

  Value owned = tables[Owned] =
      buildExtractSlice(b, starts, members + 1, 0, numGroups / members);
  auto getRoom = [&](Counts x) { return x.index() * x.number(numSlots); };
  Value backlog =
      c.scan(c.map({owned}, [&](Counts x) { return x[0] - getRoom(x); }), 0,
             Combiner::Min);
  Value held = tables[Held] = c.map({backlog}, [&](Counts x) {
    return x[0].max(x.number(members * (numRows - numSlots))) + getRoom(x);
  });
  Value spills = c.reduce(
      c.map(
          {dropEnd(owned, 0), dropEnd(held, 0)},
          [](Counts x) {
            return (x[0] - x[1]).ifUnder(x.number(1), x.number(0), x.number(1));
          }),
      0, Combiner::Max);
  Value most = c.reduce(c.map({dropEnd(owned, 1), dropEnd(owned, 0)}, subtract),
                        0, Combiner::Max);
  tables[NumRounds] = c.map({most, spills}, [&](Counts x) {
    return (x[0] + x.number(numSlots - 1)) / x.number(numSlots) * x[1];
  });

  // A member's rows are in the order of the list, so each peer gets one run.
  Value self = c.coordinate(group.local.mesh, group.axes);
  Value cuts = c.reduce(
      c.map({members + 1, numKeys}, {c.column(held), c.take(firsts, self), own},
            [](Counts x) { return (x[0] - x[1]).clamp(x.number(0), x[2]); }),
      1);
  tables[Sends] = c.stack(dropEnd(cuts, 0), dropEnd(cuts, 1));
  Value arriving = c.map(
      {firsts, counts, c.take(held, self), c.take(dropEnd(held, 1), self)},
      [](Counts x) {
        return (x[0] + x[1]).clamp(x[2], x[3]) - x[0].clamp(x[2], x[3]);
      });
  Value lengths = c.reduce(arriving, 1), ends = c.scan(lengths);
  tables[Receives] = c.stack(c.map({ends, lengths}, subtract), ends);

  // They arrive by sender, and spare slots stay last.
  Value runs = c.numberRuns(
      c.scan(buildReshape(b, arriving, members * numKeys)), numSlots);
  tables[SlotOrder] = c.argsort(c.map({runs}, [&](Counts x) {
    return x[0].ifUnder(x.number(members * numKeys), x[0] % x.number(numKeys),
                        x.number(numKeys));
  }));
  tables[SlotPlaces] = c.invert(tables[SlotOrder]);
}

Value Slots::dispatch(Value rows) {
  if (group.size == 1) {
    Value order = buildInsertSlice(
        b, tables[Order], buildSplat(b, numSlots, b.getI32IntegerAttr(-1)));
    return c.take(rows, order, getRank(ids));
  }
  Value sorted = c.take(rows, tables[Order], getRank(ids));
  // Stray bits in spare slots could be denormals, which are slow.
  Value room =
      buildSplat(b, stackShape(numSlots, getShape(sorted).drop_front()),
                 b.getZeroAttr(getElementTypeOrSelf(rows)));
  return c.take(group.exchange(sorted, tables[Sends], tables[Receives], room,
                               group.expect(numRows)),
                tables[SlotOrder]);
}

Value Slots::combine(Value slots) {
  if (group.size > 1)
    slots = group.exchange(c.take(slots, tables[SlotPlaces]), tables[Receives],
                           tables[Sends], group.allocate(numRows, slots),
                           group.expect(numRows));
  return c.take(slots, buildReshape(b, tables[Places], getShape(ids)));
}

Value Slots::buildProduct(RoutedMatmulOp op, Value lhs, Value rhs, Value sizes,
                          Value start, int64_t expectedRows) {
  RankedTensorType type = group.local.getResultType();
  if (!op.getSummed())
    type = type.clone({numSlots, type.getShape().back()});
  auto product = GroupedMatmulOp::create(b, type, lhs, rhs, sizes, start,
                                         op.getTransposed(),
                                         b.getI64IntegerAttr(expectedRows));
  for (StringRef name : {kFullPrecisionAttr, kRecomputedAttr})
    if (Attribute attr = op->getDiscardableAttr(name))
      product->setDiscardableAttr(name, attr);
  return product;
}

Value Slots::multiply(RoutedMatmulOp op, Value lhs, Value rhs) {
  const LocalBuilder &local = group.local;
  const Axes &axes = local.strategy.axes[local.rule.routing->destination];
  int64_t count = axes.getBlockSize(numGroups);
  Value sizes = buildSlice(b, tables[Sizes], 0, 0, numGroups);
  if (axes.empty())
    return buildProduct(op, lhs, rhs, sizes, Value(), numRows);
  Value first = c.coordinate(local.mesh, axes, count);
  Value own = c.window(sizes, first, count);
  if (group.size == 1) {
    // Every member has all the rows, and multiplies those of its own groups.
    Value start = c.map({c.take(tables[Ends], first), c.take(sizes, first)},
                        [](Counts x) { return x[0] - x[1]; });
    double share = std::min(local.rule.routing->skew / axes.getSize(), 1.0);
    return buildProduct(op, lhs, rhs, own, start,
                        std::llround(share * numRows));
  }
  Value unlessSpilled = c.map({own, tables[NumRounds]}, [](Counts x) {
    return x[1].ifUnder(x.number(1), x[0], x.number(0));
  });
  return multiplyInRounds(op, lhs, rhs,
                          buildProduct(op, lhs, rhs, unlessSpilled, Value(),
                                       group.expect(numRows)));
}

Value Slots::multiplyInRounds(RoutedMatmulOp op, Value lhs, Value rhs,
                              Value init) {
  int64_t members = group.size, count = numGroups / members;
  const Mesh &mesh = group.local.mesh;
  auto runRound = [&](Value round, Value carried) {
    auto getBounds = [&](Table table) {
      return std::pair(buildSlice(b, tables[table], 0, 0, members),
                       buildSlice(b, tables[table], 0, 1, members));
    };
    auto [ownedStarts, ownedEnds] = getBounds(Owned);
    auto [heldStarts, heldEnds] = getBounds(Held);
    // In a round, each member takes as many of its groups' rows as it has
    // slots.
    Value lows = c.map({ownedStarts, ownedEnds, round}, [&](Counts x) {
      return (x[0] + x[2] * x.number(numSlots)).min(x[1]);
    });
    Value highs = c.map({lows, ownedEnds}, [&](Counts x) {
      return (x[0] + x.number(numSlots)).min(x[1]);
    });
    Value self = c.coordinate(mesh, group.axes), low = c.take(lows, self),
          high = c.take(highs, self);
    Value sends = c.intersect(lows, highs, c.take(heldStarts, self),
                              c.take(heldEnds, self)),
          receives = c.intersect(heldStarts, heldEnds, low, high);
    Value first = c.coordinate(mesh, group.axes, count);
    Value sizes =
        c.map({c.window(tables[Ends], first, count),
               c.window(tables[Sizes], first, count), low, high},
              [](Counts x) {
                return x[0].clamp(x[2], x[3]) - (x[0] - x[1]).clamp(x[2], x[3]);
              });
    auto fetch = [&](Value slots) {
      return group.exchange(slots, sends, receives,
                            group.allocate(numSlots, slots), numSlots);
    };
    Value rows = fetch(lhs);
    Value product = buildProduct(op, rows, op.getSummed() ? fetch(rhs) : rhs,
                                 sizes, Value(), numSlots);
    return op.getSummed()
               ? buildSum(b, carried, product)
               : group.exchange(product, receives, sends, carried, numSlots);
  };
  return group.repeatRarely(0, tables[NumRounds], init, runRound);
}
