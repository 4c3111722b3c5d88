// RUN: %python %S/../Import/Inputs/show.py %s | FileCheck %s --match-full-lines
// RUN: %python %S/Inputs/traffic.py %s %t | FileCheck %s --check-prefix=SENT --match-full-lines

// A split reduction meets no value, and no order, that the whole one does not.

spmd.mesh @m = <x = 2>
#whole = #spmd.sharding<@m, [{}]>
#row = affine_map<(n, d)[id] -> (id, d)>
#n = affine_map<(n, d) -> (n)>

// Each term is past 65,504.
// CHECK-LABEL: @f16_product
// CHECK-NEXT: [200]
// SENT: @f16_product: all_reduce/2 4 x1
func.func @f16_product() -> (tensor<1xf16> {spmd.sharding = #whole}) {
  %data = arith.constant dense<[[400.0, -399.0]]> : tensor<1x2xf16>
  %a = spmd.constraint %data : tensor<1x2xf16> to #spmd.column<@m, x>
  %b = arith.constant dense<200.0> : tensor<2xf16>
  %zero = arith.constant dense<0.0> : tensor<1xf16>
  %0 = linalg.matvec ins(%a, %b : tensor<1x2xf16>, tensor<2xf16>) outs(%zero : tensor<1xf16>) -> tensor<1xf16>
  return %0 : tensor<1xf16>
}

// CHECK-LABEL: @f16_sum
// CHECK-NEXT: [32]
func.func @f16_sum() -> (tensor<1xf16> {spmd.sharding = #whole}) {
  %data = arith.constant dense<[[60000.0, 60000.0, -60000.0, -59968.0]]> : tensor<1x4xf16>
  %a = spmd.constraint %data : tensor<1x4xf16> to #spmd.column<@m, x>
  %zero = arith.constant dense<0.0> : tensor<1xf16>
  %0 = linalg.reduce {arith.addf} ins(%a : tensor<1x4xf16>) outs(%zero : tensor<1xf16>) dimensions = [1]
  return %0 : tensor<1xf16>
}

// In bf16, the first term would be 256.
// CHECK-LABEL: @bf16_widened_next
// CHECK-NEXT: [1]
// SENT: @bf16_widened_next: all_reduce/2 4 x1
func.func @bf16_widened_next() -> (tensor<1xf32> {spmd.sharding = #whole}) {
  %data = arith.constant dense<[[256.0, 1.0, -256.0, 0.0]]> : tensor<1x4xbf16>
  %a = spmd.constraint %data : tensor<1x4xbf16> to #spmd.column<@m, x>
  %zero = arith.constant dense<0.0> : tensor<1xbf16>
  %sum = linalg.reduce {arith.addf} ins(%a : tensor<1x4xbf16>) outs(%zero : tensor<1xbf16>) dimensions = [1]
  %0 = arith.extf %sum : tensor<1xbf16> to tensor<1xf32>
  return %0 : tensor<1xf32>
}

// The rows are pooled before they are sent.
// CHECK-LABEL: @rows_times_infinity
// CHECK-NEXT: [-inf, -inf, 22, nan]
// SENT: @rows_times_infinity: all_reduce/2 16 x1
func.func @rows_times_infinity() -> (tensor<4xf32> {spmd.sharding = #whole}) {
  %data = arith.constant dense<[[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]> : tensor<3x2xf32>
  %table = spmd.constraint %data : tensor<3x2xf32> to #spmd.row<@m, x>
  // The last is outside the table, and so a true zero.
  %ids = arith.constant dense<[0, 2, 2, 3]> : tensor<4xi32>
  %weights = arith.constant dense<[[0.0, 0xFF800000], [0xFF800000, 1.0], [2.0, 2.0], [1.0, 0xFF800000]]> : tensor<4x2xf32>
  %rows = spmd.gather %table[%ids] maps [#row, #n] : (tensor<3x2xf32>, tensor<4xi32>) -> tensor<4x2xf32>
  %weighted = arith.mulf %rows, %weights : tensor<4x2xf32>
  %zero = arith.constant dense<0.0> : tensor<4xf32>
  %0 = linalg.reduce {arith.addf} ins(%weighted : tensor<4x2xf32>) outs(%zero : tensor<4xf32>) dimensions = [1]
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @bag_with_an_infinite_weight
// CHECK-NEXT: [inf, -inf]
// SENT: @bag_with_an_infinite_weight: all_reduce/2 8 x1
func.func @bag_with_an_infinite_weight() -> (tensor<2xf32> {spmd.sharding = #whole}) {
  %data = arith.constant dense<[[1.0, -2.0], [3.0, 4.0], [5.0, 6.0]]> : tensor<3x2xf32>
  %table = spmd.constraint %data : tensor<3x2xf32> to #spmd.row<@m, x>
  %ids = arith.constant dense<[0, 2, 1]> : tensor<3xi32>
  %weights = arith.constant dense<[0x7F800000, 1.0, 2.0]> : tensor<3xf32>
  %rows = spmd.gather %table[%ids] maps [#row, #n] : (tensor<3x2xf32>, tensor<3xi32>) -> tensor<3x2xf32>
  %zero = arith.constant dense<0.0> : tensor<2xf32>
  %0 = linalg.vecmat ins(%weights, %rows : tensor<3xf32>, tensor<3x2xf32>) outs(%zero : tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// CHECK-LABEL: @numbers_win_over_nan
// CHECK-NEXT: [-1, nan, 7]
// CHECK-NEXT: [-3, nan, -inf]
// SENT: @numbers_win_over_nan: all_reduce/2 12 x2
func.func @numbers_win_over_nan() -> (tensor<3xf32> {spmd.sharding = #whole}, tensor<3xf32> {spmd.sharding = #whole}) {
  %data = arith.constant dense<[[-3.0, -1.0, 0x7FC00000], [0x7FC00000, 0xFFC00000, 0x7FC00000],
                                [0x7FC00000, 0xFF800000, 7.0]]> : tensor<3x3xf32>
  %a = spmd.constraint %data : tensor<3x3xf32> to #spmd.column<@m, x>
  %nan = arith.constant dense<0x7FC00000> : tensor<3xf32>
  %0 = linalg.reduce {arith.maxnumf} ins(%a : tensor<3x3xf32>) outs(%nan : tensor<3xf32>) dimensions = [1]
  %1 = linalg.reduce {arith.minnumf} ins(%a : tensor<3x3xf32>) outs(%nan : tensor<3xf32>) dimensions = [1]
  return %0, %1 : tensor<3xf32>, tensor<3xf32>
}
