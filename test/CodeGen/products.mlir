// RUN: shard-opt %s --spmd-lower | grep -v spmdForget | FileCheck %s --implicit-check-not='llvm.call @spmd'
// RUN: shard-run %s --check --entry=plain
// RUN: shard-run %s --check --entry=transposed_operands
// RUN: shard-run %s --check --entry=batched
// RUN: shard-run %s --check --entry=batch_in_the_middle
// RUN: shard-run %s --check --entry=sliced_and_reshaped

// No kernel is called here: nothing is copied, and no result is zeroed first.

// CHECK-LABEL: llvm.func internal @spmd.step.plain
// CHECK:         llvm.call @spmdMultiply
func.func @plain(%a: tensor<8x16xf32>, %b: tensor<16x4xf32>) -> tensor<8x4xf32> {
  %zeros = arith.constant dense<0.0> : tensor<8x4xf32>
  %0 = linalg.matmul ins(%a, %b : tensor<8x16xf32>, tensor<16x4xf32>)
      outs(%zeros : tensor<8x4xf32>) -> tensor<8x4xf32>
  return %0 : tensor<8x4xf32>
}

// CHECK-LABEL: llvm.func internal @spmd.step.transposed_operands
// CHECK:         llvm.call @spmdMultiply
func.func @transposed_operands(%a: tensor<16x8xf32>, %b: tensor<4x16xf32>) -> tensor<8x4xf32> {
  %empty_a = tensor.empty() : tensor<8x16xf32>
  %empty_b = tensor.empty() : tensor<16x4xf32>
  %at = linalg.transpose ins(%a : tensor<16x8xf32>) outs(%empty_a : tensor<8x16xf32>)
      permutation = [1, 0]
  %bt = linalg.transpose ins(%b : tensor<4x16xf32>) outs(%empty_b : tensor<16x4xf32>)
      permutation = [1, 0]
  %zeros = arith.constant dense<0.0> : tensor<8x4xf32>
  %0 = linalg.matmul ins(%at, %bt : tensor<8x16xf32>, tensor<16x4xf32>)
      outs(%zeros : tensor<8x4xf32>) -> tensor<8x4xf32>
  return %0 : tensor<8x4xf32>
}

// CHECK-LABEL: llvm.func internal @spmd.step.batched
// CHECK:         llvm.call @spmdMultiply
func.func @batched(%a: tensor<3x8x16xf32>, %b: tensor<3x16x4xf32>) -> tensor<3x8x4xf32> {
  %zeros = arith.constant dense<0.0> : tensor<3x8x4xf32>
  %0 = linalg.batch_matmul ins(%a, %b : tensor<3x8x16xf32>, tensor<3x16x4xf32>)
      outs(%zeros : tensor<3x8x4xf32>) -> tensor<3x8x4xf32>
  return %0 : tensor<3x8x4xf32>
}

// CHECK-LABEL: llvm.func internal @spmd.step.batch_in_the_middle
// CHECK:         llvm.call @spmdMultiply
func.func @batch_in_the_middle(%q: tensor<8x3x16xf32>, %k: tensor<4x3x16xf32>) -> tensor<3x8x4xf32> {
  %zeros = arith.constant dense<0.0> : tensor<3x8x4xf32>
  %0 = linalg.contract indexing_maps = [affine_map<(h, t, s, d) -> (t, h, d)>,
                                        affine_map<(h, t, s, d) -> (s, h, d)>,
                                        affine_map<(h, t, s, d) -> (h, t, s)>]
      ins(%q, %k : tensor<8x3x16xf32>, tensor<4x3x16xf32>)
      outs(%zeros : tensor<3x8x4xf32>) -> tensor<3x8x4xf32>
  return %0 : tensor<3x8x4xf32>
}

// CHECK-LABEL: llvm.func internal @spmd.step.sliced_and_reshaped
// CHECK:         llvm.call @spmdMultiply
func.func @sliced_and_reshaped(%a: tensor<8x48xf32>, %b: tensor<2x8x4xf32>) -> tensor<8x4xf32> {
  %part = tensor.extract_slice %a[0, 16] [8, 16] [1, 1] : tensor<8x48xf32> to tensor<8x16xf32>
  %flat = tensor.collapse_shape %b [[0, 1], [2]] : tensor<2x8x4xf32> into tensor<16x4xf32>
  %zeros = arith.constant dense<0.0> : tensor<8x4xf32>
  %0 = linalg.matmul ins(%part, %flat : tensor<8x16xf32>, tensor<16x4xf32>)
      outs(%zeros : tensor<8x4xf32>) -> tensor<8x4xf32>
  return %0 : tensor<8x4xf32>
}
