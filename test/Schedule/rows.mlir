// RUN: shard-opt %s --spmd-print-schedule -o /dev/null 2>&1 | FileCheck %s
// RUN: for entry in softmax normalization_gradient needs_other_rows overwrites_shared argmax; do \
// RUN:   shard-run %s --check --entry=$entry || exit 1; \
// RUN:   %if cuda %{ %fake-gpu FAKE_GPU_ASSEMBLE=1 shard-run %s --check --entry=$entry --backend=cuda || exit 1; %} done
// RUN: shard-opt %s --spmd-lower | FileCheck %s --check-prefix=LOWERED

!rows = tensor<3x7x200xbf16>
!totals = tensor<3x7xbf16>

// CHECK-LABEL: @softmax
// CHECK-NEXT:    kernel {{.*}}, by rows
// CHECK-NEXT:    kernel {{.*}}, in the same pass
// CHECK-NEXT:    evaluate {{.*}}, in the same pass
// LOWERED-LABEL: llvm.func internal @spmd.step.softmax
// LOWERED:         llvm.call @spmd_kernel
// LOWERED-NOT:     llvm.call
// LOWERED:         llvm.return
func.func @softmax(%x: !rows) -> !rows {
  %least = stablehlo.constant dense<0xFF80> : tensor<bf16>
  %zero = stablehlo.constant dense<0.0> : tensor<bf16>
  %0 = stablehlo.reduce(%x init: %least) applies stablehlo.maximum across dimensions = [2] : (!rows, tensor<bf16>) -> !totals
  %1 = stablehlo.broadcast_in_dim %0, dims = [0, 1] : (!totals) -> !rows
  %2 = stablehlo.subtract %x, %1 : !rows
  %3 = stablehlo.exponential %2 : !rows
  %4 = stablehlo.reduce(%3 init: %zero) applies stablehlo.add across dimensions = [2] : (!rows, tensor<bf16>) -> !totals
  %5 = stablehlo.broadcast_in_dim %4, dims = [0, 1] : (!totals) -> !rows
  %6 = stablehlo.divide %3, %5 : !rows
  return %6 : !rows
}

!square = tensor<96x96xf32>
!line = tensor<96xf32>

// CHECK-LABEL: @normalization_gradient
// CHECK-NEXT:    kernel {{.*}}, by rows
// CHECK-COUNT-2: kernel {{.*}}, in the same pass
// CHECK-NEXT:    evaluate {{.*}}, in the same pass
func.func @normalization_gradient(%x: !square, %dy: !square, %gain: !line) -> !square {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %gains = stablehlo.broadcast_in_dim %gain, dims = [1] : (!line) -> !square
  %0 = stablehlo.multiply %dy, %gains : !square
  %1 = stablehlo.multiply %0, %x : !square
  %2 = stablehlo.reduce(%0 init: %zero) applies stablehlo.add across dimensions = [1] : (!square, tensor<f32>) -> !line
  %3 = stablehlo.reduce(%1 init: %zero) applies stablehlo.add across dimensions = [1] : (!square, tensor<f32>) -> !line
  %4 = stablehlo.broadcast_in_dim %2, dims = [0] : (!line) -> !square
  // JAX's gradient of `keepdims` sums over a dimension of size 1.
  %column = stablehlo.reshape %3 : (!line) -> tensor<96x1xf32>
  %squared = stablehlo.multiply %column, %column : tensor<96x1xf32>
  %same = stablehlo.reduce(%squared init: %zero) applies stablehlo.add across dimensions = [1] : (tensor<96x1xf32>, tensor<f32>) -> !line
  %5 = stablehlo.broadcast_in_dim %same, dims = [0] : (!line) -> !square
  %6 = stablehlo.multiply %5, %x : !square
  %7 = stablehlo.add %4, %6 : !square
  %8 = stablehlo.subtract %0, %7 : !square
  return %8 : !square
}

// Each row is scaled by the sums of all rows.
// CHECK-LABEL: @needs_other_rows
// CHECK-NOT:     in the same pass
func.func @needs_other_rows(%x: !square) -> !square {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [1] : (!square, tensor<f32>) -> !line
  %1 = stablehlo.broadcast_in_dim %0, dims = [1] : (!line) -> !square
  %2 = stablehlo.multiply %x, %1 : !square
  return %2 : !square
}

// Every row reads all the weights, so their memory must not take a row's result before the end.
// CHECK-LABEL: @overwrites_shared
// CHECK-NEXT:    kernel {{.*}}, by rows
// CHECK-NEXT:    evaluate {{.*}}, in the same pass
func.func @overwrites_shared(%x: !square, %weights: !line {tf.aliasing_output = 0 : i32}) -> !line {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = stablehlo.broadcast_in_dim %weights, dims = [1] : (!line) -> !square
  %1 = stablehlo.multiply %x, %0 : !square
  %2 = stablehlo.tanh %1 : !square
  %3 = stablehlo.reduce(%2 init: %zero) applies stablehlo.add across dimensions = [1] : (!square, tensor<f32>) -> !line
  %4 = stablehlo.subtract %weights, %3 : !line
  return %4 : !line
}

// The order of this reduction matters, and it has two results.
// CHECK-LABEL: @argmax
// CHECK-NEXT:    kernel {{.*}}, by rows
// CHECK-NEXT:    evaluate {{.*}}, in the same pass
func.func @argmax(%x: !square) -> (!square, tensor<96xi32>) {
  %least = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %none = stablehlo.constant dense<-1> : tensor<i32>
  %columns = stablehlo.iota dim = 1 : tensor<96x96xi32>
  %0:2 = stablehlo.reduce(%x init: %least), (%columns init: %none) across dimensions = [1]
      : (!square, tensor<96x96xi32>, tensor<f32>, tensor<i32>) -> (!line, tensor<96xi32>)
    reducer(%a: tensor<f32>, %b: tensor<f32>) (%i: tensor<i32>, %j: tensor<i32>) {
      %keeps = stablehlo.compare GE, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %value = stablehlo.select %keeps, %a, %b : tensor<i1>, tensor<f32>
      %index = stablehlo.select %keeps, %i, %j : tensor<i1>, tensor<i32>
      stablehlo.return %value, %index : tensor<f32>, tensor<i32>
    }
  %1 = stablehlo.broadcast_in_dim %0#0, dims = [0] : (!line) -> !square
  %2 = stablehlo.subtract %x, %1 : !square
  return %2, %0#1 : !square, tensor<96xi32>
}
