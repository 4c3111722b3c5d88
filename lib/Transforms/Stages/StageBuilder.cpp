//===- StageBuilder.cpp - Build the loop over ticks -----------------------===//

#include "StageBuilder.h"
#include "../Stacks.h"
#include "EndResult.h"
#include "Spmd/Utils/Program.h"
#include "Spmd/Utils/Structured.h"
#include "WeightGradients.h"

using namespace mlir;
using namespace mlir::spmd;
using At = ImplicitLocOpBuilder;

namespace {
class StageBuilder {
public:
  StageBuilder(const StepParts &step, const PipelineSchedule &schedule,
               StageRows &stageRows)
      : step(step), loop(step.loop), schedule(schedule), stageRows(stageRows),
        b(loop.getLoc(), loop) {}
  void run();

private:
  /// Positions in `state`.
  using Slots = SmallVector<unsigned>;
  /// What has arrived from a neighbour and is worked on, and what is on its way
  /// out.
  struct Mailbox {
    Slots incoming, outgoing;
  };

  unsigned addSlot(Value init);
  /// A ring buffer of values like `value`.
  unsigned addRing(Value value, ActionField rows);
  Mailbox addMailbox(const LayerCarries &carries);
  void addState();
  void addWeights(scf::ForOp layerLoop);

  Value lookUp(ActionField field);
  /// Adds a loop of `trips` iterations, in which `fill` updates `slots` of the
  /// state.
  void addPart(ActionField trips, ArrayRef<unsigned> slots, Location loc,
               function_ref<void(Value)> fill);
  /// What stands for `values` in the part that is being built, which gets a
  /// copy of the ops that it lacks.
  SmallVector<Value> provide(ValueRange values);
  /// Puts them in `slots`.
  void update(ArrayRef<unsigned> slots, ValueRange values);
  /// Points the copy of `lookup` at `table` and row `first + offset` of it.
  void redirect(Operation *lookup, Value table, ActionField first);
  Value getRow(ActionField first);
  Value readRing(unsigned slot, ActionField row);
  void writeRing(unsigned slot, ActionField row, Value value);
  /// Adds a part that updates its sums and makes what enters `next`, if that
  /// has a loop. `mapInputs` gives it what it starts from.
  void addEnd(ActionField trips, StepParts::Part part, const LayerCarries &next,
              const Mailbox &mailbox, function_ref<void()> mapInputs);
  /// Maps the counters of a layer, in `iteration` of the loop over a chunk.
  void enterLayer(const LayerCarries &carries, ActionField trips,
                  Value iteration);
  /// Adds a loop over a chunk's layers that updates the results `numbers` of
  /// `carries.loop`.
  void addLayers(const LayerCarries &carries, const Mailbox &mailbox,
                 ActionField trips, ArrayRef<unsigned> numbers);
  /// Adds a part that takes back what `mailbox` had in the tick before.
  void addHold(ActionField trips, const Mailbox &mailbox);
  void addLoss();
  void fillTick();
  void replaceResults(ValueRange results);

  const StepParts &step;
  scf::ForOp loop;
  const PipelineSchedule &schedule;
  StageRows &stageRows;
  At b;
  scf::ForOp ticks;
  /// What the loop over ticks carries, as it is at the point that is being
  /// built.
  SmallVector<Value> state;
  Mailbox forward, backward;
  /// The slot of each result of `loop`, and of each stack of activations.
  Slots sumSlots, outputSlots, cotangentSlots;
  DenseMap<Value, unsigned> residualSlots;
  /// With the number of each among the results of `loop`.
  SmallVector<std::pair<unsigned, EndResult>> endResults;
  /// For each read of a weight, the stage's own stack.
  DenseMap<Operation *, Value> weights;
  std::map<std::pair<void *, Shape>, Value> distributed;
  WeightGradients deferred;
  DenseMap<ActionField, Value> actions;

  // These are of the part that is being built.
  IRMapping mapping;
  /// The layer's number in its chunk.
  Value offset;
  DenseMap<ActionField, Value> rows;
  /// The writes of a layer, each with the field that gives its row.
  DenseMap<Operation *, ActionField> writes;
};
} // namespace

/// The values that go from stage to stage, as the loop over layers gives them
/// out.
static SmallVector<Value> getLeaving(const LayerCarries &carries) {
  auto values =
      llvm::map_to_vector(carries.travelling, [&](unsigned i) -> Value {
        return carries.loop->getResult(i);
      });
  llvm::append_range(values, carries.passengers);
  return values;
}

