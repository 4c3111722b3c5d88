// Each tensor here takes 4,096 bytes, or as a row, 128.
// RUN: shard-opt %s --spmd-report=entry=in_place -o /dev/null | FileCheck %s --check-prefix=IN-PLACE
// RUN: shard-opt %s --spmd-report=entry=lent -o /dev/null | FileCheck %s --check-prefix=LENT
// RUN: shard-opt %s --spmd-report=entry=ordered -o /dev/null | FileCheck %s --check-prefix=ORDERED
// RUN: shard-opt %s --spmd-report=entry=late_update -o /dev/null | FileCheck %s --check-prefix=LATE
// RUN: shard-run %s --entry=in_place --check && shard-run %s --entry=lent --check
// RUN: shard-run %s --entry=ordered --check && shard-run %s --entry=late_update --check
!square = tensor<32x32xf32>
!row = tensor<32xf32>

// The state is updated where it lies.
// IN-PLACE: 8,192 bytes at the peak
func.func @in_place(%state: !square {tf.aliasing_output = 0 : i32}, %step: !square) -> !square {
  %0 = stablehlo.subtract %state, %step : !square
  return %0 : !square
}

// The first product borrows the result's memory.
// LENT: 12,288 bytes at the peak
func.func @lent(%a: !square) -> !square {
  %0 = stablehlo.dot %a, %a : (!square, !square) -> !square
  %1 = stablehlo.dot %0, %a : (!square, !square) -> !square
  %2 = stablehlo.dot %1, %a : (!square, !square) -> !square
  return %2 : !square
}

// Each product is reduced before the next is made.
// ORDERED: 12,544 bytes at the peak
func.func @ordered(%a: !square, %b: !square) -> (!row, !row) {
  %0 = stablehlo.dot %a, %b : (!square, !square) -> !square
  %1 = stablehlo.dot %b, %a : (!square, !square) -> !square
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %2 = stablehlo.reduce(%0 init: %zero) applies stablehlo.add across dimensions = [0] : (!square, tensor<f32>) -> !row
  %3 = stablehlo.reduce(%1 init: %zero) applies stablehlo.add across dimensions = [0] : (!square, tensor<f32>) -> !row
  return %2, %3 : !row, !row
}

// The new state waits for the last read of the old, and so needs no copy.
// LATE: 12,288 bytes at the peak
func.func @late_update(%state: !square {tf.aliasing_output = 0 : i32}, %a: !square) -> (!square, !square) {
  %0 = stablehlo.dot %a, %a : (!square, !square) -> !square
  %1 = stablehlo.dot %a, %state : (!square, !square) -> !square
  return %0, %1 : !square, !square
}
