//===- Lowering.cpp - Emit the step function ------------------------------===//

#include "Spmd/Lowering/Lowering.h"
#include "CpuKernels.h"
#include "ManifestBuilder.h"
#include "Spmd/Dialect/Program.h"
#include "Spmd/Dialect/Structured.h"
#include "ToLLVM.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::spmd;
using LLVM::LLVMFuncOp;
using Kind = Step::Kind;

namespace {
/// The kernels of a module. Equal ones, as of repeated layers, are kept once.
class KernelLibrary {
public:
  explicit KernelLibrary(ModuleOp module) : module(module) {}
  /// Takes `kernel`, which is in no module, and returns it or its equal.
  LLVMFuncOp add(LLVMFuncOp kernel);

private:
  ModuleOp module;
  std::map<size_t, SmallVector<LLVMFuncOp, 1>> byHash;
  unsigned count = 0;
};

class StepEmitter {
public:
  StepEmitter(func::FuncOp function, const Schedule &schedule, const Mesh &mesh,
              KernelLibrary &kernels)
      : function(function), schedule(schedule), mesh(mesh), kernels(kernels),
        manifest(function, schedule, mesh), b(function.getLoc(), function),
        pointerType(LLVM::LLVMPointerType::get(b.getContext())) {}
  void run();

private:
  void emitStep(const Step &step);
  Value emitKernelCall(const Step &step);
  void emitCollectives(const Step &step);
  void enter(const Step &step);
  void leave(const Step &step);
  Value getHome(unsigned buffer);
  Value getAddress(const View &view, Value tensor);
  Value getNumber(int64_t value) {
    return buildNumber(b, b.getI64Type(), value);
  }
  /// The lowered forms of those of `values` that are scalars.
  Values getScalars(ValueRange values);
  void mapScalars(ValueRange values, ValueRange lowered);
  LLVM::GlobalOp addGlobal(const Twine &name, Type type, Attribute value,
                           LLVM::Linkage linkage);

  func::FuncOp function;
  const Schedule &schedule;
  const Mesh &mesh;
  KernelLibrary &kernels;
  ManifestBuilder manifest;
  ImplicitLocOpBuilder b;
  Type pointerType;

  std::optional<ScalarEmitter> scalars;
  Value rank, arguments, arena;
  /// Room for the buffer pointers of any one collective.
  Value pointers;
  IRMapping mapping;
  DenseMap<Attribute, LLVM::GlobalOp> constants;
};
} // namespace

LLVMFuncOp KernelLibrary::add(LLVMFuncOp kernel) {
  llvm::hash_code hash = 0;
  kernel.getBody().walk([&](Operation *op) {
    hash = llvm::hash_combine(hash, op->getName(), op->hashProperties());
  });
  for (LLVMFuncOp other : byHash[hash]) {
    if (!OperationEquivalence::isRegionEquivalentTo(
            &kernel.getBody(), &other.getBody(),
            OperationEquivalence::IgnoreLocations))
      continue;
    kernel.erase();
    return other;
  }
  kernel.setName("spmd.kernel." + std::to_string(count++));
  module.push_back(kernel);
  byHash[hash].push_back(kernel);
  return kernel;
}

LLVM::GlobalOp StepEmitter::addGlobal(const Twine &name, Type type,
                                      Attribute value, LLVM::Linkage linkage) {
  OpBuilder outside(function);
  return LLVM::GlobalOp::create(outside, b.getLoc(), type, /*isConstant=*/true,
                                linkage, name.str(), value, /*alignment=*/64);
}

Value StepEmitter::getHome(unsigned number) {
  const Buffer &buffer = schedule.getHome(number);
  switch (buffer.home) {
  case Buffer::Home::Arena:
    return scalars->getAddress(b.getI8Type(), arena,
                               getNumber(buffer.position));
  case Buffer::Home::Argument:
    return scalars->load(pointerType, arguments, getNumber(buffer.position));
  case Buffer::Home::Constant:
    break;
  }
  auto elements = cast<ElementsAttr>(
      buffer.value.getDefiningOp<arith::ConstantOp>().getValue());
  LLVM::GlobalOp &global = constants[elements];
  if (!global) {
    std::string bytes = *getElementBytes(elements);
    global = addGlobal("spmd.constant." + function.getName() + "." +
                           Twine(constants.size()),
                       LLVM::LLVMArrayType::get(b.getI8Type(), bytes.size()),
                       b.getStringAttr(bytes), LLVM::Linkage::Internal);
  }
  return LLVM::AddressOfOp::create(b, global);
}

