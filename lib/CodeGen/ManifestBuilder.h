//===- ManifestBuilder.h - Describe a program to the runtime ----*- C++ -*-===//

#ifndef SPMD_LIB_CODEGEN_MANIFESTBUILDER_H
#define SPMD_LIB_CODEGEN_MANIFESTBUILDER_H

#include "Spmd/Schedule/Schedule.h"

namespace mlir::spmd {

class ManifestBuilder {
public:
  ManifestBuilder(func::FuncOp function, const Schedule &schedule,
                  const Mesh &mesh);

  /// Returns where `elements` are among the program's constants.
  int64_t addConstant(ElementsAttr elements);
  StringRef getConstants() const { return constants; }
  /// Returns the numbers of the task's calls, to be made in that order.
  SmallVector<int64_t> addCollectives(const Task &task);
  int64_t addProduct(const Task &task, int64_t lhsKey, int64_t rhsKey);
  int64_t addGroupedProduct(const Task &task);
  int64_t addAttention(const Task &task);
  void reserveScratch(int64_t bytes) {
    manifest.scratchBytes = std::max(manifest.scratchBytes, bytes);
  }
  std::vector<int64_t> encode(int64_t numKernels) {
    manifest.constantBytes = std::ssize(constants);
    manifest.numKernels = numKernels;
    return manifest.encode();
  }

private:
  spmd_runtime::Tensor describeTensor(DictionaryAttr attrs);
  spmd_runtime::Part describeBlocks(Operation *op, const Axes &group) const;
  spmd_runtime::Part describeTransfer(TransferOp op, const Axes &stages) const;
  /// A part for each source of `op`, with the pieces of one round or of all.
  void addPieces(ExchangeOpInterface op, std::optional<unsigned> round,
                 spmd_runtime::Collective &call);

  const Mesh &mesh;
  CallDescriber calls;
  spmd_runtime::Manifest manifest;
  std::string constants;
  DenseMap<Attribute, int64_t> constantOffsets;
};

} // namespace mlir::spmd

#endif // SPMD_LIB_CODEGEN_MANIFESTBUILDER_H
