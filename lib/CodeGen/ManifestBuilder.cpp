//===- ManifestBuilder.cpp - Describe a program to the runtime ------------===//

#include "ManifestBuilder.h"
#include "Spmd/Cost/Resharder.h"
#include "Spmd/Dialect/Pipeline.h"
#include "Spmd/Utils/Program.h"
#include "Spmd/Utils/Structured.h"

#include "Spmd/Utils/NarrowTypes.h"
#include "mlir/Support/DebugStringHelper.h"
#include "llvm/ADT/StableHashing.h"

using namespace mlir;
using namespace mlir::spmd;
namespace runtime = spmd_runtime;

static runtime::Ints toInts(ArrayRef<int64_t> values) { return values.vec(); }

static runtime::ElementType describeElements(Type tensor) {
  using enum runtime::ElementType;
  Type type = getElementTypeOrSelf(tensor);
  if (isa<FloatType>(type))
    return type.isF16()                ? F16
           : type.isBF16()             ? BF16
           : type.isF32()              ? F32
           : type.isF64()              ? F64
           : isa<Float8E5M2Type>(type) ? F8E5M2
                                       : F8E4M3FN;
  if (type.isInteger(4))
    return I4;
  constexpr runtime::ElementType byWidth[] = {I8, I16, I32, I64};
  return type.isInteger(1) ? Bool : byWidth[llvm::Log2_64(getByteWidth(type))];
}

int64_t ManifestBuilder::addConstant(ElementsAttr elements) {
  auto [entry, isNew] = constantOffsets.try_emplace(elements, constants.size());
  if (isNew) {
    constants += *getElementBytes(elements);
    constants.resize(llvm::alignTo(constants.size(), kBufferAlignment));
  }
  return entry->second;
}

runtime::Tensor ManifestBuilder::describeTensor(DictionaryAttr attrs) {
  auto type =
      cast<RankedTensorType>(attrs.getAs<TypeAttr>(kGlobalAttr).getValue());
  Sharding sharding =
      mesh.resolve(attrs.getAs<ShardingAttr>(kShardingAttr), type.getRank());
  runtime::Tensor tensor{describeElements(type), attrs.contains(kUnsignedAttr),
                         toInts(type.getShape())};
  for (const Axes &axes : sharding.dims)
    tensor.dims.push_back(toRuntime(axes));
  tensor.partial = toRuntime(sharding.partial);
  tensor.combiner = runtime::Combiner(sharding.combiner);
  if (auto order = attrs.getAs<OrderAttr>(kOrderAttr)) {
    tensor.order = {order.getDim(), order.getShards(), order.getHot(),
                    addConstant(order.getPlaces())};
    tensor.shape[order.getDim()] = order.getNumRows();
  }
  return tensor;
}

/// A hash of what `function` computes. Unlike MLIR's own, it is the same in
/// every process.
static uint64_t getFingerprint(func::FuncOp function) {
  SmallVector<llvm::stable_hash> hashes;
  DenseMap<Attribute, llvm::stable_hash> known;
  auto addAttr = [&](Attribute attr) {
    auto [entry, isNew] = known.try_emplace(attr);
    if (isNew) {
      auto elements = dyn_cast<ElementsAttr>(attr);
      std::optional<std::string> bytes = elements && !elements.isSplat()
                                             ? getElementBytes(elements)
                                             : std::nullopt;
      entry->second = llvm::xxh3_64bits(bytes ? *bytes : debugString(attr));
    }
    hashes.push_back(entry->second);
  };
  DenseMap<Value, unsigned> numbers;
  function.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) {
    addAttr(op->getName().getIdentifier());
    NamedAttrList inherent;
    op->getName().populateInherentAttrs(op, inherent);
    for (NamedAttribute attr : inherent)
      addAttr(attr.getValue());
    for (Value value : llvm::concat<Value>(ValueRange(op->getOperands()),
                                           ValueRange(op->getResults()))) {
      hashes.push_back(
          numbers.try_emplace(value, numbers.size()).first->second);
      if (auto argument = dyn_cast<BlockArgument>(value))
        hashes.push_back(argument.getArgNumber());
    }
  });
  return llvm::stable_hash_combine(hashes);
}

