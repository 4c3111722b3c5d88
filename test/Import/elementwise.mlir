// RUN: %python %S/Inputs/show.py %s | FileCheck %s --match-full-lines
// RUN: shard-opt %s | FileCheck %s --check-prefix=FORM

// FORM-NOT: {{stablehlo|chlo|sdy}}
// FORM: spmd.mesh @mesh = <x = 2>
// FORM-NOT: {{stablehlo|chlo|sdy}}
sdy.mesh @mesh = <["x"=2]>

// CHECK-LABEL: @float_functions
func.func @float_functions() -> (tensor<5xf32>, tensor<5xf32>, tensor<5xf32>, tensor<5xf32>,
    tensor<5xf32>, tensor<5xf32>, tensor<5xf32>, tensor<5xf32>, tensor<5xf32>, tensor<5xf32>,
    tensor<5xf32>, tensor<5xf32>, tensor<5xf32>, tensor<5xf32>, tensor<5xf32>, tensor<5xf32>,
    tensor<5xf32>, tensor<5xf32>, tensor<5xf32>, tensor<5xf32>, tensor<5xf32>, tensor<5xf32>,
    tensor<5xf32>, tensor<5xf32>, tensor<5xf32>, tensor<5xf32>, tensor<5xf32>, tensor<5xf32>,
    tensor<5xf32>, tensor<5xf32>, tensor<5xf32>, tensor<5xf32>, tensor<5xi1>, tensor<5xf32>) {
  %whole_x = stablehlo.constant dense<[-2.5, -0.0, 0.5, 0x7F800000, 0x7FC00000]> : tensor<5xf32>
  %x = sdy.sharding_constraint %whole_x <@mesh, [{"x"}]> : tensor<5xf32>
  // CHECK-NEXT: [2.5, 0, 0.5, inf, nan]
  %0 = stablehlo.abs %x : tensor<5xf32>
  // CHECK-NEXT: [-1.357, -0, 0.7937, inf, nan]
  %1 = stablehlo.cbrt %x : tensor<5xf32>
  // CHECK-NEXT: [-2, -0, 1, inf, nan]
  %2 = stablehlo.ceil %x : tensor<5xf32>
  // CHECK-NEXT: [-0.8011, 1, 0.8776, nan, nan]
  %3 = stablehlo.cosine %x : tensor<5xf32>
  // CHECK-NEXT: [0.08208, 1, 1.649, inf, nan]
  %4 = stablehlo.exponential %x : tensor<5xf32>
  // CHECK-NEXT: [-0.9179, -0, 0.6487, inf, nan]
  %5 = stablehlo.exponential_minus_one %x : tensor<5xf32>
  // CHECK-NEXT: [-3, -0, 0, inf, nan]
  %6 = stablehlo.floor %x : tensor<5xf32>
  // CHECK-NEXT: [nan, -inf, -0.6931, inf, nan]
  %7 = stablehlo.log %x : tensor<5xf32>
  // CHECK-NEXT: [nan, -0, 0.4055, inf, nan]
  %8 = stablehlo.log_plus_one %x : tensor<5xf32>
  // CHECK-NEXT: [0.07586, 0.5, 0.6225, 1, nan]
  %9 = stablehlo.logistic %x : tensor<5xf32>
  // CHECK-NEXT: [2.5, 0, -0.5, -inf, nan]
  %10 = stablehlo.negate %x : tensor<5xf32>
  // CHECK-NEXT: [-3, -0, 1, inf, nan]
  %11 = stablehlo.round_nearest_afz %x : tensor<5xf32>
  // CHECK-NEXT: [-2, -0, 0, inf, nan]
  %12 = stablehlo.round_nearest_even %x : tensor<5xf32>
  // CHECK-NEXT: [nan, -inf, 1.414, 0, nan]
  %13 = stablehlo.rsqrt %x : tensor<5xf32>
  // CHECK-NEXT: [-1, -0, 1, 1, nan]
  %14 = stablehlo.sign %x : tensor<5xf32>
  // CHECK-NEXT: [-0.5985, -0, 0.4794, nan, nan]
  %15 = stablehlo.sine %x : tensor<5xf32>
  // CHECK-NEXT: [nan, -0, 0.7071, inf, nan]
  %16 = stablehlo.sqrt %x : tensor<5xf32>
  // CHECK-NEXT: [0.747, -0, 0.5463, nan, nan]
  %17 = stablehlo.tan %x : tensor<5xf32>
  // CHECK-NEXT: [-0.9866, -0, 0.4621, 1, nan]
  %18 = stablehlo.tanh %x : tensor<5xf32>
  // CHECK-NEXT: [nan, 1.571, 1.047, nan, nan]
  %19 = chlo.acos %x : tensor<5xf32> -> tensor<5xf32>
  // CHECK-NEXT: [nan, nan, nan, inf, nan]
  %20 = chlo.acosh %x : tensor<5xf32> -> tensor<5xf32>
  // CHECK-NEXT: [nan, -0, 0.5236, nan, nan]
  %21 = chlo.asin %x : tensor<5xf32> -> tensor<5xf32>
  // CHECK-NEXT: [-1.647, -0, 0.4812, inf, nan]
  %22 = chlo.asinh %x : tensor<5xf32> -> tensor<5xf32>
  // CHECK-NEXT: [-1.19, -0, 0.4636, 1.571, nan]
  %23 = chlo.atan %x : tensor<5xf32> -> tensor<5xf32>
  // CHECK-NEXT: [nan, -0, 0.5493, nan, nan]
  %24 = chlo.atanh %x : tensor<5xf32> -> tensor<5xf32>
  // CHECK-NEXT: [6.132, 1, 1.128, inf, nan]
  %25 = chlo.cosh %x : tensor<5xf32> -> tensor<5xf32>
  // CHECK-NEXT: [-0.9996, -0, 0.5205, 1, nan]
  %26 = chlo.erf %x : tensor<5xf32> -> tensor<5xf32>
  // CHECK-NEXT: [nan, -0, 0.4769, nan, nan]
  %27 = chlo.erf_inv %x : tensor<5xf32> -> tensor<5xf32>
  // CHECK-NEXT: [2, 1, 0.4795, 0, nan]
  %28 = chlo.erfc %x : tensor<5xf32> -> tensor<5xf32>
  // CHECK-NEXT: [-6.05, -0, 0.5211, inf, nan]
  %29 = chlo.sinh %x : tensor<5xf32> -> tensor<5xf32>
  // CHECK-NEXT: [6.25, 0, 0.25, inf, nan]
  %30 = chlo.square %x : tensor<5xf32> -> tensor<5xf32>
  // CHECK-NEXT: [0.747, -0, 0.5463, nan, nan]
  %31 = chlo.tan %x : tensor<5xf32> -> tensor<5xf32>
  // CHECK-NEXT: [1, 1, 1, 0, 0]
  %32 = stablehlo.is_finite %x : (tensor<5xf32>) -> tensor<5xi1>
  // CHECK-NEXT: [-2, -0, 0.5, inf, nan]
  %33 = stablehlo.reduce_precision %x, format = e5m1 : tensor<5xf32>
  return %0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19,
      %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33 : tensor<5xf32>,
      tensor<5xf32>, tensor<5xf32>, tensor<5xf32>, tensor<5xf32>, tensor<5xf32>, tensor<5xf32>,
      tensor<5xf32>, tensor<5xf32>, tensor<5xf32>, tensor<5xf32>, tensor<5xf32>, tensor<5xf32>,
      tensor<5xf32>, tensor<5xf32>, tensor<5xf32>, tensor<5xf32>, tensor<5xf32>, tensor<5xf32>,
      tensor<5xf32>, tensor<5xf32>, tensor<5xf32>, tensor<5xf32>, tensor<5xf32>, tensor<5xf32>,
      tensor<5xf32>, tensor<5xf32>, tensor<5xf32>, tensor<5xf32>, tensor<5xf32>, tensor<5xf32>,
      tensor<5xf32>, tensor<5xi1>, tensor<5xf32>
}

