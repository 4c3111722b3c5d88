// RUN: shard-opt %s --spmd-lower | sed '/spmdForget/d; /llvm.func internal @spmd_kernel/,$d' \
// RUN:   | FileCheck %s --implicit-check-not='llvm.call @spmd'
// RUN: for entry in epilogue not_an_epilogue sum_of_products; do shard-run %s --check --entry=$entry || exit 1; done

!wide = tensor<2x250x300xf32>

// A bias, an activation and a residual run on each block of the product.
// CHECK-LABEL: llvm.func internal @spmd.step.epilogue
// CHECK:         llvm.call @spmdMultiplyAndFinish
func.func @epilogue(%x: tensor<2x250x8xf32>, %w: tensor<8x300xf32>, %bias: tensor<300xf32>, %residual: !wide) -> !wide {
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [2] x [0] : (tensor<2x250x8xf32>, tensor<8x300xf32>) -> !wide
  %1 = stablehlo.broadcast_in_dim %bias, dims = [2] : (tensor<300xf32>) -> !wide
  %2 = stablehlo.add %0, %1 : !wide
  %3 = stablehlo.tanh %2 : !wide
  %4 = stablehlo.add %3, %residual : !wide
  return %4 : !wide
}

// This reads blocks that may not be there yet.
// CHECK-LABEL: llvm.func internal @spmd.step.not_an_epilogue
// CHECK:         llvm.call @spmdMultiply(
// CHECK:         llvm.call @spmdSpread
func.func @not_an_epilogue(%x: tensor<2x250x8xf32>, %w: tensor<8x300xf32>) -> !wide {
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [2] x [0] : (tensor<2x250x8xf32>, tensor<8x300xf32>) -> !wide
  %1 = stablehlo.reverse %0, dims = [1] : !wide
  %2 = stablehlo.multiply %0, %1 : !wide
  return %2 : !wide
}

!t = tensor<24x24xf32>

// The second product adds to the first, on any back end.
// CHECK-LABEL: llvm.func internal @spmd.step.sum_of_products
// CHECK-COUNT-2: llvm.call @spmdMultiply(
func.func @sum_of_products(%a: !t, %b: !t, %c: !t, %d: !t) -> !t {
  %0 = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0] : (!t, !t) -> !t
  %1 = stablehlo.dot_general %c, %d, contracting_dims = [1] x [0] : (!t, !t) -> !t
  %2 = stablehlo.add %0, %1 : !t
  return %2 : !t
}