/// The row that `lookup` reaches for each layer.
static std::optional<Shape> findLayerRows(const StepParts &step,
                                          scf::ForOp loop,
                                          LookupOpInterface lookup) {
  std::optional<Shape> rows = findRows(loop, lookup);
  if (rows && loop == step.layers.backward)
    std::ranges::reverse(*rows);
  return rows;
}

unsigned StageBuilder::addSlot(Value init) {
  state.push_back(init);
  return state.size() - 1;
}

unsigned StageBuilder::addRing(Value value, ActionField rows) {
  At at(value.getLoc(), loop);
  return addSlot(
      buildEmpty(at, stackShape(schedule.getNumRows(rows), getShape(value)),
                 getElementTypeOrSelf(value)));
}

StageBuilder::Mailbox StageBuilder::addMailbox(const LayerCarries &carries) {
  Mailbox mailbox;
  for (Value value : getLeaving(carries))
    for (Slots *slots : {&mailbox.incoming, &mailbox.outgoing})
      slots->push_back(
          addSlot(buildEmpty(b, getShape(value), getElementTypeOrSelf(value))));
  return mailbox;
}

void StageBuilder::addWeights(scf::ForOp layerLoop) {
  layerLoop.walk([&](GatherOp read) {
    std::optional<Shape> rows = step.isInside(read.getTable())
                                    ? std::nullopt
                                    : findLayerRows(step, layerLoop, read);
    if (!rows || llvm::all_equal(*rows))
      return;
    Value &local = distributed[{read.getTable().getAsOpaquePointer(), *rows}];
    At at(read.getLoc(), loop);
    weights[read] = local =
        local ? local : stageRows.distribute(at, read.getTable(), *rows);
  });
}

void StageBuilder::addState() {
  forward = addMailbox(step.forward);
  backward = addMailbox(step.backward);
  if (!schedule.sharesLoss())
    for (Value value : getLeaving(step.forward))
      outputSlots.push_back(addRing(value, ActionField::OutputRow));
  for (Value value : deferred.cotangents)
    cotangentSlots.push_back(addRing(value, ActionField::CotangentRow));
  for (unsigned number : step.forward.residuals) {
    Value stack = step.forward.loop->getResult(number);
    At at(getOnlyWrite(step.forward.loop, number).getLoc(), loop);
    residualSlots[stack] = addSlot(
        buildEmpty(at,
                   stackShape(schedule.getNumRows(ActionField::ActivationRow),
                              getShape(stack).drop_front()),
                   getElementTypeOrSelf(stack)));
  }
  for (Value init : loop.getInitArgs())
    sumSlots.push_back(addSlot(init));
  for (ArrayRef<unsigned> sums : step.sums) {
    for (unsigned sum : sums) {
      endResults.emplace_back(sum, EndResult(step, schedule, sum));
      state[sumSlots[sum]] = endResults.back().second.buildStart();
    }
  }
  for (const LayerCarries *carries : {&step.forward, &step.backward}) {
    for (unsigned sum : llvm::make_second_range(carries->sums)) {
      Value &init = state[sumSlots[sum]];
      At at(init.getLoc(), loop);
      init = buildSplat(at, stageRows.getLocalShape(init), getSplatValue(init));
    }
    if (carries->loop)
      addWeights(carries->loop);
  }
}

Value StageBuilder::lookUp(ActionField field) {
  Value &action = actions[field];
  At at = At::atBlockBegin(ticks.getLoc(), ticks.getBody());
  return action = action ? action
                         : ActionOp::create(at, at.getIndexType(), field,
                                            ticks.getInductionVar());
}