// CHECK-LABEL: @gamma_functions
func.func @gamma_functions() -> (tensor<9xf64>, tensor<9xf64>) {
  %whole_x = stablehlo.constant dense<[-2.5, -2.0, 0.0, 1.0e-300, 1.0, 1.5, 11.5, 1.0e+300, 0x7FF0000000000000]> : tensor<9xf64>
  %x = sdy.sharding_constraint %whole_x <@mesh, [{"x"}]> : tensor<9xf64>
  // CHECK-NEXT: [-0.05624, inf, inf, 690.8, 0, -0.1208, 16.29, 6.898e+302, inf]
  %0 = chlo.lgamma %x : tensor<9xf64> -> tensor<9xf64>
  // CHECK-NEXT: [1.103, nan, nan, -1e+300, -0.5772, 0.03649, 2.398, 690.8, inf]
  %1 = chlo.digamma %x : tensor<9xf64> -> tensor<9xf64>
  return %0, %1 : tensor<9xf64>, tensor<9xf64>
}

// CHECK-LABEL: @float_pairs
func.func @float_pairs() -> (tensor<5xf32>, tensor<5xf32>, tensor<5xf32>, tensor<5xf32>,
    tensor<5xf32>, tensor<5xf32>, tensor<5xf32>, tensor<5xf32>, tensor<5xf32>, tensor<5xf32>,
    tensor<5xi1>, tensor<5xi1>, tensor<5xi1>) {
  %whole_x = stablehlo.constant dense<[-5.5, -0.0, 2.0, 0x7F800000, 0x7FC00000]> : tensor<5xf32>
  %x = sdy.sharding_constraint %whole_x <@mesh, [{"x"}]> : tensor<5xf32>
  %y = stablehlo.constant dense<[2.0, 0.0, -3.0, 1.0, 0.0]> : tensor<5xf32>
  // CHECK-NEXT: [-3.5, 0, -1, inf, nan]
  %0 = stablehlo.add %x, %y : tensor<5xf32>
  // CHECK-NEXT: [-1.222, -0, 2.554, 1.571, nan]
  %1 = stablehlo.atan2 %x, %y : tensor<5xf32>
  // CHECK-NEXT: [-2.75, nan, -0.6667, inf, nan]
  %2 = stablehlo.divide %x, %y : tensor<5xf32>
  // CHECK-NEXT: [2, 0, 2, inf, nan]
  %3 = stablehlo.maximum %x, %y : tensor<5xf32>
  // CHECK-NEXT: [-5.5, -0, -3, 1, nan]
  %4 = stablehlo.minimum %x, %y : tensor<5xf32>
  // CHECK-NEXT: [-11, -0, -6, inf, nan]
  %5 = stablehlo.multiply %x, %y : tensor<5xf32>
  // CHECK-NEXT: [30.25, 1, 0.125, inf, 1]
  %6 = stablehlo.power %x, %y : tensor<5xf32>
  // CHECK-NEXT: [-1.5, nan, 2, nan, nan]
  %7 = stablehlo.remainder %x, %y : tensor<5xf32>
  // CHECK-NEXT: [-7.5, -0, 5, inf, nan]
  %8 = stablehlo.subtract %x, %y : tensor<5xf32>
  // CHECK-NEXT: [-5.5, 0, 2, 3.403e+38, nan]
  %9 = chlo.next_after %x, %y : tensor<5xf32>, tensor<5xf32> -> tensor<5xf32>
  // CHECK-NEXT: [1, 0, 0, 0, 0]
  %10 = stablehlo.compare LT, %x, %y, FLOAT : (tensor<5xf32>, tensor<5xf32>) -> tensor<5xi1>
  // CHECK-NEXT: [1, 1, 0, 0, 0]
  %11 = stablehlo.compare LT, %x, %y, TOTALORDER : (tensor<5xf32>, tensor<5xf32>) -> tensor<5xi1>
  // CHECK-NEXT: [0, 0, 0, 0, 1]
  %12 = stablehlo.compare NE, %x, %x : (tensor<5xf32>, tensor<5xf32>) -> tensor<5xi1>
  return %0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12 : tensor<5xf32>, tensor<5xf32>,
      tensor<5xf32>, tensor<5xf32>, tensor<5xf32>, tensor<5xf32>, tensor<5xf32>, tensor<5xf32>,
      tensor<5xf32>, tensor<5xf32>, tensor<5xi1>, tensor<5xi1>, tensor<5xi1>
}

