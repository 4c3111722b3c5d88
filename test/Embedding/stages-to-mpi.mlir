// REQUIRES: mpi, mlir-opt
// DEFINE: %{stages} = stage-axis=pp interleave=2 microbatches=2
// RUN: shard-opt %s --spmd-pipeline="%{stages}" | FileCheck %s
// RUN: %python %S/Inputs/mpi.py %s %t "%{stages}" %mpirun
// RUN: FileCheck %s < %t/local.mlir

// The stages keep the stack of weights in their own order, and a caller of the
// lowered program still gives it in the order of the layers.
// CHECK: func.func {{.*}}#spmd.order

spmd.mesh @m = <pp = 2>
!x = tensor<4x8xf32>

func.func @main(%x: !x, %stack: tensor<4x8x8xf32>) -> !x {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %four = stablehlo.constant dense<4> : tensor<i32>
  %y:2 = stablehlo.while(%layer = %zero, %h = %x) : tensor<i32>, !x cond {
    %goes_on = stablehlo.compare LT, %layer, %four : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %goes_on : tensor<i1>
  } do {
    %row = stablehlo.dynamic_slice %stack, %layer, %zero, %zero, sizes = [1, 8, 8]
        : (tensor<4x8x8xf32>, tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<1x8x8xf32>
    %w = stablehlo.reshape %row : (tensor<1x8x8xf32>) -> tensor<8x8xf32>
    %product = stablehlo.dot_general %h, %w, contracting_dims = [1] x [0] : (!x, tensor<8x8xf32>) -> !x
    %output = stablehlo.sine %product : !x
    %next = stablehlo.add %layer, %one : tensor<i32>
    stablehlo.return %next, %output : tensor<i32>, !x
  }
  return %y#1 : !x
}