void StageBuilder::addPart(ActionField trips, ArrayRef<unsigned> slots,
                           Location loc, function_ref<void(Value)> fill) {
  if (slots.empty())
    return;
  auto getCurrent = [&] {
    return llvm::map_to_vector(slots,
                               [&](unsigned slot) { return state[slot]; });
  };
  b.setLoc(loc);
  auto part = scf::ForOp::create(
      b, ticks.getLowerBound(), lookUp(trips), ticks.getStep(), getCurrent(),
      [](OpBuilder &, Location, Value, ValueRange) {});
  b.setInsertionPointToEnd(part.getBody());
  update(slots, part.getRegionIterArgs());
  mapping.clear();
  rows.clear();
  offset = nullptr;
  mapping.map(loop.getInductionVar(), lookUp(trips == ActionField::ComputesLoss
                                                 ? ActionField::LossMicrobatch
                                                 : ActionField::Microbatch));
  for (auto [sum, slot] : llvm::zip(loop.getRegionIterArgs(), sumSlots))
    mapping.map(sum, state[slot]);
  for (auto [stack, slot] : residualSlots)
    mapping.map(stack, state[slot]);
  fill(part.getInductionVar());
  scf::YieldOp::create(b, getCurrent());
  update(slots, part.getResults());
  b.setInsertionPointAfter(part);
}

Value StageBuilder::getRow(ActionField first) {
  Value &row = rows[first];
  if (!row) {
    // It goes at the top of the part, which may be outside the op that needs
    // it.
    At at(b.getLoc(), b.getContext());
    if (offset)
      at.setInsertionPointAfterValue(offset);
    else
      at.setInsertionPointToStart(b.getBlock());
    row = buildIndexTensor(
        at, offset ? arith::AddIOp::create(at, lookUp(first), offset)
                   : lookUp(first));
  }
  return row;
}

void StageBuilder::redirect(Operation *lookup, Value table, ActionField first) {
  auto copy = cast<LookupOpInterface>(mapping.lookup(lookup));
  copy->setOperand(0, table);
  copy.getIndicesMutable().assign(getRow(first));
  copy->setAttr(kKeepsOrderAttr, b.getUnitAttr());
  if (isa<ScatterOp>(lookup))
    copy->getResult(0).setType(table.getType());
}

SmallVector<Value> StageBuilder::provide(ValueRange values) {
  llvm::SetVector<Operation *> missing;
  auto require = [&](Value input) {
    if (step.isInside(input) && !mapping.contains(input))
      missing.insert(input.getDefiningOp());
  };
  llvm::for_each(values, require);
  for (size_t i = 0; i < missing.size(); ++i)
    llvm::for_each(getInputs(missing[i]), require);
  // What a layer takes from outside comes before its own ops.
  auto ops = missing.takeVector();
  llvm::sort(ops, [&](Operation *x, Operation *y) {
    return x->getBlock() == y->getBlock() ? x->isBeforeInBlock(y)
                                          : x->getBlock() == loop.getBody();
  });
  for (Operation *op : ops) {
    b.clone(*op, mapping);
    op->walk([&](LookupOpInterface lookup) {
      Value table = lookup->getOperand(0);
      if (Value local = weights.lookup(lookup))
        redirect(lookup, local, ActionField::WeightRow);
      else if (residualSlots.contains(table))
        redirect(lookup, mapping.lookup(table), ActionField::ActivationRow);
      else if (auto write = writes.find(lookup); write != writes.end())
        redirect(lookup, mapping.lookup(table), write->second);
    });
  }
  return llvm::map_to_vector(
      values, [&](Value value) { return mapping.lookupOrDefault(value); });
}

void StageBuilder::update(ArrayRef<unsigned> slots, ValueRange values) {
  for (auto [slot, value] : llvm::zip(slots, values))
    state[slot] = value;
}

Value StageBuilder::readRing(unsigned slot, ActionField row) {
  Value value = buildRowRead(b, state[slot], getRow(row)), read = value;
  while (!read.getDefiningOp<GatherOp>())
    read = read.getDefiningOp()->getOperand(0);
  read.getDefiningOp()->setAttr(kKeepsOrderAttr, b.getUnitAttr());
  return value;
}

void StageBuilder::writeRing(unsigned slot, ActionField row, Value value) {
  state[slot] = buildRowWrite(b, state[slot], getRow(row), value);
  state[slot].getDefiningOp()->setAttr(kKeepsOrderAttr, b.getUnitAttr());
}

void StageBuilder::addEnd(ActionField trips, StepParts::Part part,
                          const LayerCarries &next, const Mailbox &mailbox,
                          function_ref<void()> mapInputs) {
  Slots slots = mailbox.incoming;
  auto values = llvm::map_to_vector(next.travelling, [&](unsigned i) {
    return scf::ForOp(next.loop).getInitArgs()[i];
  });
  llvm::append_range(values, next.passengers);
  for (unsigned sum : step.sums[part]) {
    slots.push_back(sumSlots[sum]);
    values.push_back(loop.getYieldedValues()[sum]);
  }
  addPart(trips, slots, loop.getLoc(), [&](Value) {
    mapInputs();
    update(slots, provide(values));
  });
}

