// RUN: shard-opt %s --spmd-insert-collectives -o %t.mlir
// RUN: FileCheck %s --check-prefixes=BOTH,OPS < %t.mlir
// RUN: shard-opt %t.mlir --spmd-lower | FileCheck %s --check-prefixes=BOTH,CALLS \
// RUN:   --implicit-check-not='llvm.call @spmdStart' --implicit-check-not='llvm.call @spmdWait'

spmd.mesh @m = <x = 2, y = 2>
!t = tensor<8x8xf32>
#whole = #spmd.sharding<@m, [{}, {}]>
#row = #spmd.row<@m, x>
#partial = #spmd.sharding<@m, [{}, {}], partial sum {x}>

// BOTH-LABEL: func {{(internal @spmd.step.|@)}}all_reduce(
// OPS:          spmd.all_reduce sum %arg0 @m{x}
// CALLS:        llvm.call @spmdStart
// CALLS:        llvm.call @spmdWait
func.func @all_reduce(%a: !t {spmd.sharding = #partial}) -> (!t {spmd.sharding = #whole}) {
  return %a : !t
}

// BOTH-LABEL: func {{(internal @spmd.step.|@)}}all_gather(
// OPS:          spmd.all_gather %arg0 @m [{x}, {}]{{.*}} : tensor<4x8xf32> -> tensor<8x8xf32>
// CALLS:        llvm.call @spmdStart
// CALLS:        llvm.call @spmdWait
func.func @all_gather(%a: !t {spmd.sharding = #row}) -> (!t {spmd.sharding = #whole}) {
  return %a : !t
}

// BOTH-LABEL: func {{(internal @spmd.step.|@)}}reduce_scatter(
// OPS:          spmd.reduce_scatter sum %arg0 @m [{x}, {}]{{.*}} : tensor<8x8xf32> -> tensor<4x8xf32>
// CALLS:        llvm.call @spmdStart
// CALLS:        llvm.call @spmdWait
func.func @reduce_scatter(%a: !t {spmd.sharding = #partial}) -> (!t {spmd.sharding = #row}) {
  return %a : !t
}

// BOTH-LABEL: func {{(internal @spmd.step.|@)}}all_to_all(
// OPS:          spmd.all_to_all %arg0 {{.*}} : tensor<4x8xf32> -> tensor<8x4xf32>
// CALLS:        llvm.call @spmdStart
// CALLS:        llvm.call @spmdWait
func.func @all_to_all(%a: !t {spmd.sharding = #row}) -> (!t {spmd.sharding = #spmd.column<@m, x>}) {
  return %a : !t
}

// BOTH-LABEL: func {{(internal @spmd.step.|@)}}permute(
// OPS:          spmd.collective_permute %arg0 {{.*}} : tensor<4x8xf32> -> tensor<4x8xf32>
// CALLS:        llvm.call @spmdStart
// CALLS:        llvm.call @spmdWait
func.func @permute(%a: !t {spmd.sharding = #row}) -> (!t {spmd.sharding = #spmd.row<@m, y>}) {
  return %a : !t
}

// BOTH-LABEL: func {{(internal @spmd.step.|@)}}slice_sends_nothing(
// OPS:          spmd.slice %arg0 @m [{x}, {}]{{.*}} : tensor<8x8xf32> -> tensor<4x8xf32>
func.func @slice_sends_nothing(%a: !t {spmd.sharding = #whole}) -> (!t {spmd.sharding = #row}) {
  return %a : !t
}
