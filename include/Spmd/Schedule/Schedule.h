//===- Schedule.h - What one device does, and where -------------*- C++ -*-===//
//
// A schedule is the per-device program as a list of tasks on buffers. Lowering
// emits exactly these tasks and the report counts them, so the two agree.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_SCHEDULE_SCHEDULE_H
#define SPMD_SCHEDULE_SCHEDULE_H

#include "Spmd/Cost/Cluster.h"
#include "Spmd/Dialect/Exchange.h"
#include "Spmd/Schedule/Fusion.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "spmd/Attention.h"
#include "spmd/Manifest.h"

namespace mlir::spmd {

/// The offset of a row whose number the host knows, as that of a loop's
/// counter. The number is `start + scale * scalar`, and is below `numRows`.
struct RowOffset {
  Value scalar;
  int64_t start, scale, numRows;
  int64_t strideBytes = 0;
};

/// Where the elements of a tensor are. Offsets and strides are in elements.
struct View {
  unsigned buffer;
  int64_t offset = 0;
  Shape strides;
  /// Each adds its stride times the device's coordinate to the offset.
  SmallVector<std::pair<Axes, int64_t>, 0> deviceStrides;

  /// Whether it is the start of its buffer, row-major.
  bool isDense(ArrayRef<int64_t> shape) const;
};

Shape getRowMajorStrides(ArrayRef<int64_t> shape);

/// Every buffer but a row starts at a multiple of this many bytes.
constexpr int64_t kBufferAlignment = 64;

/// The memory of one value. Several may come to share one home.
struct Buffer {
  /// A `Row` lies in another buffer, its stack, such as one layer's part of the
  /// weights of a scan.
  enum class Home { Arena, Argument, Constant, Row };
  Home home = Home::Arena;
  int64_t bytes;
  /// The offset in the arena, or the number of the argument or of the stack.
  int64_t position = 0;
  /// What it holds. For a constant, that gives the elements.
  Value value;
  /// The buffer that stands for all that share its home.
  unsigned leader;
  /// The tasks through which its home is in use, if it is a leader.
  int64_t first = 0, last = -1;
  RowOffset row = {};
};

struct Task {
  enum class Kind {
    /// Writes each value of `group`, read through `map` over `sizes`, to its
    /// target.
    Evaluate,
    /// Runs `op`: a reduction, a scatter, a scan or a sort.
    Kernel,
    /// Counts the rows that the gather or scatter `op` finds in its table.
    CountLookups,
    /// The same, where the host knows that it finds one.
    CountRow,
    /// Runs `op` as a library's routine, on sources that are all in memory.
    LibraryCall,
    /// Runs the `collectives`, each from its sources to its target, as one
    /// call. If it `isAsync`, only starts them.
    Collective,
    /// Ends the oldest call that is under way, and has the views of its task.
    Wait,
    /// Runs `op`, which makes a scalar.
    Scalar,
    /// These mark the start and the end of `region` of the loop or branch `op`.
    Enter,
    Leave,
    /// It only keeps buffers alive, or is a copy that proved needless.
    Nothing
  };
  Kind kind;
  Operation *op = nullptr;
  /// For a kernel, the sources are the inputs of `group`. A sort's last target
  /// is its scratch space.
  SmallVector<View, 0> sources, targets;
  /// What a kernel stores, or if it runs `op`, the operands that it reads.
  FusionGroup group;
  AffineMap map;
  Shape sizes;
  /// If set, the type that the values of `group` are widened to.
  Type storedType;
  /// If the routine is the GEMM of BLAS, its arguments.
  std::optional<spmd_runtime::Product> product;
  /// If that GEMM adds to a sum in place, the sum. It is then the target, in
  /// place of the op's result.
  Value sum;
  /// If it is fused attention, its arguments but for the element types.
  std::shared_ptr<spmd_runtime::Attention> attention;
  SmallVector<Operation *, 0> collectives;
  bool isAsync = false;
  unsigned region = 0;
  /// If not 0, one kernel runs this task and its neighbours a row at a time, so
  /// that a row is read from memory once. It is how many rows there are.
  int64_t numRows = 0;
  /// Whether that kernel runs the task before this one too.
  bool isJoined = false;

  /// How often it runs in a step, taking an unknown trip count as 1. In a
  /// pipeline, that is on the stage that runs it most.
  int64_t count = 1;
};

spmd_runtime::Axes toRuntime(const Axes &axes);

/// Checks that every op of a per-device function can be lowered, but for those
/// that `isLeftToHost` accepts and their contents.
LogicalResult verifyLowerable(func::FuncOp function,
                              function_ref<bool(Operation *)> isLeftToHost);

struct Schedule {
  /// Fails on an op that cannot be lowered, unless the host is to lower it.
  static FailureOr<Schedule> build(func::FuncOp function, const Mesh &mesh,
                                   bool takesForeignOps = false);

  /// The same, but takes such an op for a kernel.
  static Schedule estimate(func::FuncOp function, const Mesh &mesh);

  std::vector<Task> tasks;
  std::vector<Buffer> buffers;
  /// The buffer of each result.
  SmallVector<unsigned> results;
  int64_t argumentBytes = 0, arenaBytes = 0;
  /// Of the copies that `spmd.copies_results` says the caller makes.
  int64_t copiedBytes = 0;
  /// Whether every `count` is known.
  bool isExact = true;
  /// Whether data says how many rows are sent or multiplied.
  bool isRouted = false;

  const Buffer &getHome(unsigned buffer) const {
    return buffers[buffers[buffer].leader];
  }
  /// Whether `buffer` was made as a row. Others may come to share a row's home.
  bool isRow(unsigned buffer) const {
    return buffers[buffer].home == Buffer::Home::Row;
  }
  /// The outermost stack of such a row. Any other buffer is its own.
  unsigned getStack(unsigned buffer) const;
  /// What the address of `buffer` is a multiple of.
  int64_t getAlignment(unsigned buffer) const;
  /// The task of that number, and those after it that are joined to it.
  ArrayRef<Task> getJoinedTasks(size_t first) const;
  /// A line for each task, with the buffers that it reads and writes.
  void print(raw_ostream &os) const;
  int64_t getPeakBytes() const {
    return argumentBytes + arenaBytes + copiedBytes;
  }
};

/// Describes collectives as the calls that the runtime makes for them.
class CallDescriber {
public:
  /// Unless it `listsPieces`, it may leave out of the traffic of a large mesh
  /// the groups that only repeat the first.
  explicit CallDescriber(const Mesh &mesh, bool listsPieces = false);

  struct Described {
    Call call;
    /// Of a permute.
    std::pair<int64_t, int64_t> farthest = {};

    /// The group of device 0, or for a permute, its farthest pair.
    SmallVector<int64_t> getDevices() const {
      if (call.kind == CollectiveKind::Permute)
        return {farthest.first, farthest.second};
      return call.group.getGroup();
    }
  };
  /// The calls of a collective task: one, or a permute's rounds. None if
  /// nothing leaves a device.
  SmallVector<Described, 1> describe(ArrayRef<Operation *> collectives);
  /// Whether `next` can share a call with `first`, if it does not depend on it.
  bool canJoin(Operation *first, Operation *next);
  const Traffic &getTraffic(ExchangeOpInterface op);
  Axes getGroup(Operation *op);

private:
  const Mesh &mesh;
  Traffic::Scope scope;
  DenseMap<std::pair<Attribute, Type>, std::unique_ptr<Traffic>> traffic;
};

} // namespace mlir::spmd

#endif // SPMD_SCHEDULE_SCHEDULE_H
