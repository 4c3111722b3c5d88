// RUN: shard-opt %s --spmd-prepare | FileCheck %s
// RUN: shard-run %s --check --entry=broadcasts_fold_into_users
// RUN: shard-run %s --check --entry=product_writes_its_transpose
// RUN: shard-run %s --check --entry=product_writes_what_all_users_read

// CHECK-LABEL: @broadcasts_fold_into_users
// CHECK: linalg.generic {{.*}} ins(%arg0, %arg1 :
// CHECK-NOT: linalg.generic
func.func @broadcasts_fold_into_users(%x: tensor<2x3xf32>, %row: tensor<3xf32>) -> tensor<2x3xf32> {
  %0 = stablehlo.broadcast_in_dim %row, dims = [1] : (tensor<3xf32>) -> tensor<2x3xf32>
  %1 = stablehlo.add %x, %0 : tensor<2x3xf32>
  return %1 : tensor<2x3xf32>
}

// CHECK-LABEL: @product_writes_its_transpose
// CHECK: linalg.generic {{.*}} ins(%arg0, %arg1 : {{.*}} outs({{.*}} : tensor<4x2xf32>)
// CHECK-NOT: linalg.generic
func.func @product_writes_its_transpose(%x: tensor<2x3xf32>, %w: tensor<3x4xf32>) -> tensor<4x2xf32> {
  %0 = stablehlo.dot %x, %w : (tensor<2x3xf32>, tensor<3x4xf32>) -> tensor<2x4xf32>
  %1 = stablehlo.transpose %0, dims = [1, 0] : (tensor<2x4xf32>) -> tensor<4x2xf32>
  return %1 : tensor<4x2xf32>
}

// CHECK-LABEL: @product_writes_what_all_users_read
// CHECK: linalg.generic {{.*}} ins(%arg0, %arg1 : {{.*}} outs({{.*}} : tensor<4x2xf32>)
// CHECK-NOT: tensor<2x4xf32>
func.func @product_writes_what_all_users_read(%x: tensor<2x3xf32>, %w: tensor<3x4xf32>, %m: tensor<4x2xf32>)
    -> (tensor<4x2xf32>, tensor<4x2xf32>) {
  %0 = stablehlo.dot %x, %w : (tensor<2x3xf32>, tensor<3x4xf32>) -> tensor<2x4xf32>
  %1 = stablehlo.transpose %0, dims = [1, 0] : (tensor<2x4xf32>) -> tensor<4x2xf32>
  %2 = stablehlo.subtract %m, %1 : tensor<4x2xf32>
  %3 = stablehlo.multiply %1, %1 : tensor<4x2xf32>
  return %2, %3 : tensor<4x2xf32>, tensor<4x2xf32>
}

// CHECK-LABEL: @only_a_barrier_keeps_equal_ops_apart
// CHECK-COUNT-2: math.tanh
// CHECK-NOT: math.tanh
func.func @only_a_barrier_keeps_equal_ops_apart(%x: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) {
  %0 = stablehlo.tanh %x : tensor<2xf32>
  %1 = stablehlo.tanh %x : tensor<2xf32>
  %again = stablehlo.optimization_barrier %x : tensor<2xf32>
  %2 = stablehlo.tanh %again : tensor<2xf32>
  return %0, %1, %2 : tensor<2xf32>, tensor<2xf32>, tensor<2xf32>
}