Value StepEmitter::getAddress(const View &view, Value tensor) {
  Value offset = scalars->getIndex(view.offset);
  for (const auto &[axes, stride] : view.deviceStrides) {
    Value coordinate = scalars->getCoordinate(axes);
    offset = arith::AddIOp::create(
        b, offset,
        arith::MulIOp::create(b, coordinate, scalars->getIndex(stride)));
  }
  return scalars->getAddress(getElementTypeOrSelf(tensor), getHome(view.buffer),
                             offset);
}

Value StepEmitter::emitKernelCall(const Step &step) {
  ImplicitLocOpBuilder inner(b.getLoc(), b.getContext());
  Type none = LLVM::LLVMVoidType::get(b.getContext());
  auto kernel =
      LLVMFuncOp::create(inner, "kernel", LLVM::LLVMFunctionType::get(none, {}),
                         LLVM::Linkage::Internal);
  Block *entry =
      inner.createBlock(&kernel.getBody(), {}, b.getI64Type(), b.getLoc());
  ElementEmitter elements(inner, mesh, schedule, step);
  Value result = emitCpuKernel(elements);
  LLVM::ReturnOp::create(inner, result ? ValueRange(result) : ValueRange());
  kernel.setFunctionType(
      LLVM::LLVMFunctionType::get(result ? result.getType() : none,
                                  llvm::to_vector(entry->getArgumentTypes())));
  kernel.setNoInline(true);
  kernel.setNoUnwind(true);

  Values operands{scalars->device};
  for (auto [i, parameter] : llvm::enumerate(elements.getParameters())) {
    if (const unsigned *buffer = std::get_if<unsigned>(&parameter)) {
      // Buffers that share a home are one parameter, and other homes are apart.
      kernel.setArgAttr(i + 1, LLVM::LLVMDialect::getNoAliasAttrName(),
                        b.getUnitAttr());
      operands.push_back(getHome(*buffer));
    } else {
      operands.push_back(
          scalars->convert(mapping.lookup(std::get<Value>(parameter)),
                           entry->getArgument(i + 1).getType()));
    }
  }
  return LLVM::CallOp::create(b, kernels.add(kernel), operands).getResult();
}

void StepEmitter::emitCollectives(const Step &step) {
  const View *source = step.sources.begin();
  int64_t position = 0;
  for (auto [op, target] : llvm::zip(step.collectives, step.targets)) {
    size_t count = op->getNumOperands() - isa<ExchangeOpInterface>(op);
    for (const View *end = source + count; source != end; ++source)
      for (unsigned buffer : {source->buffer, target.buffer}) {
        Value home = getHome(buffer);
        scalars->store(home, pointers, getNumber(position++));
      }
  }
  for (int64_t call : manifest.addCollectives(step)) {
    Value number = getNumber(call);
    callExternal(b, "spmdStart", {}, {rank, number, pointers});
    callExternal(b, "spmdWait", {}, {rank, number});
  }
}

Values StepEmitter::getScalars(ValueRange values) {
  Values lowered;
  for (Value value : values)
    if (!isTensor(value))
      lowered.push_back(mapping.lookup(value));
  return lowered;
}

void StepEmitter::mapScalars(ValueRange values, ValueRange lowered) {
  mapping.map(llvm::make_filter_range(values, std::not_fn(isTensor)), lowered);
}

/// A loop or branch is copied without its tensors, which have homes already.
void StepEmitter::enter(const Step &step) {
  Operation *op = step.op;
  if (step.region == 0) {
    auto types = llvm::filter_to_vector(
        op->getResultTypes(), [](Type type) { return !isa<TensorType>(type); });
    Operation *copy = b.insert(Operation::create(
        b.getLoc(), op->getName(), types, getScalars(op->getOperands()),
        NamedAttrList(), op->getPropertiesStorage(), BlockRange(),
        op->getNumRegions()));
    mapScalars(op->getResults(), copy->getResults());
    mapping.map(op, copy);
  }
  for (Block &block : op->getRegion(step.region)) {
    Block *copy = b.createBlock(&mapping.lookup(op)->getRegion(step.region));
    for (Value argument : block.getArguments())
      if (!isTensor(argument))
        mapping.map(argument,
                    copy->addArgument(argument.getType(), b.getLoc()));
  }
}

