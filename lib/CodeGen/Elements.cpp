//===- Elements.cpp - Emit one element of a value -------------------------===//

#include "Elements.h"
#include "Spmd/Rules/Shardable.h"
#include "Spmd/Rules/Storage.h"
#include "Spmd/Utils/Structured.h"

#include "mlir/Analysis/SliceAnalysis.h"
#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::spmd;

Indices spmd::apply(AffineMap map, ArrayRef<AffineExpr> loops) {
  return llvm::map_to_vector(map.getResults(), [&](AffineExpr expr) {
    return expr.replaceDims(loops);
  });
}

ElementEmitter::ElementEmitter(ImplicitLocOpBuilder &b, const Mesh &mesh,
                               const Schedule &schedule, const Task &task)
    : scalars(b, mesh, b.getBlock()->getArgument(0)), b(b), schedule(schedule),
      task(&task), entry(b.getBlock()) {}

void ElementEmitter::setTask(const Task &next) {
  task = &next;
  known.clear();
}

Value ElementEmitter::getParameter(Parameter parameter, Type type) {
  size_t position = llvm::find(parameters, parameter) - parameters.begin();
  if (position == parameters.size()) {
    parameters.push_back(parameter);
    entry->addArgument(type, b.getLoc());
  }
  return entry->getArgument(position + 1);
}

Value ElementEmitter::getBase(const View &view) {
  return getParameter(schedule.buffers[view.buffer].leader,
                      LLVM::LLVMPointerType::get(b.getContext()));
}

Value ElementEmitter::getExtra(spmd_runtime::Extra extra) {
  return getParameter(extra, LLVM::LLVMPointerType::get(b.getContext()));
}

Value ElementEmitter::getIndexParameter(Bound bound) {
  return scalars.fromWord(getParameter(bound, b.getI64Type()),
                          b.getIndexType());
}

Value ElementEmitter::addConstantParameter(int64_t value) {
  parameters.emplace_back(value);
  return scalars.fromWord(entry->addArgument(b.getI64Type(), b.getLoc()),
                          b.getIndexType());
}

Shape ElementEmitter::countContiguousReads(
    ArrayRef<int64_t> sizes, function_ref<void(ArrayRef<AffineExpr>)> emit) {
  Block trial;
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(&trial);
  size_t first = variables.size();
  Indices loops;
  while (loops.size() < sizes.size())
    loops.push_back(addVariable(scalars.getIndex(0)));
  offsets.clear();
  lookedUp.clear();
  inScope([&] { emit(loops); });

  Shape reads(sizes.size());
  for (const Offset &offset : offsets.values()) {
    std::optional<LinearIndex> index = getLinearForm(offset);
    if (!index)
      continue;
    auto strides = ArrayRef(index->coefficients).slice(first, sizes.size());
    // A table has no stride in the loops that pick its rows.
    bool isTable = llvm::any_of(lookedUp, [&](unsigned variable) {
      return index->coefficients[variable] != 0;
    });
    int64_t count = 1;
    for (auto [size, stride] : llvm::zip(sizes, strides))
      count *= stride || isTable ? size : 1;
    for (auto [total, size, stride] : llvm::zip(reads, sizes, strides))
      total += size > 1 && std::abs(stride) == 1 ? count : 0;
  }
  variables.truncate(first);
  offsets.clear();
  return reads;
}

Value ElementEmitter::emitIsIdle(Value neutral,
                                 function_ref<Value(AffineExpr)> emit,
                                 Values &rows) {
  using namespace arith;
  Value anyIndex = LLVM::FreezeOp::create(b, buildNumber(b, b.getI64Type(), 0));
  Value no = isAnyFound = buildNumber(b, b.getI1Type(), 0), element;
  inScope([&] {
    element = emit(addVariable(scalars.convert(anyIndex, b.getIndexType())));
  });
  rows.append(std::exchange(unreadRows, {}));
  Type type = ScalarEmitter::getWideType(element.getType());
  element = scalars.convert(element, type);
  neutral = scalars.convert(neutral, type);
  Value isNeutral =
      isa<FloatType>(type)
          ? CmpFOp::create(b, CmpFPredicate::OEQ, element, neutral).getResult()
          : CmpIOp::create(b, CmpIPredicate::eq, element, neutral);
  auto isIdle =
      SelectOp::create(b, std::exchange(isAnyFound, nullptr), no, isNeutral);
  SetVector<Operation *> varying;
  getForwardSlice(anyIndex, &varying);
  return varying.contains(isIdle) ? no : isIdle.getResult();
}

