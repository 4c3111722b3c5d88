// RUN: shard-opt %s --spmd-lower -split-input-file | FileCheck %s --implicit-check-not='llvm.call @spmd'

!t = tensor<8x16xf32>
// CHECK-LABEL: llvm.func internal @spmd.step.elementwise_chain_is_one_kernel
// CHECK:         llvm.call @spmd_kernel_0
func.func @elementwise_chain_is_one_kernel(%a: !t, %b: !t) -> !t {
  %0 = arith.mulf %a, %b : !t
  %1 = math.tanh %0 : !t
  %2 = arith.addf %1, %a : !t
  return %2 : !t
}

// -----

// CHECK-LABEL: llvm.func internal @spmd.step.producer_joins_a_reduction
// CHECK:         llvm.call @spmd_kernel_0
// CHECK:         llvm.fmul
// CHECK:         llvm.fadd {{.*}}reassoc
func.func @producer_joins_a_reduction(%a: tensor<8x64xf32>) -> tensor<8xf32> {
  %zeros = arith.constant dense<0.0> : tensor<8xf32>
  %0 = arith.mulf %a, %a : tensor<8x64xf32>
  %1 = linalg.reduce { arith.addf } ins(%0 : tensor<8x64xf32>) outs(%zeros : tensor<8xf32>)
      dimensions = [1]
  return %1 : tensor<8xf32>
}

// -----

// The first kernel only counts the rows that are looked up.
// CHECK-LABEL: llvm.func internal @spmd.step.through_a_gather_and_a_slice
// CHECK:         llvm.call @spmd_kernel_0
// CHECK:         llvm.call @spmd_kernel_1
func.func @through_a_gather_and_a_slice(%table: tensor<9x8xf32>, %ids: tensor<5xi32>,
                                        %wide: tensor<5x16xf32>) -> tensor<5x8xf32> {
  %0 = spmd.gather %table[%ids]
      maps [affine_map<(n, d)[id] -> (id, d)>, affine_map<(n, d) -> (n)>]
      : (tensor<9x8xf32>, tensor<5xi32>) -> tensor<5x8xf32>
  %1 = tensor.extract_slice %wide[0, 4] [5, 8] [1, 1] : tensor<5x16xf32> to tensor<5x8xf32>
  %2 = arith.addf %0, %1 : tensor<5x8xf32>
  return %2 : tensor<5x8xf32>
}

// -----

!t = tensor<8x16xf32>
// CHECK-LABEL: llvm.func internal @spmd.step.equal_kernels_are_emitted_once
// CHECK-COUNT-2: llvm.call @spmd_kernel_0
// CHECK:         llvm.call @spmd_kernel_1
// CHECK-NOT:   llvm.func internal @spmd_kernel_2
func.func @equal_kernels_are_emitted_once(%a: !t, %b: !t, %c: !t) -> (!t, !t, !t) {
  %0 = math.tanh %a : !t
  %1 = math.tanh %b : !t
  %2 = math.exp %c : !t
  return %0, %1, %2 : !t, !t, !t
}