// CHECK-LABEL: @integers_never_trap
func.func @integers_never_trap() -> (tensor<5xi32>, tensor<5xi32>, tensor<5xi32>, tensor<5xi32>,
    tensor<5xi32>, tensor<5xi32>, tensor<5xi32>, tensor<5xi32>, tensor<5xi32>, tensor<5xi32>,
    tensor<5xi32>, tensor<5xi32>, tensor<5xi32>, tensor<5xi32>) {
  %whole_x = stablehlo.constant dense<[-2147483648, 7, -7, -1, 3]> : tensor<5xi32>
  %x = sdy.sharding_constraint %whole_x <@mesh, [{"x"}]> : tensor<5xi32>
  %y = stablehlo.constant dense<[-1, 0, 2, 33, 4]> : tensor<5xi32>
  // CHECK-NEXT: [-2147483648, 0, 0, 33, 0]
  %0 = stablehlo.and %x, %y : tensor<5xi32>
  // CHECK-NEXT: [-2147483648, -1, -3, 0, 0]
  %1 = stablehlo.divide %x, %y : tensor<5xi32>
  // CHECK-NEXT: [-1, 7, -5, -1, 7]
  %2 = stablehlo.or %x, %y : tensor<5xi32>
  // CHECK-NEXT: [0, 1, 49, -1, 81]
  %3 = stablehlo.power %x, %y : tensor<5xi32>
  // CHECK-NEXT: [0, 7, -1, -1, 3]
  %4 = stablehlo.remainder %x, %y : tensor<5xi32>
  // CHECK-NEXT: [0, 7, -28, 0, 48]
  %5 = stablehlo.shift_left %x, %y : tensor<5xi32>
  // CHECK-NEXT: [-1, 7, -2, -1, 0]
  %6 = stablehlo.shift_right_arithmetic %x, %y : tensor<5xi32>
  // CHECK-NEXT: [0, 7, 1073741822, 0, 0]
  %7 = stablehlo.shift_right_logical %x, %y : tensor<5xi32>
  // CHECK-NEXT: [2147483647, 7, -5, -34, 7]
  %8 = stablehlo.xor %x, %y : tensor<5xi32>
  // CHECK-NEXT: [0, 29, 0, 0, 30]
  %9 = stablehlo.count_leading_zeros %x : tensor<5xi32>
  // CHECK-NEXT: [2147483647, -8, 6, 0, -4]
  %10 = stablehlo.not %x : tensor<5xi32>
  // CHECK-NEXT: [1, 3, 30, 32, 2]
  %11 = stablehlo.popcnt %x : tensor<5xi32>
  // CHECK-NEXT: [1073741824, 0, 0, 0, 0]
  %12 = chlo.mulhi %x, %x : tensor<5xi32>, tensor<5xi32> -> tensor<5xi32>
  // CHECK-NEXT: [0, 0, -1, -1, 0]
  %13 = chlo.mulhi %x, %y : tensor<5xi32>, tensor<5xi32> -> tensor<5xi32>
  return %0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13 : tensor<5xi32>, tensor<5xi32>,
      tensor<5xi32>, tensor<5xi32>, tensor<5xi32>, tensor<5xi32>, tensor<5xi32>, tensor<5xi32>,
      tensor<5xi32>, tensor<5xi32>, tensor<5xi32>, tensor<5xi32>, tensor<5xi32>, tensor<5xi32>
}

