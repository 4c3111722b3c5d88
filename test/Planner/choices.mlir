// RUN: split-file %s %t
// DEFINE: %{case} = unset
// DEFINE: %{cluster} = slow-arithmetic
// DEFINE: %{check} = \
// DEFINE:   shard-opt %t/%{case}.mlir --spmd-pipeline="cluster=%S/Inputs/%{cluster}.json" -o %t/out.mlir && \
// DEFINE:   FileCheck %s --check-prefix=%{case} --input-file=%t/out.mlir \
// DEFINE:     --implicit-check-not="spmd.{{all_|reduce_|collective_}}" && \
// DEFINE:   shard-run %t/out.mlir --check --reference=%t/%{case}.mlir

// The activation is 64 times the weight, so the weight moves.
// REDEFINE: %{case} = WEIGHT
// RUN: %{check}
// WEIGHT: spmd.all_gather %arg1 {{.*}} tensor<8x2xf32> -> tensor<8x8xf32>
//--- WEIGHT.mlir
sdy.mesh @m = <["x"=4]>
func.func @main(%a: tensor<512x8xf32> {sdy.sharding = #sdy.sharding<@m, [{"x"}, {}]>},
                %w: tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@m, [{}, {"x"}]>}) -> tensor<512x8xf32> {
  %0 = stablehlo.dot %a, %w : (tensor<512x8xf32>, tensor<8x8xf32>) -> tensor<512x8xf32>
  return %0 : tensor<512x8xf32>
}

