//===- MpiCollectives.cpp - Collectives as calls of MPI -------------------===//
//
// A collective becomes a table of the boxes that go from device to device, and
// one loop in which each device sends and receives its own.
//
// Upstream lowers only one collective, `mpi.allreduce`, and it does not serve:
// it loses NaNs in a max, has no narrow floats, needs communicators that
// nothing can free, and in MLIR 22 names a symbol that Open MPI does not have.
//
//===----------------------------------------------------------------------===//

#include "MpiCollectives.h"
#include "Loops.h"
#include "Spmd/Dialect/Exchange.h"

#include "mlir/Dialect/MPI/IR/MPI.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::spmd;
using At = ImplicitLocOpBuilder;

/// Bounds the tables, which list every message of every device.
static constexpr int64_t kMaxDevicePairs = 1 << 18;
/// MPI counts in `int`.
static constexpr int64_t kMaxMessageBytes = INT32_MAX;

namespace {
/// Elements of a tensor, from `starts` on at distances of `steps`.
struct Box {
  Values sizes, starts, steps;

  Values locate(At &b, ValueRange point) const {
    Values position;
    for (auto [index, start, step] : llvm::zip(point, starts, steps))
      position.push_back(arith::AddIOp::create(
          b, start, arith::MulIOp::create(b, index, step)));
    return position;
  }
};

class Expander {
public:
  Expander(At &b, const MpiWorld &world) : b(b), world(world) {}

  Value exchange(ExchangeOpInterface op);
  /// The blocks of `shape` that `dims` give the members of a group, together.
  Value allGather(Value block, ArrayRef<Axes> dims, ArrayRef<int64_t> shape);
  /// The last blocks may be short, and are then padded.
  Value reduceScatter(Value whole, ArrayRef<Axes> dims, Combiner combiner);
  Value allReduce(AllReduceOp op);

  int64_t largestMessage = 0;

private:
  /// `dest`, with what `pieces` of `source` bring to this device.
  Value move(Value source, Value dest, std::vector<Piece> pieces,
             ArrayRef<int64_t> fromSteps, ArrayRef<int64_t> toSteps);
  /// A piece from each device to each member of its group, whose box `place`
  /// sets.
  std::vector<Piece> pairUp(const Axes &group,
                            function_ref<void(Piece &)> place) const;

  At &b;
  const MpiWorld &world;
};
} // namespace

static void pack(At &b, Value tensor, const Box &box, Value buffer) {
  buildLoops(b, box.sizes, {}, [&](At &at, ValueRange point, ValueRange) {
    Value element =
        tensor::ExtractOp::create(at, tensor, box.locate(at, point));
    memref::StoreOp::create(at, element, buffer, point);
    return Values();
  });
}

static Values unpack(At &b, Value buffer, const Box &box, Value tensor) {
  return buildLoops(b, box.sizes, tensor,
                    [&](At &at, ValueRange point, ValueRange dest) -> Values {
                      Value element = memref::LoadOp::create(at, buffer, point);
                      return {tensor::InsertOp::create(at, element, dest[0],
                                                       box.locate(at, point))};
                    });
}

/// The rows of all devices, each a sender, a receiver, the sizes and both
/// starts; and the first row of each device, and the end.
///
/// Every device takes its messages in one common order, so blocking calls
/// cannot deadlock. The order has rounds in which a device has just one peer.
static std::pair<Shape, Shape> makeTables(std::vector<Piece> pieces,
                                          int64_t devices) {
  auto getTurn = [&](const Piece &piece) {
    return std::pair((piece.sender + piece.receiver) % devices, piece.sender);
  };
  llvm::stable_sort(pieces, [&](const Piece &first, const Piece &second) {
    return getTurn(first) < getTurn(second);
  });
  std::vector<SmallVector<const Piece *, 0>> byDevice(devices);
  for (const Piece &piece : pieces) {
    byDevice[piece.sender].push_back(&piece);
    if (piece.receiver != piece.sender)
      byDevice[piece.receiver].push_back(&piece);
  }
  Shape rows, firsts{0};
  for (ArrayRef<const Piece *> own : byDevice) {
    for (const Piece *piece : own) {
      rows.append({piece->sender, piece->receiver});
      rows.append(piece->sizes);
      rows.append(piece->fromStarts);
      rows.append(piece->toStarts);
    }
    firsts.push_back(firsts.back() + own.size());
  }
  return {rows, firsts};
}