void StageBuilder::enterLayer(const LayerCarries &carries, ActionField trips,
                              Value iteration) {
  scf::ForOp layers = carries.loop;
  Type index = b.getIndexType();
  auto mirror = [&](Value count, Value number) -> Value {
    if (layers != step.layers.backward)
      return number;
    return arith::SubIOp::create(
        b, arith::SubIOp::create(b, count, buildNumber(b, index, 1)), number);
  };
  offset = mirror(lookUp(trips), iteration);
  Value original =
      mirror(buildNumber(b, index, step.layers.count),
             arith::AddIOp::create(b, lookUp(ActionField::FirstLayer), offset));
  auto advance = [&](At &at, int64_t start, int64_t stride) -> Value {
    return arith::AddIOp::create(
        at, buildNumber(at, index, start),
        arith::MulIOp::create(at, original, buildNumber(at, index, stride)));
  };
  auto convert = [](At &at, Value number, Type type) -> Value {
    return type.isIndex() ? number
                          : arith::IndexCastOp::create(at, type, number);
  };
  Value counter = advance(b, *getConstantIntValue(layers.getLowerBound()),
                          *getConstantIntValue(layers.getStep()));
  mapping.map(layers.getInductionVar(),
              convert(b, counter, layers.getInductionVar().getType()));
  for (auto [number, progression] : carries.counters) {
    Value argument = layers.getRegionIterArg(number);
    Type type = getElementTypeOrSelf(argument);
    mapping.map(
        argument, buildElementwise(b, {}, type, {}, [&](At &at, ValueRange) {
          return convert(at, advance(at, progression.start, progression.step),
                         type);
        }));
  }
}

void StageBuilder::addLayers(const LayerCarries &carries,
                             const Mailbox &mailbox, ActionField trips,
                             ArrayRef<unsigned> numbers) {
  scf::ForOp layers = carries.loop;
  bool isLate = trips == ActionField::WeightLayers;
  Slots slots;
  SmallVector<Value> next;
  for (unsigned number : numbers) {
    next.push_back(layers.getYieldedValues()[number]);
    if (const auto *place = llvm::find(carries.travelling, number);
        place != carries.travelling.end()) {
      slots.push_back(mailbox.incoming[place - carries.travelling.begin()]);
      continue;
    }
    bool isSum = carries.sums.contains(number);
    slots.push_back(isSum ? sumSlots[carries.sums.lookup(number)]
                          : residualSlots.at(layers.getResult(number)));
    writes[getOnlyWrite(layers, number)] =
        isSum ? ActionField::WeightRow : ActionField::ActivationRow;
  }
  if (trips == ActionField::BackwardLayers) {
    slots.append(cotangentSlots);
    llvm::append_range(next, deferred.cotangents);
  }

  addPart(trips, slots, layers.getLoc(), [&](Value iteration) {
    enterLayer(carries, trips, iteration);
    for (auto [number, slot] : llvm::zip(numbers, slots))
      mapping.map(layers.getRegionIterArg(number), state[slot]);
    for (auto [passenger, slot] : llvm::zip(
             carries.passengers,
             ArrayRef(mailbox.incoming).drop_front(carries.travelling.size())))
      mapping.map(passenger, state[slot]);
    for (auto [cotangent, slot] :
         llvm::zip(deferred.cotangents, cotangentSlots))
      if (isLate)
        mapping.map(cotangent, readRing(slot, ActionField::CotangentRow));
    SmallVector<Value> made = provide(next);
    update(ArrayRef(slots).take_front(numbers.size()), made);
    for (auto [value, slot] :
         llvm::drop_begin(llvm::zip(made, slots), numbers.size()))
      writeRing(slot, ActionField::CotangentRow, value);
  });
}

void StageBuilder::addHold(ActionField trips, const Mailbox &mailbox) {
  addPart(trips, mailbox.incoming, loop.getLoc(), [&](Value) {
    for (auto [incoming, outgoing] :
         llvm::zip(mailbox.incoming, mailbox.outgoing))
      state[incoming] = state[outgoing];
  });
}