// CHECK-LABEL: @unsigned_order
func.func @unsigned_order() -> (tensor<5xui8>, tensor<5xui8>, tensor<5xui8>, tensor<5xui8>,
    tensor<5xui8>, tensor<5xf32>) {
  %whole_x = stablehlo.constant dense<[0, 1, 127, 128, 255]> : tensor<5xui8>
  %x = sdy.sharding_constraint %whole_x <@mesh, [{"x"}]> : tensor<5xui8>
  %y = stablehlo.constant dense<[200, 0, 128, 3, 2]> : tensor<5xui8>
  %low = stablehlo.constant dense<1> : tensor<ui8>
  %high = stablehlo.constant dense<130> : tensor<ui8>
  %less = stablehlo.compare LT, %x, %y, UNSIGNED : (tensor<5xui8>, tensor<5xui8>) -> tensor<5xi1>
  // CHECK-NEXT: [0, 255, 0, 42, 127]
  %0 = stablehlo.divide %x, %y : tensor<5xui8>
  // CHECK-NEXT: [200, 1, 128, 128, 255]
  %1 = stablehlo.maximum %x, %y : tensor<5xui8>
  // CHECK-NEXT: [0, 0, 63, 64, 254]
  %2 = chlo.mulhi %x, %x : tensor<5xui8>, tensor<5xui8> -> tensor<5xui8>
  // CHECK-NEXT: [1, 1, 127, 128, 130]
  %3 = stablehlo.clamp %low, %x, %high : (tensor<ui8>, tensor<5xui8>, tensor<ui8>) -> tensor<5xui8>
  // CHECK-NEXT: [0, 0, 127, 3, 2]
  %4 = stablehlo.select %less, %x, %y : tensor<5xi1>, tensor<5xui8>
  // CHECK-NEXT: [0, 1, 127, 128, 255]
  %5 = stablehlo.convert %x : (tensor<5xui8>) -> tensor<5xf32>
  return %0, %1, %2, %3, %4, %5 : tensor<5xui8>, tensor<5xui8>, tensor<5xui8>, tensor<5xui8>,
      tensor<5xui8>, tensor<5xf32>
}

