//===- Cudnn.cpp - Handles, and running a plan ----------------------------===//

#include "core/Stream.h"
#include "cudnn/Descriptor.h"

#include "llvm/ADT/STLExtras.h"

using namespace llvm;
using namespace fakegpu;
using namespace fakegpu::cudnn;

namespace {
struct Context {
  CUstream stream = nullptr;
};
} // namespace

static Handles<cudnnHandle_t, Context> contexts("cuDNN handle");

static std::shared_ptr<Context> getContext(Call &call, cudnnHandle_t handle) {
  std::shared_ptr<Context> context =
      contexts.get(call, handle, CUDNN_STATUS_BAD_PARAM);
  call.require(
      contexts.getDevice(handle) == call.device, CUDNN_STATUS_BAD_PARAM,
      "the handle was created on GPU " + Twine(contexts.getDevice(handle)));
  return context;
}

void cudnn::checkHandle(Call &call, cudnnHandle_t handle) {
  getContext(call, handle);
}

size_t cudnnGetVersion() { return getSetting("FAKE_GPU_CUDNN_VERSION", 91900); }

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) {
  LibraryCall<cudnnStatus_t, CUDNN_STATUS_NOT_INITIALIZED> call(__func__);
  forbidDuringCapture(call);
  if (!call.failed())
    *handle = contexts.add(call, std::make_shared<Context>());
  return call.getStatus();
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  DnnCall call(__func__);
  getContext(call, handle);
  synchronizeDevice(call);
  if (!call.failed())
    contexts.remove(handle);
  return call.getStatus();
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  DnnCall call(__func__);
  std::shared_ptr<Context> context = getContext(call, handle);
  getOwnStream(call, stream);
  if (!call.failed())
    context->stream = stream;
  return call.getStatus();
}

/// Values are read now, and memory only when the work runs.
static void bindTensor(Call &call, const Tensor &tensor,
                       const std::map<int64_t, uint64_t> &pointers,
                       Bindings &bindings) {
  auto require = [&](bool condition, const char *text) {
    return call.require(condition, CUDNN_STATUS_BAD_PARAM,
                        "tensor " + Twine(tensor.id) + " " + text);
  };
  if (tensor.isVirtual ||
      !require(pointers.contains(tensor.id) && pointers.at(tensor.id),
               "has no pointer"))
    return;
  uint64_t address = pointers.at(tensor.id);
  if (!require(address % tensor.alignment == 0,
               "is less aligned than its descriptor says") ||
      !require(Memory::isDeviceAddress(address) != tensor.isByValue,
               "must be on the host if, and only if, it is passed by value"))
    return;
  if (!tensor.isByValue)
    bindings.addresses[tensor.id] = address;
  else if (tensor.type == CUDNN_DATA_INT32)
    bindings.values[tensor.id] = *reinterpret_cast<int32_t *>(address);
  else
    bindings.values[tensor.id] = *reinterpret_cast<float *>(address);
}

static Bindings bindAll(Call &call, const Descriptor &plan,
                        const Descriptor &pack) {
  const std::vector<int64_t> &ids = pack.getAll(
                                 CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS),
                             &given = pack.getAll(
                                 CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
  std::map<int64_t, uint64_t> pointers;
  for (auto [id, pointer] : zip(ids, given))
    pointers[id] = pointer;
  Bindings bindings;
  for (const Operation &operation : *plan.graph) {
    for (const Tensor &input : operation.inputs)
      bindTensor(call, input, pointers, bindings);
    bindTensor(call, operation.output, pointers, bindings);
  }
  call.require(
      ids.size() == given.size() &&
          ids.size() == bindings.addresses.size() + bindings.values.size(),
      CUDNN_STATUS_BAD_PARAM, "the pointers are not one for each real tensor");
  auto workspace = pack.get<uint64_t>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
  call.require(workspace % 16 == 0, CUDNN_STATUS_BAD_PARAM,
               "the workspace is not aligned to 16 bytes");
  bindings.workspace = {workspace, workspace + plan.fusion->workspaceBytes};
  return bindings;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle,
                                  cudnnBackendDescriptor_t planHandle,
                                  cudnnBackendDescriptor_t packHandle) {
  DnnCall call(__func__);
  std::shared_ptr<Context> context = getContext(call, handle);
  std::shared_ptr<Descriptor> plan = getDescriptor(call, planHandle),
                              pack = getDescriptor(call, packHandle);
  if (call.failed() ||
      !call.require(plan->kind == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR &&
                        plan->isFinal &&
                        pack->kind == CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR &&
                        pack->isFinal,
                    CUDNN_STATUS_BAD_PARAM,
                    "expected a finalized plan and a finalized variant pack"))
    return call.getStatus();
  checkHandle(call, plan->get<cudnnHandle_t>(CUDNN_ATTR_EXECUTION_PLAN_HANDLE));
  call.require(plan->rank > 0 || plan->fusion->isAtomic,
               CUDNN_STATUS_NOT_SUPPORTED,
               "this engine would let replicas differ");
  std::shared_ptr<Stream> stream = getOwnStream(call, context->stream);
  Bindings bindings = bindAll(call, *plan, *pack);
  if (!call.failed())
    stream->enqueue(call, call.name,
                    [graph = plan->graph, bindings](Task &task) {
                      evaluate(*graph, bindings, task);
                      return Step::Done;
                    });
  return call.getStatus();
}

const char *cudnnGetErrorString(cudnnStatus_t status) {
  switch (status) {
  case CUDNN_STATUS_SUCCESS:
    return "CUDNN_STATUS_SUCCESS";
  case CUDNN_STATUS_NOT_INITIALIZED:
    return "CUDNN_STATUS_NOT_INITIALIZED";
  case CUDNN_STATUS_BAD_PARAM:
    return "CUDNN_STATUS_BAD_PARAM";
  case CUDNN_STATUS_NOT_SUPPORTED:
    return "CUDNN_STATUS_NOT_SUPPORTED";
  default:
    return "CUDNN_STATUS_EXECUTION_FAILED";
  }
}

/// The details have gone to standard error.
void cudnnGetLastErrorString(char *message, size_t size) {
  std::fill_n(message, size, '\0');
}
