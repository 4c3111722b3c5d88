// RUN: rm -rf %t && mkdir %t && cd %t && %python %S/Inputs/long_sort.py %s

// A row this long is sorted in blocks, and its length is no multiple of one.
!keys = tensor<2x1000003xf32>
!places = tensor<2x1000003xi32>
func.func @main(%keys: !keys) -> (!keys, !places) {
  %places = stablehlo.iota dim = 1 : !places
  %0:2 = "stablehlo.sort"(%keys, %places) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>, %i: tensor<i32>, %j: tensor<i32>):
    %before = stablehlo.compare LT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %before : tensor<i1>
  }) {dimension = 1 : i64, is_stable = true} : (!keys, !places) -> (!keys, !places)
  return %0#0, %0#1 : !keys, !places
}
