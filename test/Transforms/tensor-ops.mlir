// RUN: %python %S/../Import/Inputs/show.py %s | FileCheck %s --match-full-lines
// RUN: shard-opt %s --spmd-prepare | FileCheck %s --check-prefix=FORM \
// RUN:   --implicit-check-not='tensor.{{pad|cast|generate|splat|from_elements|reshape|dim}}'

spmd.mesh @m = <x = 2>
#rows = #spmd.sharding<@m, [{x}, {}]>
#line = #spmd.sharding<@m, [{x}]>

// CHECK-LABEL: @makers
func.func @makers() -> (tensor<3xi32>, tensor<3xi32>, tensor<3xindex>, tensor<6xi32>) {
  %c0 = arith.constant 0 : index
  %seven = arith.constant 7 : i32
  %nine = arith.constant 9 : i32
  // CHECK-NEXT: [7, 7, 7]
  %0 = tensor.splat %seven : tensor<3xi32>
  // CHECK-NEXT: [7, 9, 7]
  %1 = tensor.from_elements %seven, %nine, %seven {spmd.sharding = [#line]} : tensor<3xi32>
  %size = tensor.dim %1, %c0 : tensor<3xi32>
  // CHECK-NEXT: [0, 3, 6]
  %2 = tensor.generate {
  ^bb0(%i: index):
    %scaled = arith.muli %i, %size : index
    tensor.yield %scaled : index
  } : tensor<3xindex>
  // CHECK-NEXT: [9, 7, 9, 7, 9, 9]
  %3 = tensor.pad %1 low[1] high[2] {
  ^bb0(%i: index):
    tensor.yield %nine : i32
  } : tensor<3xi32> to tensor<6xi32>
  return %0, %1, %2, %3 : tensor<3xi32>, tensor<3xi32>, tensor<3xindex>, tensor<6xi32>
}

// CHECK-LABEL: @reshapes
func.func @reshapes() -> (tensor<2x3xi32>, tensor<1x6xi32>) {
  %x = arith.constant {spmd.sharding = [#rows]} dense<[[1, 2], [3, 4], [5, 6]]> : tensor<3x2xi32>
  %flat = tensor.collapse_shape %x [[0, 1]] : tensor<3x2xi32> into tensor<6xi32>
  // CHECK-NEXT{LITERAL}: [[1, 2, 3], [4, 5, 6]]
  %0 = tensor.expand_shape %flat [[0, 1]] output_shape [2, 3] : tensor<6xi32> into tensor<2x3xi32>
  %shape = arith.constant dense<[1, 6]> : tensor<2xi64>
  // CHECK-NEXT{LITERAL}: [[1, 2, 3, 4, 5, 6]]
  %1 = tensor.reshape %0(%shape) : (tensor<2x3xi32>, tensor<2xi64>) -> tensor<1x6xi32>
  return %0, %1 : tensor<2x3xi32>, tensor<1x6xi32>
}

// As torch-mlir writes `roll`.
// CHECK-LABEL: @sizes_that_only_look_dynamic
// FORM-LABEL: @sizes_that_only_look_dynamic
// FORM: spmd.constraint
// FORM: tensor.concat {{.*}} (tensor<1x2xi32>, tensor<2x2xi32>)
func.func @sizes_that_only_look_dynamic() -> tensor<3x2xi32> {
  %x = arith.constant {spmd.sharding = [#rows]} dense<[[1, 2], [3, 4], [5, 6]]> : tensor<3x2xi32>
  %tail = tensor.extract_slice %x[2, 0] [1, 2] [1, 1] : tensor<3x2xi32> to tensor<1x2xi32>
  %head = tensor.extract_slice %x[0, 0] [2, 2] [1, 1] : tensor<3x2xi32> to tensor<2x2xi32>
  %0 = tensor.cast %tail : tensor<1x2xi32> to tensor<?x2xi32>
  %1 = tensor.cast %head : tensor<2x2xi32> to tensor<?x2xi32>
  // CHECK-NEXT{LITERAL}: [[5, 6], [1, 2], [3, 4]]
  %2 = tensor.concat dim(0) %0, %1 : (tensor<?x2xi32>, tensor<?x2xi32>) -> tensor<3x2xi32>
  return %2 : tensor<3x2xi32>
}

// CHECK-LABEL: @computed_offsets
// FORM-LABEL: @computed_offsets
// FORM: scf.for
// FORM: spmd.gather
// FORM: spmd.scatter
func.func @computed_offsets() -> tensor<3x2xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %x = arith.constant {spmd.sharding = [#rows]} dense<[[1, 2], [3, 4], [5, 6]]> : tensor<3x2xi32>
  // CHECK-NEXT{LITERAL}: [[1, 2], [1, 2], [3, 4]]
  %0 = scf.for %i = %c0 to %c2 step %c1 iter_args(%moved = %x) -> tensor<3x2xi32> {
    %row = tensor.extract_slice %x[%i, 0] [1, 2] [1, 1] : tensor<3x2xi32> to tensor<2xi32>
    %next = arith.addi %i, %c1 : index
    %1 = tensor.insert_slice %row into %moved[%next, 0] [1, 2] [1, 1] : tensor<2xi32> into tensor<3x2xi32>
    scf.yield %1 : tensor<3x2xi32>
  }
  return %0 : tensor<3x2xi32>
}

// CHECK-LABEL: @single_elements
func.func @single_elements() -> (tensor<3xi32>, tensor<3xi32>, tensor<3xi32>) {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %limit = arith.constant 20 : i32
  %x = arith.constant {spmd.sharding = [#line]} dense<[1, 2, 3]> : tensor<3xi32>
  // CHECK-NEXT: [8, 16, 24]
  %0 = scf.while (%h = %x) : (tensor<3xi32>) -> tensor<3xi32> {
    %last = tensor.extract %h[%c2] : tensor<3xi32>
    %go = arith.cmpi slt, %last, %limit : i32
    scf.condition(%go) %h : tensor<3xi32>
  } do {
  ^bb0(%h: tensor<3xi32>):
    %twice = arith.addi %h, %h : tensor<3xi32>
    scf.yield %twice : tensor<3xi32>
  }
  %first = tensor.extract %0[%c0] : tensor<3xi32>
  %isSmall = arith.cmpi slt, %first, %limit : i32
  // CHECK-NEXT: [1, 2, 8]
  %1 = scf.if %isSmall -> tensor<3xi32> {
    %changed = tensor.insert %first into %x[%c2] : tensor<3xi32>
    scf.yield %changed : tensor<3xi32>
  } else {
    scf.yield %x : tensor<3xi32>
  }
  %choice = arith.index_cast %first : i32 to index
  // CHECK-NEXT: [1, 2, 3]
  %2 = scf.index_switch %choice -> tensor<3xi32>
  case 8 {
    scf.yield %x : tensor<3xi32>
  }
  default {
    scf.yield %0 : tensor<3xi32>
  }
  return %0, %1, %2 : tensor<3xi32>, tensor<3xi32>, tensor<3xi32>
}
