// RUN: shard-opt %s --spmd-lower | FileCheck %s
// RUN: shard-run %s --check --bench=2
// RUN: shard-run %s --check --bench=3 --entry=between_steps

// The inner loop packs its weights once, and they change in the outer one.
// CHECK-LABEL: llvm.func internal @spmd.step.main
// CHECK:         llvm.call @spmdForget
// CHECK:         llvm.call @spmdMultiply(

!t = tensor<24x24xf32>

func.func @main(%start: !t) -> !t {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %four = arith.constant 4 : index
  %zeros = arith.constant dense<0.0> : !t
  %scale = arith.constant dense<0.2> : !t
  %0 = scf.for %i = %zero to %four step %one iter_args(%outer = %start) -> !t {
    %weights = math.sin %outer : !t
    %2 = scf.for %j = %zero to %four step %one iter_args(%inner = %start) -> !t {
      %3 = linalg.matmul ins(%inner, %weights : !t, !t) outs(%zeros : !t) -> !t
      %4 = arith.mulf %3, %scale : !t
      scf.yield %4 : !t
    }
    scf.yield %2 : !t
  }
  return %0 : !t
}

// An argument stays packed from step to step, until it is given another value.
// CHECK-LABEL: llvm.func internal @spmd.step.between_steps
// CHECK:         llvm.call @spmdForgetIfChanged
// CHECK:         llvm.call @spmdMultiply(
func.func @between_steps(%x: !t, %w: !t) -> !t {
  %zeros = arith.constant dense<0.0> : !t
  %0 = linalg.matmul ins(%x, %w : !t, !t) outs(%zeros : !t) -> !t
  return %0 : !t
}