AffineExpr ElementEmitter::addVariable(Value index) {
  variables.push_back(index);
  return b.getAffineDimExpr(variables.size() - 1);
}

Value ElementEmitter::evaluate(AffineExpr expr) {
  return affine::expandAffineExpr(b, b.getLoc(), expr, variables, {});
}

void ElementEmitter::inScope(function_ref<void()> emit) {
  auto outer = known;
  emit();
  known = std::move(outer);
}

Value ElementEmitter::getOffset(const View &view,
                                ArrayRef<AffineExpr> indices) {
  AffineExpr offset = b.getAffineConstantExpr(view.offset);
  for (const auto &[axes, stride] : view.deviceStrides)
    offset = offset + addVariable(scalars.getCoordinate(axes)) * stride;
  for (auto [index, stride] : llvm::zip_equal(indices, view.strides))
    offset = offset + index * stride;
  Value index = scalars.convert(evaluate(offset), b.getI64Type());
  offsets[index] = {offset, view.buffer};
  return index;
}

Value ElementEmitter::getAddress(Type type, const View &view,
                                 ArrayRef<AffineExpr> indices) {
  Value base = getBase(view);
  return scalars.getAddress(type, base, getOffset(view, indices));
}

Value ElementEmitter::load(Type type, const View &view,
                           ArrayRef<AffineExpr> indices) {
  Value base = getBase(view);
  return scalars.load(type, base, getOffset(view, indices));
}

void ElementEmitter::store(Value value, const View &view,
                           ArrayRef<AffineExpr> indices) {
  Value base = getBase(view);
  scalars.store(value, base, getOffset(view, indices));
}

Values ElementEmitter::emitBody(Block &body, ValueRange arguments,
                                ArrayRef<AffineExpr> loops) {
  IRMapping mapping;
  mapping.map(body.getArguments(), arguments);
  auto lookup = [&](Value value) -> Value {
    if (Value mapped = mapping.lookupOrNull(value))
      return mapped;
    if (auto constant = value.getDefiningOp<arith::ConstantOp>())
      return scalars.emit(constant, {}).front();
    return scalars.fromWord(getParameter(value, b.getI64Type()),
                            value.getType());
  };
  for (Operation &op : body.without_terminator()) {
    if (auto index = dyn_cast<linalg::IndexOp>(op))
      mapping.map(index.getResult(), evaluate(loops[index.getDim()]));
    else
      mapping.map(
          op.getResults(),
          scalars.emit(&op, llvm::map_to_vector(op.getOperands(), lookup)));
  }
  return llvm::map_to_vector(body.back().getOperands(), lookup);
}

Values ElementEmitter::getElements(ValueRange tensors, ArrayRef<AffineMap> maps,
                                   ArrayRef<AffineExpr> loops) {
  Values elements;
  for (auto [tensor, map] : llvm::zip(tensors, maps))
    elements.push_back(getElement(tensor, apply(map, loops)));
  return elements;
}

std::pair<Indices, Value>
ElementEmitter::getTablePosition(Value table, ValueRange indices,
                                 ArrayAttr attrs, ArrayRef<AffineExpr> loops) {
  auto maps = llvm::to_vector(attrs.getAsValueRange<AffineMapAttr>());
  Values values = getElements(indices, ArrayRef(maps).drop_front(), loops);
  Value isInside = buildNumber(b, b.getI1Type(), 1);
  Indices position;
  for (auto [expr, size] : llvm::zip(maps[0].getResults(), getShape(table))) {
    auto symbol = dyn_cast<AffineSymbolExpr>(expr);
    if (!symbol) {
      position.push_back(expr.replaceDims(loops));
      continue;
    }
    // An index that was computed from padding may be poison.
    Value index =
        scalars.convert(LLVM::FreezeOp::create(b, values[symbol.getPosition()]),
                        b.getIndexType());
    Value fits = arith::CmpIOp::create(b, arith::CmpIPredicate::ult, index,
                                       scalars.getIndex(size));
    isInside = arith::AndIOp::create(b, isInside, fits);
    lookedUp.push_back(variables.size());
    position.push_back(addVariable(
        arith::SelectOp::create(b, fits, index, scalars.getIndex(0))));
  }
  return {position, isInside};
}

