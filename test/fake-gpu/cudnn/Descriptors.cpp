//===- Descriptors.cpp - Setting, finalizing and querying descriptors -----===//
//
// The heuristics offer three engines. The first is not deterministic, and only
// the last does without tensor cores. FAKE_GPU_CUDNN_ENGINES makes them fewer.
//
//===----------------------------------------------------------------------===//

#include "core/Stream.h"
#include "cudnn/Descriptor.h"

#include "llvm/ADT/STLExtras.h"

#include <cstring>

using namespace llvm;
using namespace fakegpu;
using namespace fakegpu::cudnn;

namespace {
using Kind = cudnnBackendDescriptorType_t;
using Type = cudnnBackendAttributeType_t;

/// An attribute that a program may set.
struct Attribute {
  enum Form { Required, Optional, List };

  Descriptor::Name name;
  Kind owner;
  Type type;
  Form form = Required;
  /// For a link, the kind of descriptor that it must lead to, if only one.
  std::optional<Kind> target = std::nullopt;
};
} // namespace

#define VALUE(owner, name, type, form)                                         \
  {CUDNN_ATTR_##name, CUDNN_BACKEND_##owner##_DESCRIPTOR, CUDNN_TYPE_##type,   \
   Attribute::form}
#define LINK(owner, name, target, form)                                        \
  {CUDNN_ATTR_##owner##_##name, CUDNN_BACKEND_##owner##_DESCRIPTOR,            \
   CUDNN_TYPE_BACKEND_DESCRIPTOR, Attribute::form,                             \
   CUDNN_BACKEND_##target##_DESCRIPTOR}
#define PART(owner, name, type)                                                \
  {CUDNN_ATTR_OPERATION_CONVOLUTION_##name,                                    \
   CUDNN_BACKEND_OPERATION_CONVOLUTION_##owner##_DESCRIPTOR,                   \
   CUDNN_TYPE_##type}
#define CONVOLUTION(owner, prefix, filter, output)                             \
  PART(owner, prefix##_ALPHA, FLOAT), PART(owner, prefix##_BETA, FLOAT),       \
      PART(owner, prefix##_CONV_DESC, BACKEND_DESCRIPTOR),                     \
      PART(owner, prefix##_X, BACKEND_DESCRIPTOR),                             \
      PART(owner, prefix##_##filter, BACKEND_DESCRIPTOR),                      \
      PART(owner, prefix##_##output, BACKEND_DESCRIPTOR)

static constexpr Attribute kAttributes[] = {
    VALUE(TENSOR, TENSOR_UNIQUE_ID, INT64, Required),
    VALUE(TENSOR, TENSOR_DATA_TYPE, DATA_TYPE, Required),
    VALUE(TENSOR, TENSOR_DIMENSIONS, INT64, List),
    VALUE(TENSOR, TENSOR_STRIDES, INT64, List),
    VALUE(TENSOR, TENSOR_BYTE_ALIGNMENT, INT64, Required),
    VALUE(TENSOR, TENSOR_IS_VIRTUAL, BOOLEAN, Optional),
    VALUE(TENSOR, TENSOR_IS_BY_VALUE, BOOLEAN, Optional),
    VALUE(POINTWISE, POINTWISE_MODE, POINTWISE_MODE, Required),
    VALUE(POINTWISE, POINTWISE_MATH_PREC, DATA_TYPE, Required),
    VALUE(POINTWISE, POINTWISE_AXIS, INT64, Optional),
    VALUE(MATMUL, MATMUL_COMP_TYPE, DATA_TYPE, Required),
    VALUE(REDUCTION, REDUCTION_OPERATOR, REDUCTION_OPERATOR_TYPE, Required),
    VALUE(REDUCTION, REDUCTION_COMP_TYPE, DATA_TYPE, Required),
    VALUE(CONVOLUTION, CONVOLUTION_COMP_TYPE, DATA_TYPE, Required),
    VALUE(CONVOLUTION, CONVOLUTION_CONV_MODE, CONVOLUTION_MODE, Required),
    VALUE(CONVOLUTION, CONVOLUTION_SPATIAL_DIMS, INT64, Required),
    VALUE(CONVOLUTION, CONVOLUTION_FILTER_STRIDES, INT64, List),
    VALUE(CONVOLUTION, CONVOLUTION_DILATIONS, INT64, List),
    VALUE(CONVOLUTION, CONVOLUTION_PRE_PADDINGS, INT64, List),
    VALUE(CONVOLUTION, CONVOLUTION_POST_PADDINGS, INT64, List),
    CONVOLUTION(FORWARD, FORWARD, W, Y),
    CONVOLUTION(BACKWARD_FILTER, BWD_FILTER, DW, DY),
    LINK(OPERATION_POINTWISE, PW_DESCRIPTOR, POINTWISE, Required),
    LINK(OPERATION_POINTWISE, XDESC, TENSOR, Required),
    LINK(OPERATION_POINTWISE, BDESC, TENSOR, Optional),
    LINK(OPERATION_POINTWISE, TDESC, TENSOR, Optional),
    LINK(OPERATION_POINTWISE, YDESC, TENSOR, Required),
    LINK(OPERATION_MATMUL, DESC, MATMUL, Required),
    LINK(OPERATION_MATMUL, ADESC, TENSOR, Required),
    LINK(OPERATION_MATMUL, BDESC, TENSOR, Required),
    LINK(OPERATION_MATMUL, CDESC, TENSOR, Required),
    LINK(OPERATION_REDUCTION, DESC, REDUCTION, Required),
    LINK(OPERATION_REDUCTION, XDESC, TENSOR, Required),
    LINK(OPERATION_REDUCTION, YDESC, TENSOR, Required),
    LINK(OPERATION_RESHAPE, XDESC, TENSOR, Required),
    LINK(OPERATION_RESHAPE, YDESC, TENSOR, Required),
    VALUE(OPERATIONGRAPH, OPERATIONGRAPH_HANDLE, HANDLE, Required),
    VALUE(OPERATIONGRAPH, OPERATIONGRAPH_OPS, BACKEND_DESCRIPTOR, List),
    LINK(ENGINEHEUR, OPERATION_GRAPH, OPERATIONGRAPH, Required),
    VALUE(ENGINEHEUR, ENGINEHEUR_MODE, HEUR_MODE, Required),
    VALUE(EXECUTION_PLAN, EXECUTION_PLAN_HANDLE, HANDLE, Required),
    LINK(EXECUTION_PLAN, ENGINE_CONFIG, ENGINECFG, Required),
    VALUE(VARIANT_PACK, VARIANT_PACK_UNIQUE_IDS, INT64, List),
    VALUE(VARIANT_PACK, VARIANT_PACK_DATA_POINTERS, VOID_PTR, List),
    VALUE(VARIANT_PACK, VARIANT_PACK_WORKSPACE, VOID_PTR, Required),
};

#undef VALUE
#undef LINK
#undef PART
#undef CONVOLUTION

/// Descriptors belong to no GPU. Never destroyed, as `Handles` are not.
static auto &descriptors =
    *new std::map<cudnnBackendDescriptor_t, std::shared_ptr<Descriptor>>;

std::shared_ptr<Descriptor>
cudnn::getDescriptor(Call &call, cudnnBackendDescriptor_t handle) {
  auto found = descriptors.find(handle);
  call.require(found != descriptors.end(), CUDNN_STATUS_BAD_PARAM,
               "the descriptor is invalid or was destroyed");
  return found == descriptors.end() ? nullptr : found->second;
}

cudnnStatus_t cudnnBackendCreateDescriptor(Kind kind,
                                           cudnnBackendDescriptor_t *handle) {
  DnnCall call(__func__, Needs::Nothing);
  if (call.failed())
    return call.getStatus();
  *handle = reinterpret_cast<void *>(call.machine.lastHandle += 16);
  descriptors[*handle] = std::make_shared<Descriptor>(Descriptor{kind});
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t handle) {
  DnnCall call(__func__, Needs::Nothing);
  if (getDescriptor(call, handle))
    descriptors.erase(handle);
  return call.getStatus();
}

static size_t getWidth(Type type) {
  bool isWord = is_contained({CUDNN_TYPE_INT64, CUDNN_TYPE_VOID_PTR,
                              CUDNN_TYPE_HANDLE, CUDNN_TYPE_BACKEND_DESCRIPTOR},
                             type);
  return isWord ? 8 : type == CUDNN_TYPE_BOOLEAN ? 1 : 4;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t handle,
                                       Descriptor::Name name, Type type,
                                       int64_t count, const void *values) {
  DnnCall call(__func__, Needs::Nothing);
  std::shared_ptr<Descriptor> descriptor = getDescriptor(call, handle);
  if (call.failed())
    return call.getStatus();
  auto require = [&](bool condition, const char *text) {
    return call.require(condition, CUDNN_STATUS_BAD_PARAM,
                        "attribute " + Twine(int(name)) + " " + text);
  };
  const Attribute *attribute =
      find_if(kAttributes, [&](const Attribute &known) {
        return known.name == name && known.owner == descriptor->kind;
      });
  if (!require(!descriptor->isFinal, "is set after finalizing") ||
      !require(attribute != std::end(kAttributes),
               "is not one that this descriptor has") ||
      !require(type == attribute->type, "has another type") ||
      !require(values && (attribute->form == Attribute::List ? count > 0
                                                             : count == 1),
               "has another number of elements"))
    return call.getStatus();

  std::vector<int64_t> words(count);
  std::vector<std::shared_ptr<const Descriptor>> links;
  for (auto [i, word] : enumerate(words)) {
    std::memcpy(&word, static_cast<const char *>(values) + i * getWidth(type),
                getWidth(type));
    if (type != CUDNN_TYPE_BACKEND_DESCRIPTOR)
      continue;
    auto link =
        links.emplace_back(getDescriptor(call, reinterpret_cast<void *>(word)));
    if (!link ||
        !require(link->isFinal &&
                     link->kind == attribute->target.value_or(link->kind),
                 "needs a finalized descriptor of the right kind"))
      return call.getStatus();
  }
  descriptor->words[name] = std::move(words);
  descriptor->links[name] = std::move(links);
  return CUDNN_STATUS_SUCCESS;
}

static void inherit(Descriptor &heir, const Descriptor &source) {
  heir.graph = source.graph;
  heir.fusion = source.fusion;
  heir.rank = source.rank;
}

static void finalize(Call &call, Descriptor &descriptor) {
  switch (descriptor.kind) {
  case CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR:
    checkHandle(
        call, descriptor.get<cudnnHandle_t>(CUDNN_ATTR_OPERATIONGRAPH_HANDLE));
    descriptor.graph =
        std::make_shared<Operations>(readGraph(call, descriptor));
    break;
  case CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR: {
    inherit(descriptor,
            descriptor.follow(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH));
    std::string problem;
    descriptor.fusion = recognize(*descriptor.graph, problem);
    if (!descriptor.fusion)
      report(call.name, call.device, "no engine takes the graph: " + problem);
    break;
  }
  case CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR:
    // This compiles and loads kernels.
    forbidDuringCapture(call);
    checkHandle(
        call, descriptor.get<cudnnHandle_t>(CUDNN_ATTR_EXECUTION_PLAN_HANDLE));
    inherit(descriptor,
            descriptor.follow(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG));
    break;
  case CUDNN_BACKEND_ENGINE_DESCRIPTOR:
  case CUDNN_BACKEND_ENGINECFG_DESCRIPTOR:
    call.fail(CUDNN_STATUS_NOT_SUPPORTED,
              "the stand-in's engines come only from the heuristics");
    break;
  default:
    break;
  }
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t handle) {
  DnnCall call(__func__, Needs::Nothing);
  std::shared_ptr<Descriptor> descriptor = getDescriptor(call, handle);
  if (call.failed())
    return call.getStatus();
  call.require(!descriptor->isFinal, CUDNN_STATUS_BAD_PARAM,
               "the descriptor is already finalized");
  for (const Attribute &attribute : kAttributes)
    if (attribute.owner == descriptor->kind &&
        attribute.form != Attribute::Optional)
      call.require(descriptor->words.contains(attribute.name),
                   CUDNN_STATUS_BAD_PARAM,
                   "attribute " + Twine(int(attribute.name)) + " is not set");
  if (!call.failed())
    finalize(call, *descriptor);
  descriptor->isFinal |= !call.failed();
  return call.getStatus();
}

/// Fills in a descriptor that the program has created for the purpose.
static void fillEngine(Call &call, cudnnBackendDescriptor_t handle, Kind kind,
                       const Descriptor &source, int64_t rank) {
  std::shared_ptr<Descriptor> engine = getDescriptor(call, handle);
  if (!engine || !call.require(engine->kind == kind && !engine->isFinal,
                               CUDNN_STATUS_BAD_PARAM,
                               "a result needs a new descriptor of its kind"))
    return;
  inherit(*engine, source);
  engine->rank = rank;
  engine->isFinal = true;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t handle,
                                       Descriptor::Name name, Type type,
                                       int64_t room, int64_t *count,
                                       void *values) {
  DnnCall call(__func__, Needs::Nothing);
  std::shared_ptr<Descriptor> descriptor = getDescriptor(call, handle);
  if (call.failed() ||
      !call.require(descriptor->isFinal, CUDNN_STATUS_NOT_INITIALIZED,
                    "the descriptor is not finalized"))
    return call.getStatus();
  // Returns how many elements to write.
  auto answer = [&](Kind owner, Type actual, int64_t available) {
    *count = available;
    bool isValid = call.require(
        descriptor->kind == owner && type == actual, CUDNN_STATUS_BAD_PARAM,
        "attribute " + Twine(int(name)) + " has another owner or type");
    return isValid ? std::min(room, available) : 0;
  };
  auto *handles = static_cast<cudnnBackendDescriptor_t *>(values);
  switch (name) {
  case CUDNN_ATTR_ENGINEHEUR_RESULTS: {
    int64_t numEngines =
        descriptor->fusion ? getSetting("FAKE_GPU_CUDNN_ENGINES", 3) : 0;
    for (int64_t i = answer(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR,
                            CUDNN_TYPE_BACKEND_DESCRIPTOR, numEngines);
         i-- > 0;)
      fillEngine(call, handles[i], CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                 *descriptor, i);
    break;
  }
  case CUDNN_ATTR_ENGINECFG_ENGINE:
    if (answer(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
               CUDNN_TYPE_BACKEND_DESCRIPTOR, 1))
      fillEngine(call, *handles, CUDNN_BACKEND_ENGINE_DESCRIPTOR, *descriptor,
                 descriptor->rank);
    break;
  case CUDNN_ATTR_ENGINE_NUMERICAL_NOTE: {
    constexpr cudnnBackendNumericalNote_t kNotes[] = {
        CUDNN_NUMERICAL_NOTE_TENSOR_CORE,
        CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC};
    std::copy_n(
        kNotes,
        answer(CUDNN_BACKEND_ENGINE_DESCRIPTOR, CUDNN_TYPE_NUMERICAL_NOTE,
               descriptor->rank == 0 || descriptor->fusion->isAtomic ? 2 : 1),
        static_cast<cudnnBackendNumericalNote_t *>(values));
    break;
  }
  case CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE:
    if (answer(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, CUDNN_TYPE_INT64, 1))
      *static_cast<int64_t *>(values) = descriptor->fusion->workspaceBytes;
    break;
  default:
    call.fail(CUDNN_STATUS_NOT_SUPPORTED,
              "the stand-in cannot report attribute " + Twine(int(name)));
  }
  return call.getStatus();
}