Value Expander::move(Value source, Value dest, std::vector<Piece> pieces,
                     ArrayRef<int64_t> fromSteps, ArrayRef<int64_t> toSteps) {
  using namespace arith;
  Type type = getElementTypeOrSelf(source);
  int64_t rank = getRank(source), width = 2 + 3 * rank;
  llvm::erase_if(pieces, [](const Piece &piece) {
    return llvm::is_contained(piece.sizes, 0);
  });
  if (pieces.empty())
    return dest;
  for (const Piece &piece : pieces)
    if (piece.sender != piece.receiver)
      largestMessage = std::max(largestMessage, llvm::product_of(piece.sizes) *
                                                    getByteWidth(type));
  auto [rows, firsts] =
      makeTables(std::move(pieces), world.mesh.getNumDevices());
  Value table = ConstantOp::create(
      b, b.getIndexTensorAttr(rows).reshape(
             RankedTensorType::get({firsts.back(), width}, b.getIndexType())));
  Value bounds = ConstantOp::create(b, b.getIndexTensorAttr(firsts));
  Value one = buildIndex(b, 1), tag = buildNumber(b, b.getI32Type(), 0);
  Value first = tensor::ExtractOp::create(b, bounds, world.rank);
  Value end = tensor::ExtractOp::create(
      b, bounds, Value(AddIOp::create(b, world.rank, one)));

  auto handle = [&](At &at, ValueRange number, ValueRange result) {
    Value row = AddIOp::create(at, first, number[0]);
    Values fields;
    for (int64_t column : llvm::seq(width))
      fields.push_back(tensor::ExtractOp::create(
          at, table, ValueRange{row, buildIndex(at, column)}));
    Value sender = fields[0], receiver = fields[1];
    ValueRange numbers = ValueRange(fields).drop_front(2);
    Values sizes = numbers.take_front(rank);
    Box from{sizes, numbers.slice(rank, rank), buildIndices(at, fromSteps)};
    Box to{sizes, numbers.take_back(rank), buildIndices(at, toSteps)};

    // Messages are bytes, since MPI has no type for some elements.
    Value size = buildIndex(at, getByteWidth(type));
    for (Value length : sizes)
      size = MulIOp::create(at, size, length);
    Value bytes = memref::AllocOp::create(
        at, MemRefType::get({ShapedType::kDynamic}, at.getI8Type()), size);
    Value buffer = memref::ViewOp::create(
        at, MemRefType::get(Shape(rank, ShapedType::kDynamic), type), bytes,
        buildIndex(at, 0), sizes);

    auto when = [&](CmpIPredicate relation, Value device,
                    function_ref<void(At &)> body) {
      buildIf(at, CmpIOp::create(at, relation, device, world.rank), {},
              [&](At &inside) {
                body(inside);
                return Values();
              });
    };
    auto toInt = [](At &inside, Value device) -> Value {
      return IndexCastOp::create(inside, inside.getI32Type(), device);
    };
    when(CmpIPredicate::eq, sender,
         [&](At &inside) { pack(inside, source, from, buffer); });
    when(CmpIPredicate::ne, receiver, [&](At &inside) {
      mpi::SendOp::create(inside, TypeRange(), bytes, tag,
                          toInt(inside, receiver), world.communicator);
    });
    when(CmpIPredicate::ne, sender, [&](At &inside) {
      mpi::RecvOp::create(inside, TypeRange(), bytes, tag,
                          toInt(inside, sender), world.communicator);
    });
    Values next = buildIf(
        at, CmpIOp::create(at, CmpIPredicate::eq, receiver, world.rank), result,
        [&](At &inside) { return unpack(inside, buffer, to, result[0]); });
    memref::DeallocOp::create(at, bytes);
    return next;
  };
  return buildLoops(b, Value(SubIOp::create(b, end, first)), dest, handle)[0];
}