ManifestBuilder::ManifestBuilder(func::FuncOp function,
                                 const Schedule &schedule, const Mesh &mesh)
    : mesh(mesh), calls(mesh, /*listsPieces=*/true) {
  manifest.devices = mesh.getNumDevices();
  manifest.arenaBytes = schedule.arenaBytes;
  manifest.fingerprint = getFingerprint(function);
  for (unsigned i : llvm::seq(function.getNumArguments()))
    manifest.arguments.push_back(describeTensor(function.getArgAttrDict(i)));
  for (auto [i, buffer] : llvm::enumerate(schedule.results)) {
    runtime::Tensor &result = manifest.results.emplace_back(
        describeTensor(function.getResultAttrDict(i)));
    const Buffer &home = schedule.getHome(buffer);
    (home.home == Buffer::Home::Argument ? result.argument : result.offset) =
        home.position;
  }
}

runtime::Part ManifestBuilder::describeBlocks(Operation *op,
                                              const Axes &group) const {
  Value small = op->getOperand(0), large = op->getResult(0);
  if (isa<ReduceScatterOp>(op))
    std::swap(small, large);
  runtime::Part part{describeElements(small.getType()),
                     toInts(getShape(small))};
  if (isa<AllReduceOp>(op))
    return part;
  part.strides = toInts(getRowMajorStrides(getShape(large)));
  auto gather = dyn_cast<AllGatherOp>(op);
  auto dims = mesh.resolve(gather ? gather.getDims()
                                  : cast<ReduceScatterOp>(op).getDims());
  for (int64_t member : group.getGroup()) {
    int64_t &offset = part.offsets.emplace_back();
    for (auto [axes, block, stride] : llvm::zip(dims, part.block, part.strides))
      offset += axes.getCoordinate(member) * block * stride;
  }
  return part;
}

runtime::Part ManifestBuilder::describeTransfer(TransferOp op,
                                                const Axes &stages) const {
  PipelineSchedule schedule = PipelineSchedule::of(op);
  runtime::Part part{describeElements(op.getType())};
  runtime::Placement dense{0, {1}};
  for (int64_t device : llvm::seq(mesh.getNumDevices())) {
    int64_t stage =
        schedule.getSender(op.getDirection(), stages.getCoordinate(device));
    part.pieces.push_back({{stages.withCoordinate(device, stage),
                            {op.getType().getNumElements()},
                            dense,
                            dense}});
  }
  return part;
}

void ManifestBuilder::addPieces(ExchangeOpInterface op,
                                std::optional<unsigned> round,
                                runtime::Collective &call) {
  Exchange exchange = Exchange::get(op, mesh);
  size_t first = call.parts.size();
  runtime::Part empty{describeElements(op.getDest().getType())};
  if (getRegularAllToAll(op, mesh)) {
    runtime::Part &part = call.parts.emplace_back(empty);
    for (const Route &route : exchange.sources.front().routes)
      part.resplits.push_back(
          {route.count, toRuntime(route.from), toRuntime(route.to)});
    return;
  }
  empty.pieces.resize(mesh.getNumDevices());
  call.parts.resize(first + exchange.sources.size(), empty);
  for (runtime::Part &part : llvm::drop_begin(call.parts, first + 1))
    part.sharesTarget = true;

  for (const Piece &piece : calls.getTraffic(op).pieces) {
    if (round && piece.round != *round)
      continue;
    const Exchange::Source &source = exchange.sources[piece.source];
    runtime::Piece &box =
        call.parts[first + piece.source].pieces[piece.receiver].emplace_back();
    box = {piece.sender, toInts(piece.sizes)};
    Shape from = getRowMajorStrides(source.localShape);
    Shape to = getRowMajorStrides(exchange.localShape);
    for (auto [dim, route] : llvm::enumerate(source.routes)) {
      box.from.offset += piece.fromStarts[dim] * from[dim];
      box.from.strides.push_back(route.fromStep * from[dim]);
      box.to.offset += piece.toStarts[dim] * to[dim];
      box.to.strides.push_back(route.toStep * to[dim]);
    }
  }
}

