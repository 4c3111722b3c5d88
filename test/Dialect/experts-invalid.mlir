// RUN: shard-opt %s --split-input-file --verify-diagnostics

func.func @mixed(%x: tensor<6x4xbf16>, %w: tensor<3x4x8xf32>, %n: tensor<3xi32>) {
  // expected-error @+1 {{expected operands of one type of number}}
  %0 = spmd.grouped_matmul %x, %w sizes %n : (tensor<6x4xbf16>, tensor<3x4x8xf32>, tensor<3xi32>) -> tensor<6x8xf32>
  return
}

// -----

func.func @other_groups(%x: tensor<6x4xf32>, %w: tensor<3x4x8xf32>, %n: tensor<2xi32>) {
  // expected-error @+1 {{has matrices of 'tensor<3x4x8xf32>'; expected 'tensor<2x4x8xf32>'}}
  %0 = spmd.grouped_matmul %x, %w sizes %n : (tensor<6x4xf32>, tensor<3x4x8xf32>, tensor<2xi32>) -> tensor<6x8xf32>
  return
}

// -----

func.func @too_few_slots(%x: tensor<6x2x4xf32>, %ids: tensor<6x2xi32>) {
  // expected-error @+1 {{'spmd.dispatch' op expected}}
  %0 = spmd.dispatch %x by %ids groups 3 : (tensor<6x2x4xf32>, tensor<6x2xi32>) -> tensor<6x1x4xf32>
  return
}
