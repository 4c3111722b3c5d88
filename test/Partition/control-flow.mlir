// RUN: %python %S/Inputs/traffic.py %s %t | FileCheck %s --match-full-lines

// Loops and branches keep their values sharded.

// RUN: FileCheck %s --check-prefix=LOCAL --input-file=%t.mlir

#rows = #sdy.sharding<@mesh, [{"x"}, {}]>
#columns = #sdy.sharding<@mesh, [{}, {"x"}]>
#whole = #sdy.sharding<@mesh, [{}, {}]>
sdy.mesh @mesh = <["x"=4]>

// CHECK: @carried: nothing
// LOCAL-LABEL: @carried
// LOCAL: scf.for {{.*}}tensor<16x8xf32>)
func.func @carried(%a: tensor<64x8xf32> {sdy.sharding = #rows}, %w: tensor<8x8xf32> {sdy.sharding = #whole}) -> tensor<64x8xf32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %five = stablehlo.constant dense<5> : tensor<i32>
  %0:2 = stablehlo.while(%i = %zero, %x = %a) : tensor<i32>, tensor<64x8xf32>
  cond {
    %more = stablehlo.compare LT, %i, %five : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %next = stablehlo.add %i, %one : tensor<i32>
    %y = stablehlo.dot %x, %w : (tensor<64x8xf32>, tensor<8x8xf32>) -> tensor<64x8xf32>
    stablehlo.return %next, %y : tensor<i32>, tensor<64x8xf32>
  }
  return %0#1 : tensor<64x8xf32>
}

// CHECK: @starts_as_zeros: nothing
// LOCAL-LABEL: @starts_as_zeros
// LOCAL: scf.for {{.*}}tensor<16x8xf32>)
func.func @starts_as_zeros(%a: tensor<64x8xf32> {sdy.sharding = #rows}) -> tensor<64x8xf32> {
  %zeros = stablehlo.constant dense<0.0> : tensor<64x8xf32>
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %five = stablehlo.constant dense<5> : tensor<i32>
  %0:2 = stablehlo.while(%i = %zero, %x = %zeros) : tensor<i32>, tensor<64x8xf32>
  cond {
    %more = stablehlo.compare LT, %i, %five : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %next = stablehlo.add %i, %one : tensor<i32>
    %y = stablehlo.add %x, %a : tensor<64x8xf32>
    stablehlo.return %next, %y : tensor<i32>, tensor<64x8xf32>
  }
  return %0#1 : tensor<64x8xf32>
}

// What every iteration needs in another sharding is moved once, before them.
// CHECK: @invariant_moves_once: all_to_all/4 512 x1
func.func @invariant_moves_once(%a: tensor<64x8xf32> {sdy.sharding = #rows}, %b: tensor<64x8xf32> {sdy.sharding = #columns})
    -> (tensor<64x8xf32> {sdy.sharding = #rows}) {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %five = stablehlo.constant dense<5> : tensor<i32>
  %0:2 = stablehlo.while(%i = %zero, %x = %a) : tensor<i32>, tensor<64x8xf32>
  cond {
    %more = stablehlo.compare LT, %i, %five : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %next = stablehlo.add %i, %one : tensor<i32>
    %y = stablehlo.add %x, %b : tensor<64x8xf32>
    stablehlo.return %next, %y : tensor<i32>, tensor<64x8xf32>
  }
  return %0#1 : tensor<64x8xf32>
}

// Every rank must see the same bits of the sum, or some would leave early.
// CHECK: @until_small: all_reduce/4 4 x{{[0-9]+}}
// LOCAL-LABEL: @until_small
// LOCAL: scf.while {{.*}} -> tensor<16x8xf32>
func.func @until_small(%a: tensor<64x8xf32> {sdy.sharding = #rows}) -> tensor<64x8xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %limit = stablehlo.constant dense<0.25> : tensor<f32>
  %half = stablehlo.constant dense<0.5> : tensor<64x8xf32>
  %0 = stablehlo.while(%x = %a) : tensor<64x8xf32>
  cond {
    %squares = stablehlo.multiply %x, %x : tensor<64x8xf32>
    %sum = stablehlo.reduce(%squares init: %zero) applies stablehlo.add across dimensions = [0, 1]
        : (tensor<64x8xf32>, tensor<f32>) -> tensor<f32>
    %more = stablehlo.compare GT, %sum, %limit : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %y = stablehlo.multiply %x, %half : tensor<64x8xf32>
    stablehlo.return %y : tensor<64x8xf32>
  }
  return %0 : tensor<64x8xf32>
}

// CHECK: @branches: nothing
// LOCAL-LABEL: @branches
// LOCAL: scf.index_switch {{.*}} -> tensor<16x8xf32>
func.func @branches(%a: tensor<64x8xf32> {sdy.sharding = #rows}, %which: tensor<i32>) -> tensor<64x8xf32> {
  %0 = "stablehlo.case"(%which) ({
    %zeros = stablehlo.constant dense<0.0> : tensor<64x8xf32>
    stablehlo.return %zeros : tensor<64x8xf32>
  }, {
    %1 = stablehlo.negate %a : tensor<64x8xf32>
    stablehlo.return %1 : tensor<64x8xf32>
  }) : (tensor<i32>) -> tensor<64x8xf32>
  return %0 : tensor<64x8xf32>
}
