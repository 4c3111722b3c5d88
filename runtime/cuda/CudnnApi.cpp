//===- CudnnApi.cpp - Call cuDNN without linking it -----------------------===//

#include "CudnnApi.h"
#include "../Health.h"

using namespace spmd_runtime;
using namespace spmd_runtime::cuda;

const Library &cuda::getCudnn(const char *searchPath) {
  static Library library(findLibrary("libcudnn.so.9", searchPath), "cuDNN",
                         "attention and convolutions run without it");
  return library;
}

void cuda::check(const char *call, cudnnStatus_t status) {
  if (status == CUDNN_STATUS_SUCCESS)
    return;
  char detail[512] = {};
  CUDNN(cudnnGetLastErrorString)(detail, sizeof(detail));
  throw Failure(
      std::string(call) + " failed: " + CUDNN(cudnnGetErrorString)(status) +
      (*detail ? "; " : "") + detail + " (" + std::to_string(status) + ")");
}

Descriptor::State::~State() {
  if (handle)
    CUDNN(cudnnBackendDestroyDescriptor)(handle);
}

Descriptor::Descriptor(cudnnBackendDescriptorType_t kind)
    : state(std::make_shared<State>()) {
  CALL_CUDNN(cudnnBackendCreateDescriptor, kind, &state->handle);
}

Descriptor &Descriptor::setArray(Name name, Type type, int64_t count,
                                 const void *values) {
  CALL_CUDNN(cudnnBackendSetAttribute, get(), name, type, count, values);
  return *this;
}

static std::vector<cudnnBackendDescriptor_t>
getHandles(const std::vector<Descriptor> &descriptors) {
  std::vector<cudnnBackendDescriptor_t> handles;
  for (const Descriptor &descriptor : descriptors)
    handles.push_back(descriptor.get());
  return handles;
}

Descriptor &Descriptor::link(Name name, const std::vector<Descriptor> &others) {
  state->links.insert(state->links.end(), others.begin(), others.end());
  return setArray(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, others.size(),
                  getHandles(others).data());
}

Descriptor &Descriptor::finalize() {
  CALL_CUDNN(cudnnBackendFinalize, get());
  return *this;
}

bool Descriptor::tryFinalize() {
  return CUDNN(cudnnBackendFinalize)(get()) == CUDNN_STATUS_SUCCESS;
}

int64_t Descriptor::query(Name name, Type type, int64_t count,
                          void *values) const {
  int64_t found = 0;
  CALL_CUDNN(cudnnBackendGetAttribute, get(), name, type, count, &found,
             values);
  return std::min(found, count);
}

std::vector<Descriptor>
Descriptor::queryLinks(Name name, cudnnBackendDescriptorType_t kind,
                       int64_t count) const {
  std::vector<Descriptor> results;
  while (count-- > 0)
    results.emplace_back(kind).state->links = {*this};
  int64_t found = query(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, results.size(),
                        getHandles(results).data());
  results.erase(results.begin() + found, results.end());
  return results;
}
