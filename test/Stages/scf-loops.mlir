// A training step whose loops over layers are written by hand. The second goes
// backward, by arithmetic on a counter of 32 bits.

// DEFINE: %{plan} = shard-opt %s -o %t.mlir --spmd-pipeline
// DEFINE: %{check} = FileCheck %s < %t.mlir && shard-run %t.mlir --check --reference=%s
// RUN: %{plan}="devices=3 stages=3 microbatches=4" && %{check}
// RUN: %{plan}="mesh=pp:2,x:2 stage-axis=pp microbatches=2 interleave=2" && %{check}
// RUN: %{plan}="devices=2 stages=2 microbatches=4 schedule=zero-bubble" && %{check}
// RUN: shard-run %s --check

// CHECK: #spmd.pipeline<version = 1, name = "{{.*1F1B|zero bubble}}
// CHECK: spmd.transfer

!x = tensor<16x8xf32>
!w = tensor<8x8xf32>
!xs = tensor<6x16x8xf32>
!ws = tensor<6x8x8xf32>

func.func @main(%weights: !ws, %x: !x) -> !ws {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c6 = arith.constant 6 : index
  %zeros = arith.constant dense<0.0> : !x
  %stack = tensor.empty() : !xs
  %y, %inputs = scf.for %i = %c0 to %c6 step %c1 iter_args(%h = %x, %kept = %stack) -> (!x, !xs) {
    %w = tensor.extract_slice %weights[%i, 0, 0] [1, 8, 8] [1, 1, 1] : !ws to !w
    %a = math.sin %h : !x
    %next = linalg.matmul ins(%a, %w : !x, !w) outs(%zeros : !x) -> !x
    %more = tensor.insert_slice %h into %kept[%i, 0, 0] [1, 16, 8] [1, 1, 1] : !x into !xs
    scf.yield %next, %more : !x, !xs
  }

  %first = arith.constant 1 : i32
  %last = arith.constant 6 : i32
  %end = arith.constant 7 : i32
  %error = arith.subf %y, %x : !x
  %none = arith.constant dense<0.0> : !w
  %nones = arith.constant dense<0.0> : !ws
  %dx, %gradients = scf.for %j = %first to %end step %first
      iter_args(%g = %error, %made = %nones) -> (!x, !ws) : i32 {
    %layer = arith.subi %last, %j : i32
    %i = arith.index_cast %layer : i32 to index
    %w = tensor.extract_slice %weights[%i, 0, 0] [1, 8, 8] [1, 1, 1] : !ws to !w
    %h = tensor.extract_slice %inputs[%i, 0, 0] [1, 16, 8] [1, 1, 1] : !xs to !x
    %a = math.sin %h : !x
    %dw = linalg.matmul
        indexing_maps = [affine_map<(m, n, k) -> (k, m)>, affine_map<(m, n, k) -> (k, n)>,
                         affine_map<(m, n, k) -> (m, n)>]
        ins(%a, %g : !x, !x) outs(%none : !w) -> !w
    %da = linalg.matmul
        indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>,
                         affine_map<(m, n, k) -> (m, n)>]
        ins(%g, %w : !x, !w) outs(%zeros : !x) -> !x
    %slope = math.cos %h : !x
    %dh = arith.mulf %da, %slope : !x
    %more = tensor.insert_slice %dw into %made[%i, 0, 0] [1, 8, 8] [1, 1, 1] : !w into !ws
    scf.yield %dh, %more : !x, !ws
  }
  %new = arith.subf %weights, %gradients : !ws
  return %new : !ws
}
