// RUN: %python %S/Inputs/show.py %s | FileCheck %s --match-full-lines
// RUN: shard-opt %s | FileCheck %s --check-prefix=FORM

// FORM-NOT: {{stablehlo|chlo|sdy}}
// FORM: spmd.mesh @mesh = <x = 2>
// FORM-NOT: {{stablehlo|chlo|sdy}}
sdy.mesh @mesh = <["x"=2]>

// CHECK-LABEL: @loops
func.func @loops() -> (tensor<i32>, tensor<5xi32>, tensor<i32>, tensor<5xi32>) {
  %whole_x = stablehlo.constant dense<[3, 7, 7, -1, 3]> : tensor<5xi32>
  %x = sdy.sharding_constraint %whole_x <@mesh, [{"x"}]> : tensor<5xi32>
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %three = stablehlo.constant dense<3> : tensor<i32>
  // CHECK-NEXT: 3
  // CHECK-NEXT: [24, 56, 56, -8, 24]
  %0:2 = stablehlo.while(%i = %zero, %h = %x) : tensor<i32>, tensor<5xi32>
  cond {
    %go = stablehlo.compare LT, %i, %three : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %go : tensor<i1>
  } do {
    %next = stablehlo.add %i, %one : tensor<i32>
    %twice = stablehlo.add %h, %h : tensor<5xi32>
    stablehlo.return %next, %twice : tensor<i32>, tensor<5xi32>
  }
  // CHECK-NEXT: 4
  // CHECK-NEXT: [48, 112, 112, -16, 48]
  %1:2 = stablehlo.while(%i = %zero, %h = %x) : tensor<i32>, tensor<5xi32>
  cond {
    %go = stablehlo.compare LE, %i, %three : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %go : tensor<i1>
  } do {
    %next = stablehlo.add %i, %one : tensor<i32>
    %twice = stablehlo.add %h, %h : tensor<5xi32>
    stablehlo.return %next, %twice : tensor<i32>, tensor<5xi32>
  }
  return %0#0, %0#1, %1#0, %1#1 : tensor<i32>, tensor<5xi32>, tensor<i32>, tensor<5xi32>
}

// CHECK-LABEL: @index_out_of_range_takes_the_last_branch
func.func @index_out_of_range_takes_the_last_branch() -> (tensor<5xi32>, tensor<5xi32>) {
  %whole_x = stablehlo.constant dense<[3, 7, 7, -1, 3]> : tensor<5xi32>
  %x = sdy.sharding_constraint %whole_x <@mesh, [{"x"}]> : tensor<5xi32>
  %yes = stablehlo.constant dense<true> : tensor<i1>
  %before = stablehlo.constant dense<-1> : tensor<i32>
  // CHECK-NEXT: [3, 7, 7, -1, 3]
  %0 = "stablehlo.if"(%yes) ({
    stablehlo.return %x : tensor<5xi32>
  }, {
    %minus = stablehlo.negate %x : tensor<5xi32>
    stablehlo.return %minus : tensor<5xi32>
  }) : (tensor<i1>) -> tensor<5xi32>
  // CHECK-NEXT: [-3, -7, -7, 1, -3]
  %1 = "stablehlo.case"(%before) ({
    stablehlo.return %x : tensor<5xi32>
  }, {
    %minus = stablehlo.negate %x : tensor<5xi32>
    stablehlo.return %minus : tensor<5xi32>
  }) : (tensor<i32>) -> tensor<5xi32>
  return %0, %1 : tensor<5xi32>, tensor<5xi32>
}

// CHECK-LABEL: @composite_is_its_decomposition
func.func @composite_is_its_decomposition() -> (tensor<5xi32>) {
  %whole_x = stablehlo.constant dense<[3, 7, 7, -1, 3]> : tensor<5xi32>
  %x = sdy.sharding_constraint %whole_x <@mesh, [{"x"}]> : tensor<5xi32>
  // CHECK-NEXT: [9, 49, 49, 1, 9]
  %0 = stablehlo.composite "my.square" %x {decomposition = @square}
      : (tensor<5xi32>) -> tensor<5xi32>
  return %0 : tensor<5xi32>
}

func.func private @square(%x: tensor<5xi32>) -> tensor<5xi32> {
  %0 = stablehlo.multiply %x, %x : tensor<5xi32>
  return %0 : tensor<5xi32>
}