Value Expander::exchange(ExchangeOpInterface op) {
  Exchange geometry = Exchange::get(op, world.mesh);
  Traffic traffic(geometry, world.mesh);
  Value result = op.getDest();
  for (auto [i, source] : llvm::enumerate(op.getSources())) {
    std::vector<Piece> own;
    llvm::copy_if(traffic.pieces, std::back_inserter(own),
                  [&](const Piece &piece) { return piece.source == i; });
    Shape fromSteps, toSteps;
    for (const Route &route : geometry.sources[i].routes) {
      fromSteps.push_back(route.fromStep);
      toSteps.push_back(route.toStep);
    }
    result = move(source, result, std::move(own), fromSteps, toSteps);
  }
  return result;
}

std::vector<Piece> Expander::pairUp(const Axes &group,
                                    function_ref<void(Piece &)> place) const {
  std::vector<Piece> pieces;
  for (int64_t sender : llvm::seq(world.mesh.getNumDevices()))
    for (int64_t receiver : group.getGroup(sender))
      place(pieces.emplace_back(sender, receiver));
  return pieces;
}

/// Appends where the block of `device` starts in a tensor of `shape`, and how
/// much of it is no padding.
static void addBlock(int64_t device, ArrayRef<Axes> dims,
                     ArrayRef<int64_t> shape, SmallVectorImpl<int64_t> &starts,
                     SmallVectorImpl<int64_t> &sizes) {
  for (auto [axes, size] : llvm::zip(dims, shape)) {
    int64_t block = axes.getBlockSize(size);
    starts.push_back(axes.getCoordinate(device) * block);
    sizes.push_back(std::clamp<int64_t>(size - starts.back(), 0, block));
  }
}

static Axes getGroup(ArrayRef<Axes> dims) {
  return Sharding{SmallVector<Axes, 4>(dims)}.getSplitAxes();
}

Value Expander::allGather(Value block, ArrayRef<Axes> dims,
                          ArrayRef<int64_t> shape) {
  std::vector<Piece> pieces = pairUp(getGroup(dims), [&](Piece &piece) {
    piece.fromStarts.resize(shape.size());
    addBlock(piece.sender, dims, shape, piece.toStarts, piece.sizes);
  });
  Shape ones(shape.size(), 1);
  return move(block, buildEmpty(b, shape, getElementTypeOrSelf(block)),
              std::move(pieces), ones, ones);
}

