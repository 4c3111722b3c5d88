//===- Ptx.cpp - Compile kernels to PTX -----------------------------------===//

#include "Ptx.h"
#include "../ToLLVM.h"
#include "GpuEmitter.h"
#include "Spmd/CodeGen/Lowering.h"

#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Target/LLVM/NVVM/Target.h"
#include "mlir/Target/LLVM/NVVM/Utils.h"
#include "mlir/Target/LLVMIR/Dialect/GPU/GPUToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FileSystem.h"

using namespace mlir;
using namespace mlir::spmd;

void spmd::registerPtxDialects(DialectRegistry &registry) {
  registry.insert<gpu::GPUDialect, NVVM::NVVMDialect>();
  registerGPUDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  registerNVVMDialectTranslation(registry);
  NVVM::registerNVVMTargetInterfaceExternalModels(registry);
}

Block *spmd::createGpuModule(ModuleOp module) {
  OpBuilder b = OpBuilder::atBlockEnd(module.getBody());
  return gpu::GPUModuleOp::create(b, module.getLoc(), "spmd.kernels").getBody();
}

void spmd::markAsKernel(Operation *function, int64_t threads) {
  Builder b(function->getContext());
  function->setAttr(NVVM::NVVMDialect::getKernelFuncAttrName(),
                    b.getUnitAttr());
  function->setAttr(NVVM::NVVMDialect::getMaxntidAttrName(),
                    b.getDenseI32ArrayAttr({int32_t(threads), 1, 1}));
}

/// Declares the shared memory and the functions that kernels use.
static void declareSymbols(gpu::GPUModuleOp module) {
  OpBuilder b = OpBuilder::atBlockBegin(module.getBody());
  llvm::StringSet<> declared;
  module.walk([&](Operation *op) {
    if (auto call = dyn_cast<LLVM::CallOp>(op))
      call.setCallee(("__nv_" + *call.getCallee()).str());
    auto address = dyn_cast<LLVM::AddressOfOp>(op);
    if (!address || !declared.insert(address.getGlobalName()).second)
      return;
    unsigned bytes = 0;
    address.getGlobalName()
        .drop_front(kSharedPrefix.size())
        .getAsInteger(10, bytes);
    LLVM::GlobalOp::create(
        b, module.getLoc(), LLVM::LLVMArrayType::get(b.getI8Type(), bytes),
        /*isConstant=*/false, LLVM::Linkage::Internal, address.getGlobalName(),
        /*value=*/nullptr,
        /*alignment=*/16, address.getType().getAddressSpace());
  });
  declareExternals(module);
}

/// Optimizers take roots as powers, for which libdevice has far more
/// instructions.
static void expandHalfPower(math::PowFOp op) {
  APFloat exponent(0.0);
  if (!matchPattern(op.getRhs(), m_ConstantFloat(&exponent)) ||
      !exponent.isExactlyValue(0.5))
    return;
  // The two differ at -0 and at minus infinity.
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value x = op.getLhs();
  Value lowest =
      arith::ConstantOp::create(b, b.getFloatAttr(x.getType(), -INFINITY));
  Value isLowest =
      arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, x, lowest);
  Value root =
      arith::SelectOp::create(b, isLowest, x, math::SqrtOp::create(b, x));
  IRRewriter(op).replaceOpWithNewOp<LLVM::FAbsOp>(op, root);
}

static LogicalResult convertToNvvm(gpu::GPUModuleOp module) {
  module.walk(expandHalfPower);
  // libdevice's root is not rounded correctly.
  module.walk([](math::SqrtOp op) {
    IRRewriter(op).replaceOpWithNewOp<LLVM::SqrtOp>(op, op.getOperand());
  });
  LLVMTypeConverter types(module.getContext());
  configureGpuToNVVMTypeConverter(types);
  RewritePatternSet conversions(module.getContext());
  populateGpuToNVVMConversionPatterns(types, conversions, /*benefit=*/2);
  return convertToLLVM(module, types, RewritePatternSet(module.getContext()),
                       std::move(conversions));
}

static StringRef getToolkitPath() {
  StringRef named = NVVM::getCUDAToolkitPath();
  return named.empty() ? "/usr/local/cuda" : named;
}

std::string spmd::getLibdevicePath() {
  return (getToolkitPath() + "/nvvm/libdevice/libdevice.10.bc").str();
}

/// The toolkit whose libdevice has the math functions that `module` calls.
static FailureOr<std::string> findToolkit(gpu::GPUModuleOp module) {
  std::string library = getLibdevicePath();
  if (llvm::sys::fs::exists(library))
    return getToolkitPath().str();
  // Upstream would leave the call unresolved, in silence.
  WalkResult walk = module.walk([&](LLVM::CallOp call) -> WalkResult {
    return emitError(call.getLoc())
           << "on a GPU this needs " << *call.getCallee()
           << ", but there is no " << library
           << "; install the CUDA toolkit, or set CUDA_HOME to it";
  });
  if (walk.wasInterrupted())
    return failure();
  return std::string();
}

FailureOr<std::string> spmd::compileToPtx(Block *kernels) {
  OwningOpRef<gpu::GPUModuleOp> module =
      cast<gpu::GPUModuleOp>(kernels->getParentOp());
  declareSymbols(*module);
  FailureOr<std::string> toolkit;
  if (failed(convertToNvvm(*module)) || failed(toolkit = findToolkit(*module)))
    return failure();
  // Later GPUs run the PTX of this one, the first with bf16.
  auto target =
      NVVM::NVVMTargetAttr::get(module->getContext(), /*optLevel=*/2,
                                "nvptx64-nvidia-cuda", "sm_80", "+ptx78");
  auto ptx = cast<gpu::TargetAttrInterface>(Attribute(target))
                 .serializeToObject(
                     *module,
                     {*toolkit, {}, {}, {}, gpu::CompilationTarget::Assembly});
  if (!ptx)
    return failure();
  return std::string(ptx->begin(), ptx->end());
}