void StepEmitter::leave(const Step &step) {
  for (Block &block : step.op->getRegion(step.region)) {
    Values operands = getScalars(block.back().getOperands());
    if (isa<scf::ConditionOp>(block.back())) {
      Value isHealthy = callExternal(b, "spmdIsHealthy", b.getI32Type(), rank);
      operands[0] = arith::AndIOp::create(
          b, operands[0], scalars->convert(isHealthy, b.getI1Type()));
    }
    b.create(b.getLoc(), block.back().getName().getIdentifier(), operands);
  }
  b.setInsertionPointAfter(mapping.lookup(step.op));
}

void StepEmitter::emitStep(const Step &step) {
  Operation *op = step.op;
  b.setLoc(op->getLoc());
  switch (step.kind) {
  case Kind::Evaluate:
  case Kind::Kernel:
    emitKernelCall(step);
    return;
  case Kind::CountLookups:
    callExternal(b, "spmdCountLookups", {}, {rank, emitKernelCall(step)});
    return;
  case Kind::Product:
    callExternal(b, "spmdMultiply", {},
                 {rank, getNumber(manifest.addProduct(step)),
                  getAddress(step.sources[0], op->getOperand(0)),
                  getAddress(step.sources[1], op->getOperand(1)),
                  getAddress(step.targets[0], op->getResult(0))});
    return;
  case Kind::Collective:
    return emitCollectives(step);
  case Kind::Scalar:
    if (isa<tensor::ExtractOp>(op)) {
      Value address = getAddress(step.sources[0], op->getOperand(0));
      return mapping.map(
          op->getResult(0),
          scalars->load(op->getResult(0).getType(), address, getNumber(0)));
    }
    return mapping.map(op->getResults(),
                       scalars->emit(op, getScalars(op->getOperands())));
  case Kind::Enter:
    return enter(step);
  case Kind::Leave:
    return leave(step);
  case Kind::Nothing:
    return;
  }
}

void StepEmitter::run() {
  auto type = LLVM::LLVMFunctionType::get(
      LLVM::LLVMVoidType::get(b.getContext()),
      {pointerType, b.getI64Type(), pointerType, pointerType});
  auto lowered =
      LLVMFuncOp::create(b, (kStepPrefix + function.getName()).str(), type);
  // It is one long list of calls, which optimizing would only be slow on.
  lowered.setNoInline(true);
  lowered.setOptimizeNone(true);
  Block *entry = lowered.addEntryBlock(b);
  b.setInsertionPointToStart(entry);
  rank = entry->getArgument(0);
  scalars.emplace(b, mesh, entry->getArgument(1));
  arguments = entry->getArgument(2);
  arena = entry->getArgument(3);
  size_t mostSources = 1;
  for (const Step &step : schedule.steps)
    mostSources = std::max(mostSources, step.sources.size());
  pointers = LLVM::AllocaOp::create(b, pointerType, pointerType,
                                    getNumber(2 * mostSources), 8);

  for (const Step &step : schedule.steps)
    emitStep(step);
  LLVM::ReturnOp::create(b, ValueRange());

  std::vector<int64_t> words = manifest.encode();
  addGlobal(kManifestPrefix + function.getName(),
            LLVM::LLVMArrayType::get(b.getI64Type(), words.size()),
            b.getI64TensorAttr(words), LLVM::Linkage::External);
}

FailureOr<Target> spmd::parseTarget(StringRef name, Location loc) {
  if (name == "cpu")
    return Target::Cpu;
  return emitError(loc) << "there is no target '" << name
                        << "'; this release has 'cpu'";
}

void spmd::registerLoweringDialects(DialectRegistry &registry) {
  registry.insert<cf::ControlFlowDialect, LLVM::LLVMDialect>();
}

LogicalResult spmd::lowerModule(ModuleOp module, Target target) {
  Mesh mesh = Mesh::of(module);
  KernelLibrary kernels(module);
  for (auto function : llvm::to_vector(module.getOps<func::FuncOp>())) {
    FailureOr<Schedule> schedule = Schedule::build(function, mesh);
    if (failed(schedule))
      return failure();
    StepEmitter(function, *schedule, mesh, kernels).run();
    function.erase();
  }
  (*module.getOps<MeshOp>().begin()).erase();
  module->removeAttr(kClusterAttr);
  declareExternals(module);
  return convertToLLVM(module);
}
