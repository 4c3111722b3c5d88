//===- Labeled.h - Tensors with named dimensions ----------------*- C++ -*-===//

#ifndef SPMD_LIB_IMPORT_MANUAL_LABELED_H
#define SPMD_LIB_IMPORT_MANUAL_LABELED_H

#include "Spmd/Utils/Structured.h"

namespace mlir::spmd {

/// A dimension's name and size. The axes of the mesh have their numbers as
/// names, and the dimensions of a device's own tensor follow.
struct Label {
  static Label ofDim(int64_t dim, int64_t size) {
    return {kMaxMeshAxes + dim, size};
  }
  /// A name for passing use, which is no axis and no dimension.
  Label getSpare() const { return {-1 - name, size}; }
  bool operator==(const Label &other) const { return name == other.name; }

  int64_t name, size;
};
using Labels = SmallVector<Label>;

Shape getSizes(ArrayRef<Label> labels);

struct Labeled {
  /// With the dimensions `wanted`. It is broadcast along those that it lacks,
  /// and read at index 0 of those that are not wanted.
  Labeled arrange(ImplicitLocOpBuilder &b, ArrayRef<Label> wanted) const;
  /// With `parts`, major to minor, as one last dimension called `name`.
  Labeled merge(ImplicitLocOpBuilder &b, ArrayRef<Label> parts,
                int64_t name) const;
  /// With the dimension `name` as `parts`.
  Labeled split(ImplicitLocOpBuilder &b, int64_t name,
                ArrayRef<Label> parts) const;
  /// Index i of the last dimension is its index `sources[i]`, or zero for -1.
  /// Slices say so, which makes it a permute where that dimension is sharded.
  Labeled take(ImplicitLocOpBuilder &b, ArrayRef<int64_t> sources) const;
  Labels getLabelsBut(ArrayRef<Label> some) const;
  Label getLabel(int64_t name) const {
    return *llvm::find(labels, Label{name});
  }

  Value tensor;
  Labels labels;
};

} // namespace mlir::spmd

#endif // SPMD_LIB_IMPORT_MANUAL_LABELED_H