//--- shared.txt
// Two products share one gathered copy.
// REDEFINE: %{case} = SHARED
// RUN: %{check}
// SHARED: %[[W:.*]] = spmd.all_gather %arg2
// SHARED: ins(%arg0, %[[W]] :
// SHARED: ins(%arg1, %[[W]] :
//--- SHARED.mlir
#rows = #sdy.sharding<@m, [{"x"}, {}]>
sdy.mesh @m = <["x"=4]>
func.func @main(%a: tensor<64x8xf32> {sdy.sharding = #rows}, %b: tensor<64x8xf32> {sdy.sharding = #rows},
                %w: tensor<8x8xf32> {sdy.sharding = #rows}) -> (tensor<64x8xf32>, tensor<64x8xf32>) {
  %0 = stablehlo.dot %a, %w : (tensor<64x8xf32>, tensor<8x8xf32>) -> tensor<64x8xf32>
  %1 = stablehlo.dot %b, %w : (tensor<64x8xf32>, tensor<8x8xf32>) -> tensor<64x8xf32>
  return %0, %1 : tensor<64x8xf32>, tensor<64x8xf32>
}

//--- partials.txt
// The partial products are added, and then scattered rather than all-reduced.
// REDEFINE: %{case} = PARTIALS
// RUN: %{check}
// PARTIALS: arith.subf
// PARTIALS: spmd.reduce_scatter sum {{.*}} tensor<8x8xf32> -> tensor<2x8xf32>
//--- PARTIALS.mlir
#rows = #sdy.sharding<@m, [{"x"}, {}]>
#columns = #sdy.sharding<@m, [{}, {"x"}]>
sdy.mesh @m = <["x"=4]>
func.func @main(%a: tensor<8x64xf32> {sdy.sharding = #columns}, %b: tensor<8x64xf32> {sdy.sharding = #columns},
                %w: tensor<64x8xf32> {sdy.sharding = #rows}) -> (tensor<8x8xf32> {sdy.sharding = #rows}) {
  %0 = stablehlo.dot %a, %w : (tensor<8x64xf32>, tensor<64x8xf32>) -> tensor<8x8xf32>
  %1 = stablehlo.dot %b, %w : (tensor<8x64xf32>, tensor<64x8xf32>) -> tensor<8x8xf32>
  %2 = stablehlo.subtract %0, %1 : tensor<8x8xf32>
  return %2 : tensor<8x8xf32>
}

//--- narrow.txt
// Each tensor travels on the narrow side of its conversion. A sum may not: its
// terms would be rounded.
// REDEFINE: %{case} = NARROW
// REDEFINE: %{cluster} = slow-links
// RUN: %{check}
// REDEFINE: %{cluster} = slow-arithmetic
// NARROW-DAG: spmd.all_gather {{.*}} -> tensor<64xbf16>
// NARROW-DAG: spmd.all_gather {{.*}} -> tensor<32xbf16>
// NARROW-DAG: spmd.all_reduce sum {{.*}} : tensor<f32>
//--- NARROW.mlir
#split = #sdy.sharding<@m, [{"x"}]>
#whole = #sdy.sharding<@m, [{}]>
sdy.mesh @m = <["x"=4]>
func.func @main(%a: tensor<64xbf16> {sdy.sharding = #split}, %b: tensor<32xf32> {sdy.sharding = #split},
                %c: tensor<4096xf32> {sdy.sharding = #split})
    -> (tensor<64xf32> {sdy.sharding = #whole}, tensor<32xbf16> {sdy.sharding = #whole}, tensor<bf16>) {
  %0 = stablehlo.convert %a : (tensor<64xbf16>) -> tensor<64xf32>
  %1 = stablehlo.convert %b : (tensor<32xf32>) -> tensor<32xbf16>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %2 = stablehlo.reduce(%c init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<4096xf32>, tensor<f32>) -> tensor<f32>
  %3 = stablehlo.convert %2 : (tensor<f32>) -> tensor<bf16>
  return %0, %1, %3 : tensor<64xf32>, tensor<32xbf16>, tensor<bf16>
}

//--- stationary.txt
// All three are tiled in 2D. The weight is by far the largest, and stays put.
// REDEFINE: %{case} = STATIONARY
// RUN: shard-opt %t/STATIONARY.mlir --spmd-pipeline="cluster=%S/Inputs/slow-arithmetic.json" | FileCheck %s --check-prefix=STATIONARY
// STATIONARY: linalg.generic {{.*}} ins(%{{[0-9]+}}, %arg1 : tensor<4x128xf32>, tensor<128x128xf32>)
// STATIONARY: spmd.reduce_scatter
//--- STATIONARY.mlir
#grid = #sdy.sharding<@m, [{"x"}, {"y"}]>
sdy.mesh @m = <["x"=2, "y"=2]>
func.func @main(%a: tensor<4x256xf32> {sdy.sharding = #grid}, %w: tensor<256x256xf32> {sdy.sharding = #grid})
    -> (tensor<4x256xf32> {sdy.sharding = #grid}) {
  %0 = stablehlo.dot %a, %w : (tensor<4x256xf32>, tensor<256x256xf32>) -> tensor<4x256xf32>
  return %0 : tensor<4x256xf32>
}

//--- loop.txt
// The weight is gathered before the loop, and the running sum reduced after it.
// REDEFINE: %{case} = LOOP
// RUN: %{check}
// LOOP: spmd.all_gather %arg1
// LOOP: scf.for
// LOOP: scf.yield
// LOOP: spmd.all_reduce sum
//--- LOOP.mlir
#rows = #sdy.sharding<@m, [{"x"}, {}]>
sdy.mesh @m = <["x"=4]>
func.func @main(%a: tensor<256x8xf32> {sdy.sharding = #rows}, %w: tensor<8x8xf32> {sdy.sharding = #rows})
    -> (tensor<8x8xf32> {sdy.sharding = #sdy.sharding<@m, [{}, {}]>}) {
  %first = stablehlo.constant dense<0> : tensor<i32>
  %zeros = stablehlo.constant dense<0.0> : tensor<8x8xf32>
  %0:3 = stablehlo.while(%i = %first, %x = %a, %sum = %zeros) : tensor<i32>, tensor<256x8xf32>, tensor<8x8xf32>
  cond {
    %end = stablehlo.constant dense<5> : tensor<i32>
    %go = stablehlo.compare LT, %i, %end : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %go : tensor<i1>
  } do {
    %one = stablehlo.constant dense<1> : tensor<i32>
    %next = stablehlo.add %i, %one : tensor<i32>
    %y = stablehlo.dot %x, %w : (tensor<256x8xf32>, tensor<8x8xf32>) -> tensor<256x8xf32>
    %term = stablehlo.dot_general %x, %y, contracting_dims = [0] x [0] : (tensor<256x8xf32>, tensor<256x8xf32>) -> tensor<8x8xf32>
    %total = stablehlo.add %sum, %term : tensor<8x8xf32>
    stablehlo.return %next, %y, %total : tensor<i32>, tensor<256x8xf32>, tensor<8x8xf32>
  }
  return %0#2 : tensor<8x8xf32>
}

//--- joined.txt
// Two small sums pay one latency.
// REDEFINE: %{case} = JOINED
// RUN: %{check}
// RUN: shard-opt %t/out.mlir --spmd-report -o /dev/null | FileCheck %s --check-prefix=ONE-CALL
// JOINED: spmd.all_reduce sum
// JOINED-NEXT: spmd.all_reduce sum {{.*}} joined
// ONE-CALL: all_reduce {x} 48 1
// ONE-CALL-NEXT: each of
//--- JOINED.mlir
#rows = #sdy.sharding<@m, [{"x"}, {}]>
#whole = #sdy.sharding<@m, [{}]>
sdy.mesh @m = <["x"=4]>
func.func @main(%a: tensor<64x8xf32> {sdy.sharding = #rows}, %b: tensor<64x4xf32> {sdy.sharding = #rows})
    -> (tensor<8xf32> {sdy.sharding = #whole}, tensor<4xf32> {sdy.sharding = #whole}) {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = stablehlo.reduce(%a init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<64x8xf32>, tensor<f32>) -> tensor<8xf32>
  %1 = stablehlo.reduce(%b init: %zero) applies stablehlo.add across dimensions = [0] : (tensor<64x4xf32>, tensor<f32>) -> tensor<4xf32>
  return %0, %1 : tensor<8xf32>, tensor<4xf32>
}

//--- projection.txt
// A fused projection is cut at its weight, not at its result.
// REDEFINE: %{case} = PROJECTION
// RUN: %{check}
// PROJECTION: spmd.all_gather %arg1
//--- PROJECTION.mlir
#columns = #sdy.sharding<@m, [{}, {"x"}]>
sdy.mesh @m = <["x"=2]>
func.func @main(%a: tensor<256x8xf32> {sdy.sharding = #sdy.sharding<@m, [{}, {}]>},
                %w: tensor<8x16xf32> {sdy.sharding = #columns}) -> (tensor<256x8xf32> {sdy.sharding = #columns}) {
  %0 = stablehlo.dot %a, %w : (tensor<256x8xf32>, tensor<8x16xf32>) -> tensor<256x16xf32>
  %1 = stablehlo.slice %0 [0:256, 0:8] : (tensor<256x16xf32>) -> tensor<256x8xf32>
  %2 = stablehlo.slice %0 [0:256, 8:16] : (tensor<256x16xf32>) -> tensor<256x8xf32>
  %3 = stablehlo.multiply %1, %2 : tensor<256x8xf32>
  return %3 : tensor<256x8xf32>
}

//--- hierarchy.txt
// Only half of the sum crosses the slow links.
// REDEFINE: %{case} = HIERARCHY
// REDEFINE: %{cluster} = two-levels
// RUN: %{check}
// HIERARCHY: spmd.reduce_scatter sum {{.*}}{y}
// HIERARCHY: spmd.all_reduce sum {{.*}}{x} {{.*}}tensor<512xf32>
// HIERARCHY: spmd.all_gather {{.*}}{y}
//--- HIERARCHY.mlir
spmd.mesh @m = <x = 2, y = 2>
func.func @main(%a: tensor<1024xf32> {spmd.sharding = #spmd.sharding<@m, [{}], partial sum {x, y}>})
    -> (tensor<1024xf32> {spmd.sharding = #spmd.sharding<@m, [{}]>}) {
  return %a : tensor<1024xf32>
}

//--- twice.txt
// A large tensor made from a small one is made in both layouts, not moved.
// REDEFINE: %{case} = TWICE
// RUN: %{check}
// TWICE-COUNT-2: arith.mulf
//--- TWICE.mlir
#whole = #sdy.sharding<@m, [{}]>
sdy.mesh @m = <["x"=4]>
func.func @main(%a: tensor<64xf32> {sdy.sharding = #whole}) -> (tensor<64x64xf32>, tensor<64x64xf32>) {
  %0 = stablehlo.broadcast_in_dim %a, dims = [0] : (tensor<64xf32>) -> tensor<64x64xf32>
  %1 = stablehlo.broadcast_in_dim %a, dims = [1] : (tensor<64xf32>) -> tensor<64x64xf32>
  %2 = stablehlo.multiply %0, %1 : tensor<64x64xf32>
  %3 = sdy.sharding_constraint %2 <@m, [{"x"}, {}]> : tensor<64x64xf32>
  %4 = sdy.sharding_constraint %2 <@m, [{}, {"x"}]> : tensor<64x64xf32>
  return %3, %4 : tensor<64x64xf32>, tensor<64x64xf32>
}

//--- invariant.txt
// A product that the loop does not change is reduced once, before it.
// REDEFINE: %{case} = INVARIANT
// REDEFINE: %{cluster} = slow-links
// RUN: %{check}
// INVARIANT: spmd.all_reduce sum
// INVARIANT: scf.for
//--- INVARIANT.mlir
spmd.mesh @m = <x = 2>
func.func @main(%a: tensor<4x512xf32> {spmd.sharding = #spmd.column<@m, x>},
                %b: tensor<512x4xf32> {spmd.sharding = #spmd.row<@m, x>},
                %start: tensor<4x4xf32> {spmd.sharding = #spmd.sharding<@m, [{}, {}]>})
    -> (tensor<4x4xf32> {spmd.sharding = #spmd.sharding<@m, [{}, {}]>}) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %0 = scf.for %i = %c0 to %c5 step %c1 iter_args(%x = %start) -> tensor<4x4xf32> {
    %zeros = arith.constant dense<0.0> : tensor<4x4xf32>
    %p = linalg.matmul ins(%a, %b : tensor<4x512xf32>, tensor<512x4xf32>) outs(%zeros : tensor<4x4xf32>) -> tensor<4x4xf32>
    %sum = arith.addf %x, %p : tensor<4x4xf32>
    %next = math.tanh %sum : tensor<4x4xf32>
    scf.yield %next : tensor<4x4xf32>
  }
  return %0 : tensor<4x4xf32>
}
