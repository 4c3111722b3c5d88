// RUN: shard-opt %s --mlir-print-local-scope | shard-opt --mlir-print-local-scope | FileCheck %s
// RUN: shard-opt %s --mlir-print-op-generic | shard-opt --mlir-print-local-scope | FileCheck %s
// RUN: shard-opt %s --emit-bytecode | shard-opt --mlir-print-local-scope | FileCheck %s

spmd.mesh @m = <x = 2, y = 4>

// CHECK-LABEL: @blocks
func.func @blocks(%a: tensor<8x6xf32>) {
  // CHECK: spmd.coordinate @m{y:(2)2, x}
  %0 = spmd.coordinate @m {y:(2)2, x}
  // CHECK: spmd.slice %arg0 @m [{x}, {y}] : tensor<8x6xf32> -> tensor<4x2xf32>
  %1 = spmd.slice %a @m [{x}, {y}] : tensor<8x6xf32> -> tensor<4x2xf32>
  // CHECK: spmd.all_reduce max %arg0 @m{x, y} : tensor<8x6xf32>
  %2 = spmd.all_reduce max %a @m {x, y} : tensor<8x6xf32>
  // CHECK: spmd.all_reduce max %1 @m{x, y} joined : tensor<4x2xf32>
  %3 = spmd.all_reduce max %1 @m {x, y} joined : tensor<4x2xf32>
  // CHECK: spmd.all_gather %arg0 @m [{}, {x}] : tensor<8x6xf32> -> tensor<8x12xf32>
  %4 = spmd.all_gather %a @m [{}, {x}] : tensor<8x6xf32> -> tensor<8x12xf32>
  // CHECK: spmd.reduce_scatter product %arg0 @m [{y}, {}] : tensor<8x6xf32> -> tensor<2x6xf32>
  %5 = spmd.reduce_scatter product %a @m [{y}, {}] : tensor<8x6xf32> -> tensor<2x6xf32>
  return
}

// CHECK-LABEL: @exchanges
func.func @exchanges(%a: tensor<4xf32>, %b: tensor<8xf32>) {
  // CHECK:      spmd.all_to_all %arg0, %arg0 into %arg1 @m
  // CHECK-SAME:   [<count = 8, from = {x}, to = {x}>],
  // CHECK-SAME:   [<count = 8, from = {x}, to = {x}, fromStart = 7, fromStep = -1, toStart = 8>]
  %0 = spmd.all_to_all %a, %a into %b @m
      [<count = 8, from = {x}, to = {x}>],
      [<count = 8, from = {x}, to = {x}, fromStart = 7, fromStep = -1, toStart = 8>]
      : tensor<4xf32>, tensor<4xf32> -> tensor<8xf32>
  // CHECK:      spmd.collective_permute %arg0 into %arg1 @m
  // CHECK-SAME:   [<count = 16, from = {y}, to = {y}, toStep = 2, advance = 4>]
  %1 = spmd.collective_permute %a into %b @m
      [<count = 16, from = {y}, to = {y}, toStep = 2, advance = 4>] : tensor<4xf32> -> tensor<8xf32>
  return
}
