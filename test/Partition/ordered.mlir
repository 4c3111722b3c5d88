// RUN: %python %S/../Import/Inputs/show.py %s | FileCheck %s --match-full-lines
// RUN: %if cuda %{ %fake-gpu shard-run %s --backend=cuda --check %}

// "The last element that is not zero" is associative, and depends on the order.

sdy.mesh @m = <["x"=2, "y"=2]>

func.func private @last(%a: tensor<4x70xi32>) -> tensor<i32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %0 = stablehlo.reduce(%a init: %zero) across dimensions = [1, 0] : (tensor<4x70xi32>, tensor<i32>) -> tensor<i32>
   reducer(%old: tensor<i32>, %new: tensor<i32>) {
    %is_set = stablehlo.compare NE, %new, %zero, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %last = stablehlo.select %is_set, %new, %old : tensor<i1>, tensor<i32>
    stablehlo.return %last : tensor<i32>
  }
  return %0 : tensor<i32>
}

// CHECK-LABEL: @main
// CHECK-COUNT-3: 9
func.func @main() -> (tensor<i32>, tensor<i32>, tensor<i32>) {
  %corners = stablehlo.constant dense<[[0, 5], [6, 0], [0, 7], [9, 0]]> : tensor<4x2xi32>
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %a = stablehlo.pad %corners, %zero, low = [0, 1], high = [0, 1], interior = [0, 66]
      : (tensor<4x2xi32>, tensor<i32>) -> tensor<4x70xi32>
  %inner = sdy.sharding_constraint %a <@m, [{}, {"x"}]> : tensor<4x70xi32>
  %outer = sdy.sharding_constraint %a <@m, [{"y", "x"}, {}]> : tensor<4x70xi32>
  %both = sdy.sharding_constraint %a <@m, [{"y"}, {"x"}]> : tensor<4x70xi32>
  %0 = call @last(%inner) : (tensor<4x70xi32>) -> tensor<i32>
  %1 = call @last(%outer) : (tensor<4x70xi32>) -> tensor<i32>
  %2 = call @last(%both) : (tensor<4x70xi32>) -> tensor<i32>
  return %0, %1, %2 : tensor<i32>, tensor<i32>, tensor<i32>
}