void StageBuilder::addLoss() {
  if (schedule.sharesLoss()) {
    addHold(ActionField::HoldsOutput, forward);
    addHold(ActionField::HoldsGradient, backward);
  }
  addPart(ActionField::EndsForward, outputSlots, step.forward.loop->getLoc(),
          [&](Value) {
            for (auto [ring, slot] : llvm::zip(outputSlots, forward.incoming))
              writeRing(ring, ActionField::OutputRow, state[slot]);
          });
  addEnd(ActionField::ComputesLoss, StepParts::Loss, step.backward, backward,
         [&] {
           for (auto [i, value] : llvm::enumerate(getLeaving(step.forward)))
             mapping.map(
                 value, schedule.sharesLoss()
                            ? state[forward.outgoing[i]]
                            : readRing(outputSlots[i], ActionField::OutputRow));
         });
}

void StageBuilder::fillTick() {
  SmallVector<std::tuple<unsigned, unsigned, Value>> transfers;
  for (auto [mailbox, carries] :
       {std::pair(&forward, &step.forward), {&backward, &step.backward}}) {
    bool isBackward = mailbox == &backward;
    for (auto [incoming, outgoing] :
         llvm::zip(mailbox->incoming, mailbox->outgoing)) {
      auto transfer =
          TransferOp::create(b, carries->loop->getLoc(), state[outgoing],
                             ticks.getInductionVar(), isBackward);
      transfer->setAttr(
          kReasonAttr,
          b.getStringAttr(
              isBackward
                  ? "a pipeline stage passes gradients back to the one before"
                  : "a pipeline stage passes activations on to the next"));
      transfers.emplace_back(incoming, outgoing, transfer);
    }
  }
  auto getResults = [&](const LayerCarries &carries) {
    auto numbers = llvm::to_vector(
        llvm::concat<const unsigned>(carries.travelling, carries.residuals));
    for (unsigned number : llvm::make_first_range(carries.sums))
      if (&carries == &step.forward ||
          !llvm::is_contained(deferred.sums, number))
        numbers.push_back(number);
    return numbers;
  };

  addEnd(ActionField::Embeds, StepParts::Embedding, step.forward, forward,
         [] {});
  addLayers(step.forward, forward, ActionField::ForwardLayers,
            getResults(step.forward));
  addLoss();
  if (step.backward.loop) {
    addLayers(step.backward, backward, ActionField::BackwardLayers,
              getResults(step.backward));
    addEnd(ActionField::EndsBackward, StepParts::EmbeddingGradient, {}, {},
           [&] {
             for (auto [value, slot] :
                  llvm::zip(getLeaving(step.backward), backward.incoming))
               mapping.map(value, state[slot]);
           });
    addLayers(step.backward, backward, ActionField::WeightLayers,
              deferred.sums);
  }
  for (auto [incoming, outgoing, received] : transfers)
    state[outgoing] = std::exchange(state[incoming], received);
}

void StageBuilder::replaceResults(ValueRange results) {
  for (const LayerCarries *carries : {&step.forward, &step.backward}) {
    for (auto [number, sum] : carries->sums) {
      ScatterOp write = getOnlyWrite(carries->loop, number);
      b.setLoc(write.getLoc());
      loop.getResult(sum).replaceAllUsesWith(
          stageRows.collect(b, results[sumSlots[sum]],
                            *findLayerRows(step, carries->loop, write)));
    }
  }
  for (const auto &[sum, end] : endResults)
    loop.getResult(sum).replaceAllUsesWith(
        end.buildTotal(results[sumSlots[sum]]));
}

void StageBuilder::run() {
  if (schedule.has(Action::Weights))
    deferred = WeightGradients(step);
  addState();
  Type index = b.getIndexType();
  Value zero = buildNumber(b, index, 0),
        end = buildNumber(b, index, schedule.getNumTicks()),
        one = buildNumber(b, index, 1);
  ticks = scf::ForOp::create(b, zero, end, one, state,
                             [](OpBuilder &, Location, Value, ValueRange) {});
  b.setInsertionPointToEnd(ticks.getBody());
  state.assign(ticks.getRegionIterArgs().begin(),
               ticks.getRegionIterArgs().end());
  fillTick();
  scf::YieldOp::create(b, ticks.getLoc(), state);
  b.setInsertionPoint(loop);
  replaceResults(ticks.getResults());
  loop.erase();
}

void spmd::buildTickLoop(const StepParts &step,
                         const PipelineSchedule &schedule, StageRows &rows) {
  StageBuilder(step, schedule, rows).run();
}