static void describeRagged(RaggedAllToAllOp op, const Mesh &mesh,
                           runtime::Collective &call) {
  call.parts = {
      {describeElements(op.getType()), toInts(getShape(op).drop_front())},
      {runtime::ElementType::I32, toInts(getShape(op.getSends()))}};
  call.ragged = {{toRuntime(mesh.resolve(op.getAxes())),
                  getShape(op.getInput()).front(), getShape(op).front(),
                  int64_t(op.getExpectedRows())}};
}

SmallVector<int64_t> ManifestBuilder::addCollectives(const Task &task) {
  Axes group = calls.getGroup(task.op);
  auto described = calls.describe(task.collectives);
  bool isPermute = isa<CollectivePermuteOp, TransferOp>(task.op);
  SmallVector<int64_t> numbers;
  for (unsigned round :
       llvm::seq<unsigned>(std::max<size_t>(described.size(), 1))) {
    numbers.push_back(manifest.collectives.size());
    runtime::Collective &call = manifest.collectives.emplace_back();
    call = {
        runtime::Kind(cast<CollectiveOpInterface>(task.op).getKind()),
        toRuntime(group),
        runtime::Combiner(cast<CollectiveOpInterface>(task.op).getCombiner())};
    call.isOverlapped = task.isAsync;
    call.isPointToPoint = isa<TransferOp>(task.op);
    if (isPermute && !described.empty())
      call.farthest = toInts(described[round].getDevices());
    for (Operation *op : task.collectives) {
      if (auto exchange = dyn_cast<ExchangeOpInterface>(op))
        addPieces(exchange, isPermute ? std::optional(round) : std::nullopt,
                  call);
      else if (auto transfer = dyn_cast<TransferOp>(op))
        call.parts.push_back(describeTransfer(transfer, group));
      else if (auto ragged = dyn_cast<RaggedAllToAllOp>(op))
        describeRagged(ragged, mesh, call);
      else
        call.parts.push_back(describeBlocks(op, group));
    }
  }
  return numbers;
}

int64_t ManifestBuilder::addProduct(const Task &task, int64_t lhsKey,
                                    int64_t rhsKey) {
  runtime::Product &product = manifest.products.emplace_back(*task.product);
  product.inputType = describeElements(getLibraryType(task.op));
  product.resultType =
      describeElements((task.sum ? task.sum : task.op->getResult(0)).getType());
  product.needsFullPrecision = task.op->hasAttr(kFullPrecisionAttr);
  product.lhsKey = lhsKey;
  product.rhsKey = rhsKey;
  return manifest.products.size() - 1;
}

int64_t ManifestBuilder::addGroupedProduct(const Task &task) {
  auto op = cast<GroupedMatmulOp>(task.op);
  int64_t m = op.getNumRows(), k = getShape(op.getLhs()).back(),
          n = getShape(op).back(), groups = op.getNumGroups(),
          batch = llvm::product_of(getShape(op.getSizes()).drop_back());
  runtime::Product product{describeElements(getLibraryType(op)),
                           describeElements(op.getType())};
  product.needsFullPrecision = op->hasAttr(kFullPrecisionAttr);
  if (op.sumsRows()) {
    std::tie(product.m, product.n, product.k) =
        std::tuple(runtime::Loop{k, 1, 0, n}, runtime::Loop{n, 0, 1, 1},
                   runtime::Loop{m, k, n, 0});
    product.batch = {{batch, m * k, m * n, groups * k * n},
                     {groups, 0, 0, k * n}};
  } else {
    bool isTransposed = op.getTransposed();
    std::tie(product.m, product.n, product.k) = std::tuple(
        runtime::Loop{m, k, 0, n}, runtime::Loop{n, 0, isTransposed ? k : 1, 1},
        runtime::Loop{k, 1, isTransposed ? 1 : n, 0});
    product.batch = {{batch, m * k, groups * k * n, m * n},
                     {groups, 0, k * n, 0}};
  }
  manifest.products.push_back(product);
  return manifest.products.size() - 1;
}

int64_t ManifestBuilder::addAttention(const Task &task) {
  auto op = cast<AttentionOp>(task.op);
  runtime::Attention &call = manifest.attentions.emplace_back(*task.attention);
  call.type = describeElements(op.getQuery().getType());
  call.isUnique = op.getUnique();
  call.biasType =
      op.getBias() ? describeElements(op.getBias().getType()) : call.type;
  return manifest.attentions.size() - 1;
}