Value Expander::reduceScatter(Value whole, ArrayRef<Axes> dims,
                              Combiner combiner) {
  Axes group = getGroup(dims);
  Type type = getElementTypeOrSelf(whole);
  ArrayRef<int64_t> shape = getShape(whole);
  Shape block = Sharding{SmallVector<Axes, 4>(dims)}.getLocalShape(shape);
  auto stack = [](int64_t count, ArrayRef<int64_t> each) {
    Shape stacked{count};
    llvm::append_range(stacked, each);
    return stacked;
  };
  // The terms of a block arrive along a new first dimension.
  std::vector<Piece> pieces = pairUp(group, [&](Piece &piece) {
    piece.sizes = {1};
    piece.fromStarts = {0};
    piece.toStarts = {group.getCoordinate(piece.sender)};
    piece.toStarts.resize(shape.size() + 1);
    addBlock(piece.receiver, dims, shape, piece.fromStarts, piece.sizes);
  });
  Shape ones(shape.size() + 1, 1);
  Value terms = move(buildReshape(b, whole, stack(1, shape)),
                     buildEmpty(b, stack(group.getSize(), block), type),
                     std::move(pieces), ones, ones);

  // Narrow floats are rounded once, as our own runtime rounds them.
  Type wide = type.isF16() || type.isBF16() ? b.getF32Type() : type;
  auto convert = [](At &at, Value value, Type to) {
    return convertScalarToDtype(at, at.getLoc(), value, to, false);
  };
  Access totals(buildSplat(b, block, getNeutralValue(combiner, wide)),
                b.getMultiDimIdentityMap(ones.size()).dropResult(0));
  Value total =
      buildGeneric(b, ones.size(), {terms}, {totals},
                   [&](At &at, ValueRange x) {
                     return Values{buildCombination(at, combiner, x[1],
                                                    convert(at, x[0], wide))};
                   })
          .getResult(0);
  if (wide == type)
    return total;
  return buildElementwise(b, block, type, {total}, [&](At &at, ValueRange x) {
    return convert(at, x[0], type);
  });
}

Value Expander::allReduce(AllReduceOp op) {
  Axes group = world.mesh.resolve(op.getAxes());
  int64_t count = op.getType().getNumElements();
  if (group.empty() || count == 0)
    return op.getInput();
  Value flat = buildReshape(b, op.getInput(), count);
  Value share = reduceScatter(flat, group, op.getCombiner());
  return buildReshape(b, allGather(share, group, count), getShape(op));
}

/// How many devices one device may have to do with, at most.
static int64_t countPeers(Operation *op, const Mesh &mesh) {
  if (auto reduce = dyn_cast<AllReduceOp>(op))
    return mesh.resolve(reduce.getAxes()).getSize();
  if (auto gather = dyn_cast<AllGatherOp>(op))
    return getGroup(mesh.resolve(gather.getDims())).getSize();
  if (auto scatter = dyn_cast<ReduceScatterOp>(op))
    return getGroup(mesh.resolve(scatter.getDims())).getSize();
  Exchange geometry = Exchange::get(cast<ExchangeOpInterface>(op), mesh);
  int64_t peers = 0;
  for (const Exchange::Source &source : geometry.sources) {
    int64_t blocks = 1;
    for (auto [route, from, to] :
         llvm::zip(source.routes, source.localShape, geometry.localShape))
      blocks *= std::min<double>(route.from.getSize(),
                                 2 + std::abs(double(route.fromStep)) * to /
                                         std::max<int64_t>(from, 1));
    peers += blocks;
  }
  return peers;
}

FailureOr<Value> spmd::expandCollective(At &b, const MpiWorld &world,
                                        Operation *op) {
  const Mesh &mesh = world.mesh;
  if (int64_t pairs = mesh.getNumDevices() * countPeers(op, mesh);
      pairs > kMaxDevicePairs)
    return emitError(op->getLoc())
           << "'" << op->getName() << "' joins up to " << pairs
           << " pairs of devices; the conversion to MPI takes at most "
           << kMaxDevicePairs;
  Expander expander(b, world);
  Value result =
      llvm::TypeSwitch<Operation *, Value>(op)
          .Case([&](AllReduceOp op) { return expander.allReduce(op); })
          .Case([&](AllGatherOp op) {
            return expander.allGather(op.getInput(), mesh.resolve(op.getDims()),
                                      getShape(op));
          })
          .Case([&](ReduceScatterOp op) {
            return expander.reduceScatter(
                op.getInput(), mesh.resolve(op.getDims()), op.getCombiner());
          })
          .Case([&](ExchangeOpInterface op) { return expander.exchange(op); });
  if (expander.largestMessage > kMaxMessageBytes)
    return emitError(op->getLoc())
           << "'" << op->getName() << "' sends " << expander.largestMessage
           << " bytes in one message; MPI takes at most " << kMaxMessageBytes;
  return result;
}
