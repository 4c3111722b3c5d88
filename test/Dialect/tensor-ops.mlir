// RUN: shard-opt %s --mlir-print-local-scope | shard-opt --mlir-print-local-scope | FileCheck %s
// RUN: shard-opt %s --mlir-print-op-generic | shard-opt --mlir-print-local-scope | FileCheck %s
// RUN: shard-opt %s --emit-bytecode | shard-opt --mlir-print-local-scope | FileCheck %s

#table = affine_map<(n, d)[id] -> (id, d)>
#ids = affine_map<(n, d) -> (n)>

// CHECK-LABEL: @indexing
func.func @indexing(%table: tensor<9x8xf32>, %ids: tensor<5xi64>) {
  // CHECK:      spmd.gather %arg0[%arg1]
  // CHECK-SAME:   maps [affine_map<(d0, d1)[s0] -> (s0, d1)>, affine_map<(d0, d1) -> (d0)>]
  %0 = spmd.gather %table[%ids] maps [#table, #ids]
      : (tensor<9x8xf32>, tensor<5xi64>) -> tensor<5x8xf32>
  // CHECK: spmd.scatter %0 into %arg0[%arg1] maps
  // CHECK: } : (tensor<9x8xf32>, tensor<5xi64>, tensor<5x8xf32>) -> tensor<9x8xf32>
  %1 = spmd.scatter %0 into %table[%ids] maps [#table, #ids] {
  ^bb0(%old: f32, %update: f32):
    spmd.yield %update : f32
  } : (tensor<9x8xf32>, tensor<5xi64>, tensor<5x8xf32>) -> tensor<9x8xf32>
  return
}

// CHECK-LABEL: @summaries
func.func @summaries(%a: tensor<4x8xi32>, %zero: tensor<i32>) {
  // CHECK: spmd.reduce %arg0, %arg0 init %arg1, %arg1 dims [0, 1] {
  // CHECK:   spmd.yield %{{.*}}, %{{.*}} : i32, i32
  %0:2 = spmd.reduce %a, %a init %zero, %zero dims [0, 1] {
  ^bb0(%x: i32, %p: i32, %y: i32, %q: i32):
    %sum = arith.addi %x, %y : i32
    %bits = arith.ori %p, %q : i32
    spmd.yield %sum, %bits : i32, i32
  } : (tensor<4x8xi32>, tensor<4x8xi32>, tensor<i32>, tensor<i32>) -> (tensor<i32>, tensor<i32>)
  // CHECK: spmd.scan %arg0 init %arg1 dim 1 reverse {
  %1 = spmd.scan %a init %zero dim 1 reverse {
  ^bb0(%x: i32, %y: i32):
    %sum = arith.addi %x, %y : i32
    spmd.yield %sum : i32
  } : (tensor<4x8xi32>, tensor<i32>) -> tensor<4x8xi32>
  // CHECK: spmd.sort %arg0 dim 1 {
  // CHECK: } : (tensor<4x8xi32>) -> tensor<4x2xi32>
  %2 = spmd.sort %a dim 1 {
  ^bb0(%x: i32, %y: i32):
    %before = arith.cmpi sgt, %x, %y : i32
    spmd.yield %before : i1
  } : (tensor<4x8xi32>) -> tensor<4x2xi32>
  return
}
