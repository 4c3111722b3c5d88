//===- NoCudnn.cpp - For a build without cuDNN's headers ------------------===//

#include "Cudnn.h"

using namespace spmd_runtime::cuda;

std::unique_ptr<Cudnn> Cudnn::create(CUstream, const std::string &) {
  return nullptr;
}
