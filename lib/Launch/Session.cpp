//===- Session.cpp - The runtime, with tensors and files ------------------===//

#include "Spmd/Launch/Session.h"

#include "spmd/Manifest.h"
#include "llvm/ADT/STLExtras.h"

using namespace llvm;

namespace mlir::spmd {

Error toError(SpmdStatus status) {
  if (!status)
    return Error::success();
  Error error = createStringError(Twine(spmdGetErrorMessage(status)));
  spmdDestroyError(status);
  return error;
}

Error makeDisagreement(size_t result) {
  return createStringError(
      "the devices that hold copies of result " + Twine(result) +
      " disagree; --check finds the first op that differs");
}

static TensorSpec getSpec(const spmd_runtime::Tensor &tensor) {
  using enum DType;
  constexpr DType types[][12] = {
      {Bool, I8, I16, I32, I64, F16, BF16, F32, F64, F8E4M3FN, F8E5M2, I4},
      {Bool, U8, U16, U32, U64, F16, BF16, F32, F64, F8E4M3FN, F8E5M2, U4}};
  return {types[tensor.isUnsigned][int(tensor.type)], to_vector(tensor.shape)};
}

Expected<std::unique_ptr<Session>> Session::create(const SpmdProgram &program,
                                                   const SpmdOptions &options) {
  SpmdSession *handle;
  if (Error error = toError(spmdCreateSession(&program, &options, &handle)))
    return error;
  std::unique_ptr<Session> session(new Session(handle));
  spmd_runtime::Manifest manifest =
      *spmd_runtime::Manifest::decode(program.manifest);
  for (const spmd_runtime::Tensor &argument : manifest.arguments)
    session->arguments.push_back(getSpec(argument));
  for (const spmd_runtime::Tensor &result : manifest.results) {
    session->results.push_back(getSpec(result));
    session->hasAliases |= result.argument >= 0;
  }
  return session;
}

std::string Session::getActivity() const {
  char text[512];
  spmdGetActivity(handle, text, sizeof(text));
  return text;
}

Error Session::setArguments(ArrayRef<HostTensor> tensors) {
  for (auto [i, tensor] : enumerate(tensors))
    if (Error error = toError(spmdSetArgument(handle, i, tensor.data())))
      return error;
  return Error::success();
}

/// An `SpmdMover` whose context is an `Fn`.
template <typename Fn>
static void callMover(void *context, int64_t first, int64_t count, void *data) {
  (*static_cast<Fn *>(context))(first, count, static_cast<char *>(data));
}

Error Session::setArguments(ArrayRef<ArgumentReader> readers) {
  for (auto [i, reader] : enumerate(readers)) {
    SpmdStatus status = nullptr;
    Error error = reader([&](ReadRunFn read) {
      status = spmdReadArgument(handle, i, callMover<ReadRunFn>, &read);
    });
    if ((error = joinErrors(toError(status), std::move(error))))
      return error;
  }
  return Error::success();
}

Expected<std::vector<Session::Result>> Session::getResults() {
  std::vector<Result> all;
  for (auto [i, spec] : enumerate(results)) {
    HostTensor tensor(spec);
    int agree;
    if (Error error = toError(spmdGetResult(handle, i, tensor.data(), &agree)))
      return error;
    all.push_back({tensor, agree != 0});
  }
  return all;
}

Error Session::visitResult(size_t result, bool gathers, WriteRunFn write) {
  int agree;
  if (Error error = toError(spmdWriteResult(
          handle, result, gathers, callMover<WriteRunFn>, &write, &agree)))
    return error;
  return agree ? Error::success() : makeDisagreement(result);
}

Expected<HostTensor> Session::getHead(size_t result, int64_t count) {
  const TensorSpec &spec = results[result];
  count = std::min(count, spec.getNumElements());
  HostTensor head({spec.dtype, {count}});
  int64_t width = getByteWidth(spec.dtype);
  auto keep = [&](int64_t first, int64_t length, const char *data) {
    if (first < count)
      std::copy_n(data, std::min(length, count - first) * width,
                  head.data() + first * width);
  };
  if (Error error = visitResult(result, /*gathers=*/true, keep))
    return error;
  return head;
}

Error Session::writeResults(StringRef path) {
  if (spmdGetNumProcesses(handle) > 1)
    return writeInParts(path);
  // One write is much faster than one for each row of each shard.
  Expected<std::vector<Result>> all = getResults();
  if (!all)
    return all.takeError();
  std::vector<HostTensor> tensors;
  for (const Result &result : *all) {
    if (!result.replicasAgree)
      return makeDisagreement(tensors.size());
    tensors.push_back(result.tensor);
  }
  return spmd::writeResults(path, tensors);
}

Expected<StringRef> Session::getCounters() {
  const char *json;
  if (Error error = toError(spmdGetCounters(handle, &json)))
    return error;
  return json;
}

Expected<StringRef> Session::profileStep() {
  const char *json;
  if (Error error = toError(spmdProfileStep(handle, &json)))
    return error;
  return json;
}

} // namespace mlir::spmd
