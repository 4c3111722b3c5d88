// RUN: %python %S/../Import/Inputs/show.py %s | FileCheck %s --match-full-lines

// The ops that other MLIR tools leave in a tensor program.

spmd.mesh @m = <x = 2>
!t = tensor<3x2xf32>
#all = affine_map<(i, j) -> (i, j)>

ml_program.global private @weights(dense<[[1.0, -4.0], [9.0, 16.0], [-25.0, 36.0]]> : !t) : !t

func.func private @input() -> !t {
  %0 = ml_program.global_load_const @weights : !t
  %1 = spmd.constraint %0 : !t to #spmd.row<@m, x>
  return %1 : !t
}

// CHECK-LABEL: @affine_and_branch_in_a_body
// CHECK-NEXT: {{\[}}[1, 1], [3, 4], [4, 6]]
func.func @affine_and_branch_in_a_body() -> !t {
  %a = call @input() : () -> !t
  %zero = arith.constant 0.0 : f32
  %empty = bufferization.alloc_tensor() : !t
  %0 = linalg.generic {indexing_maps = [#all, #all], iterator_types = ["parallel", "parallel"]}
      ins(%a : !t) outs(%empty : !t) {
  ^bb0(%x: f32, %unused: f32):
    %i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %is_positive = arith.cmpf ogt, %x, %zero : f32
    %y = scf.if %is_positive -> f32 {
      %root = math.sqrt %x : f32
      scf.yield %root : f32
    } else {
      %k = affine.apply affine_map<(i, j) -> (i * 2 + j)>(%i, %j)
      %n = arith.index_cast %k : index to i32
      %position = arith.sitofp %n : i32 to f32
      scf.yield %position : f32
    }
    linalg.yield %y : f32
  } -> !t
  return %0 : !t
}

// CHECK-LABEL: @forall
// CHECK-NEXT: {{\[}}[25, -36], [-9, -16], [-1, 4]]
func.func @forall() -> !t {
  %a = call @input() : () -> !t
  %empty = tensor.empty() : !t
  %0 = scf.forall (%i) in (3) shared_outs(%out = %empty) -> !t {
    %mirrored = affine.apply affine_map<(i) -> (2 - i)>(%i)
    %row = tensor.extract_slice %a[%i, 0] [1, 2] [1, 1] : !t to tensor<1x2xf32>
    %negated = arith.negf %row : tensor<1x2xf32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %negated into %out[%mirrored, 0] [1, 2] [1, 1]
          : tensor<1x2xf32> into !t
    }
  }
  return %0 : !t
}

// CHECK-LABEL: @affine_loop
// CHECK-NEXT: {{\[}}[4, -16], [36, 64], [-100, 144]]
func.func @affine_loop() -> !t {
  %a = call @input() : () -> !t
  %0 = affine.for %i = 0 to 2 iter_args(%x = %a) -> !t {
    %twice = arith.addf %x, %x : !t
    affine.yield %twice : !t
  }
  return %0 : !t
}

// CHECK-LABEL: @pack_and_unpack
// CHECK-NEXT: {{\[\[}}[1, 9], [-4, 16]], {{\[}}[-25, 7], [36, 7]]]
// CHECK-NEXT: {{\[}}[1, -4], [9, 16], [-25, 36]]
func.func @pack_and_unpack() -> (tensor<2x2x2xf32>, !t) {
  %a = call @input() : () -> !t
  %fill = arith.constant 7.0 : f32
  %tiles = tensor.empty() : tensor<2x2x2xf32>
  %0 = linalg.pack %a padding_value(%fill : f32) inner_dims_pos = [0] inner_tiles = [2]
      into %tiles : !t -> tensor<2x2x2xf32>
  %empty = tensor.empty() : !t
  %1 = linalg.unpack %0 inner_dims_pos = [0] inner_tiles = [2] into %empty
      : tensor<2x2x2xf32> -> !t
  return %0, %1 : tensor<2x2x2xf32>, !t
}

// CHECK-LABEL: @gather_and_scatter
// CHECK-NEXT: {{\[}}[-25, 36], [1, -4]]
// CHECK-NEXT: [36, 9]
// CHECK-NEXT: {{\[}}[1, -4], [-25, 36], [1, -4]]
func.func @gather_and_scatter() -> (tensor<2x2xf32>, tensor<2xf32>, !t) {
  %a = call @input() : () -> !t
  %from = arith.constant dense<[[2], [0]]> : tensor<2x1xindex>
  %0 = tensor.gather %a[%from] gather_dims([0]) : (!t, tensor<2x1xindex>) -> tensor<2x2xf32>
  %points = arith.constant dense<[[2, 1], [1, 0]]> : tensor<2x2xi32>
  %1 = tensor.gather %a[%points] gather_dims([0, 1]) : (!t, tensor<2x2xi32>) -> tensor<2xf32>
  %to = arith.constant dense<[[1], [2]]> : tensor<2x1xi32>
  %2 = tensor.scatter %0 into %a[%to] scatter_dims([0]) unique
      : (tensor<2x2xf32>, !t, tensor<2x1xi32>) -> !t
  return %0, %1, %2 : tensor<2x2xf32>, tensor<2xf32>, !t
}

// CHECK-LABEL: @bitcast
// CHECK-NEXT: [1065353216, -1073741824]
func.func @bitcast() -> tensor<2xi32> {
  %a = arith.constant dense<[1.0, -2.0]> : tensor<2xf32>
  %0 = tensor.bitcast %a : tensor<2xf32> to tensor<2xi32>
  return %0 : tensor<2xi32>
}

// CHECK-LABEL: @sizes_that_fold_and_a_scalar_result
// CHECK-NEXT: {{\[}}[1, 4], [9, 16], [25, 36]]
// CHECK-NEXT: 3
func.func @sizes_that_fold_and_a_scalar_result() -> (!t, index) {
  %a = call @input() : () -> !t
  %dynamic = tensor.cast %a : !t to tensor<?x2xf32>
  %size = math.absf %dynamic : tensor<?x2xf32>
  %0 = tensor.cast %size : tensor<?x2xf32> to !t
  %first = arith.constant 0 : index
  %1 = tensor.dim %size, %first : tensor<?x2xf32>
  return %0, %1 : !t, index
}

// CHECK-LABEL: @tosa
// CHECK-NEXT: {{\[}}[35, 56]]
func.func @tosa() -> tensor<1x2xf32> {
  %a = call @input() : () -> !t
  %size = tosa.abs %a : (!t) -> !t
  %0 = tosa.reduce_sum %size {axis = 0 : i32} : (!t) -> tensor<1x2xf32>
  return %0 : tensor<1x2xf32>
}