Indices spmd::getSourcePosition(const ShardingRule &rule,
                                ArrayRef<AffineExpr> indices, AffineExpr zero) {
  // An inlined view merges no dimensions, so each has at most one factor.
  Indices factors(rule.factors.size(), zero), position;
  for (auto [dim, index] : llvm::zip(rule.results[0].dims, indices))
    if (!dim.factors.empty())
      factors[dim.factors.front()] = index;
  for (const DimRule &dim : rule.operands[0].dims) {
    AffineExpr index = zero;
    for (unsigned factor : dim.factors)
      index = index * rule.factors[factor].size + factors[factor];
    position.push_back(index * dim.step + dim.offset);
  }
  return position;
}

Value ElementEmitter::compute(Operation *op, ArrayRef<AffineExpr> indices) {
  Value result = op->getResult(0);
  Type type = getElementTypeOrSelf(result);
  if (isUndefined(result))
    return buildNumber(b, type, 0);
  if (TypedAttr splat = getSplatValue(result))
    return arith::ConstantOp::create(b, splat);
  if (auto generic = dyn_cast<linalg::GenericOp>(op)) {
    SmallVector<AffineMap> maps = generic.getIndexingMapsArray();
    Indices loops =
        apply(inverseAndBroadcastProjectedPermutation(maps.back()), indices);
    return emitBody(*generic.getBody(),
                    getElements(op->getOperands(), maps, loops), loops)
        .front();
  }
  if (auto gather = dyn_cast<GatherOp>(op)) {
    // Its indices may be looked up too, and those have to be real.
    Value others = std::exchange(isAnyFound, nullptr);
    auto [position, isInside] = getTablePosition(
        gather.getTable(), gather.getIndices(), gather.getMaps(), indices);
    Value missing =
        arith::ConstantOp::create(b, getNeutralValue(Combiner::Sum, type));
    if (others) {
      isAnyFound = arith::OrIOp::create(b, others, isInside);
      if (const View *table = findLeaf(gather.getTable()))
        unreadRows.push_back(getAddress(type, *table, position));
      return missing;
    }
    return arith::SelectOp::create(
        b, isInside, getElement(gather.getTable(), position), missing);
  }

  Value source = op->getOperand(0);
  auto slice = dyn_cast<SliceOp>(op);
  if (!slice)
    return getElement(source, getSourcePosition(getShardingRule(op), indices,
                                                b.getAffineConstantExpr(0)));
  Indices position(indices);
  for (auto [axes, index, block, size] :
       llvm::zip(scalars.mesh.resolve(slice.getDims()), position,
                 getShape(result), getShape(source))) {
    if (!axes.empty())
      index = index + addVariable(scalars.getCoordinate(axes)) * block;
    if (block * axes.getSize() != size)
      index = addVariable(arith::MinUIOp::create(b, evaluate(index),
                                                 scalars.getIndex(size - 1)));
  }
  return getElement(source, position);
}

const View *ElementEmitter::findLeaf(Value tensor) const {
  for (auto [input, source] : llvm::zip(task->group.inputs, task->sources))
    if (input.value == tensor)
      return &source;
  return nullptr;
}

Value ElementEmitter::getElement(Value tensor, ArrayRef<AffineExpr> indices) {
  SmallVector<const void *> key{tensor.getAsOpaquePointer()};
  for (AffineExpr index : indices)
    key.push_back(index.getAsOpaquePointer());
  if (auto found = known.find(key); found != known.end())
    return found->second;
  const View *leaf = findLeaf(tensor);
  Value element = leaf ? load(getElementTypeOrSelf(tensor), *leaf, indices)
                       : compute(tensor.getDefiningOp(), indices);
  return known[key] = element;
}