// CHECK-LABEL: @conversions_saturate
func.func @conversions_saturate() -> (tensor<5xi8>, tensor<5xui8>, tensor<5xi32>, tensor<5xi1>,
    tensor<5xi32>, tensor<5x2xui16>) {
  %whole_x = stablehlo.constant dense<[-300.0, -0.9, 200.7, 0x7F800000, 0x7FC00000]> : tensor<5xf32>
  %x = sdy.sharding_constraint %whole_x <@mesh, [{"x"}]> : tensor<5xf32>
  // CHECK-NEXT: [-128, 0, 127, 127, 0]
  %0 = stablehlo.convert %x : (tensor<5xf32>) -> tensor<5xi8>
  // CHECK-NEXT: [0, 0, 200, 255, 0]
  %1 = stablehlo.convert %x : (tensor<5xf32>) -> tensor<5xui8>
  // CHECK-NEXT: [-300, 0, 200, 2147483647, 0]
  %2 = stablehlo.convert %x : (tensor<5xf32>) -> tensor<5xi32>
  // CHECK-NEXT: [1, 1, 1, 1, 1]
  %3 = stablehlo.convert %x : (tensor<5xf32>) -> tensor<5xi1>
  // CHECK-NEXT: [-1013579776, -1083808154, 1128837939, 2139095040, 2143289344]
  %4 = stablehlo.bitcast_convert %x : (tensor<5xf32>) -> tensor<5xi32>
  // CHECK-NEXT{LITERAL}: [[0, 50070], [26214, 48998], [45875, 17224], [0, 32640], [0, 32704]]
  %5 = stablehlo.bitcast_convert %x : (tensor<5xf32>) -> tensor<5x2xui16>
  return %0, %1, %2, %3, %4, %5 : tensor<5xi8>, tensor<5xui8>, tensor<5xi32>, tensor<5xi1>,
      tensor<5xi32>, tensor<5x2xui16>
}

// CHECK-LABEL: @base_two_and_infinities
func.func @base_two_and_infinities() -> (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>,
    tensor<4xi1>, tensor<4xi1>, tensor<4xi1>) {
  %whole_x = stablehlo.constant dense<[0xFF800000, 0.5, 8.0, 0x7F800000]> : tensor<4xf32>
  %x = sdy.sharding_constraint %whole_x <@mesh, [{"x"}]> : tensor<4xf32>
  // CHECK-NEXT: [0, 1.414, 256, inf]
  %0 = stablehlo.exp2 %x : tensor<4xf32>
  // CHECK-NEXT: [nan, -1, 3, inf]
  %1 = stablehlo.log2 %x : tensor<4xf32>
  // CHECK-NEXT: [nan, 0.75, 72, inf]
  %2 = stablehlo.fma %x, %x, %x : tensor<4xf32>
  // CHECK-NEXT: [1, 0, 0, 1]
  %3 = chlo.is_inf %x : tensor<4xf32> -> tensor<4xi1>
  // CHECK-NEXT: [1, 0, 0, 0]
  %4 = chlo.is_neg_inf %x : tensor<4xf32> -> tensor<4xi1>
  // CHECK-NEXT: [0, 0, 0, 1]
  %5 = chlo.is_pos_inf %x : tensor<4xf32> -> tensor<4xi1>
  return %0, %1, %2, %3, %4, %5
      : tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xi1>, tensor<4xi1>, tensor<4xi1>
}
