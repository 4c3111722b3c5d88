#map = affine_map<(d0) -> (d0, 0)>
#map1 = affine_map<(d0) -> (d0)>
#map2 = affine_map<(d0, d1)[s0] -> (s0, d1)>
#map3 = affine_map<(d0, d1) -> (d0)>
#map4 = affine_map<(d0, d1) -> (d0, d1)>
#map5 = affine_map<(d0, d1, d2) -> (d0, d2)>
#map6 = affine_map<(d0, d1, d2) -> (d2, d1)>
#map7 = affine_map<(d0, d1, d2) -> (d0, d1)>
module attributes {spmd.cluster = {device = {flops = {bf16 = 2000000000 : i64, f32 = 1000000000 : i64}, memory = 1000000000 : i64, memory_bandwidth = 10000000000 : i64, speeds = [1, 1, 5.000000e-01, 1]}, links = [{bandwidth = 1000000000 : i64, devices = 2 : i64, latency = 1.000000e-08 : f64, measured = [{devices = 2 : i64, kind = "all_reduce", latency = 2.000000e-08 : f64, rate = 500000000 : i64}]}, {bandwidth = 100000000 : i64, latency = 9.9999999999999995E-8 : f64}], version = 1 : i64}} {
  spmd.mesh @mesh = <x = 2, y = 2>
  func.func @main(%arg0: tensor<12x8xf32> {spmd.name = "table", spmd.sharding = #spmd.sharding<@mesh, [{x}, {}]>}, %arg1: tensor<6x1xi32> {spmd.name = "ids", spmd.sharding = #spmd.sharding<@mesh, [{}, {}]>}, %arg2: tensor<8x10xf32> {spmd.name = "w", spmd.sharding = #spmd.sharding<@mesh, [{y}, {}]>}) -> (tensor<6x10xf32> {spmd.sharding = #spmd.sharding<@mesh, [{}, {y}]>}, tensor<8x10xf32> {spmd.sharding = #spmd.sharding<@mesh, [{}, {y}]>}, tensor<7x10xf32> {spmd.sharding = #spmd.sharding<@mesh, [{y}, {}]>}, tensor<8x10xf32> {spmd.sharding = #spmd.sharding<@mesh, [{}, {}]>}) attributes {spmd.cost = {lower_bound = 2.242908E-6 : f64, memory_budget = 1000000000 : i64, seconds = 2.242908E-6 : f64}, spmd.planned} {
    %0 = tensor.empty() : tensor<6xi32>
    %1 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel"]} ins(%arg1 : tensor<6x1xi32>) outs(%0 : tensor<6xi32>) attrs =  {spmd.id = 0 : i32, spmd.origin = #spmd.origin<forward "elementwise op" as "rows" at "whole.mlir:10">, spmd.sharding = [#spmd.sharding<@mesh, [{}]>]} {
    ^bb0(%in: i32, %out: i32):
      %c11_i32 = arith.constant 11 : i32
      %c0_i32 = arith.constant 0 : i32
      %14 = arith.maxsi %in, %c0_i32 : i32
      %15 = arith.minsi %14, %c11_i32 : i32
      linalg.yield %15 : i32
    } -> tensor<6xi32>
    %2 = spmd.reshard %arg0 {spmd.origin = #spmd.origin<forward "lookup" as "rows" at "whole.mlir:10">} : tensor<12x8xf32> to #spmd.sharding<@mesh, [{x}, {y}]>
    %3 = spmd.gather %2[%1] maps [#map2, #map3] {spmd.id = 1 : i32, spmd.origin = #spmd.origin<forward "lookup" as "rows" at "whole.mlir:10">, spmd.sharding = [#spmd.sharding<@mesh, [{}, {y}], partial sum {x}>]} : (tensor<12x8xf32>, tensor<6xi32>) -> tensor<6x8xf32>
    %4 = spmd.reshard %3 {spmd.origin = #spmd.origin<forward "lookup" as "rows" at "whole.mlir:10">} : tensor<6x8xf32> to #spmd.sharding<@mesh, [{x}, {y}]>
    %5 = tensor.empty() : tensor<6x8xf32>
    %6 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel"]} ins(%4 : tensor<6x8xf32>) outs(%5 : tensor<6x8xf32>) attrs =  {spmd.id = 2 : i32, spmd.origin = #spmd.origin<forward "elementwise op" as "h" at "whole.mlir:14">, spmd.sharding = [#spmd.sharding<@mesh, [{x}, {y}]>]} {
    ^bb0(%in: f32, %out: f32):
      %14 = math.tanh %in : f32
      linalg.yield %14 : f32
    } -> tensor<6x8xf32>
    %cst = arith.constant dense<0.000000e+00> : tensor<6x10xf32>
    %7 = spmd.reshard %arg2 {spmd.origin = #spmd.origin<forward "product" as "y" at "whole.mlir:15">} : tensor<8x10xf32> to #spmd.sharding<@mesh, [{}, {}]>
    %8 = spmd.reshard %7 {spmd.origin = #spmd.origin<forward "slice" as "shifted" at "whole.mlir:17">} : tensor<8x10xf32> to #spmd.sharding<@mesh, [{y}, {}]>
    %9 = spmd.reshard %7 {spmd.origin = #spmd.origin<forward "product" as "y" at "whole.mlir:15">} : tensor<8x10xf32> to #spmd.sharding<@mesh, [{}, {y}]>
    %10 = spmd.reshard %6 {spmd.origin = #spmd.origin<forward "product" as "y" at "whole.mlir:15">} : tensor<6x8xf32> to #spmd.sharding<@mesh, [{x}, {}]>
    %11 = linalg.generic {indexing_maps = [#map5, #map6, #map7], iterator_types = ["parallel", "parallel", "reduction"]} ins(%10, %9 : tensor<6x8xf32>, tensor<8x10xf32>) outs(%cst : tensor<6x10xf32>) attrs =  {spmd.id = 3 : i32, spmd.origin = #spmd.origin<forward "product" as "y" at "whole.mlir:15">, spmd.sharding = [#spmd.sharding<@mesh, [{x}, {y}]>]} {
    ^bb0(%in: f32, %in_0: f32, %out: f32):
      %14 = arith.mulf %in, %in_0 : f32
      %15 = arith.addf %out, %14 : f32
      linalg.yield %15 : f32
    } -> tensor<6x10xf32>
    %extracted_slice = tensor.extract_slice %8[1, 0] [7, 10] [1, 1] {spmd.id = 4 : i32, spmd.origin = #spmd.origin<forward "slice" as "shifted" at "whole.mlir:17">, spmd.sharding = [#spmd.sharding<@mesh, [{y}, {}]>]} : tensor<8x10xf32> to tensor<7x10xf32>
    %12 = spmd.sort %7 dim 1 {
    ^bb0(%arg3: f32, %arg4: f32):
      %14 = arith.cmpf olt, %arg3, %arg4 : f32
      spmd.yield %14 : i1
    } {spmd.id = 5 : i32, spmd.origin = #spmd.origin<forward "sort" as "sorted" at "whole.mlir:18">, spmd.sharding = [#spmd.sharding<@mesh, [{}, {}]>]} : (tensor<8x10xf32>) -> tensor<8x10xf32>
    %13 = spmd.reshard %11 {spmd.origin = #spmd.origin<forward "return" at "whole.mlir:23">} : tensor<6x10xf32> to #spmd.sharding<@mesh, [{}, {y}]>
    return %13, %9, %extracted_slice, %12 : tensor<6x10xf32>, tensor<8x10xf32>, tensor<7x10xf32>, tensor<8x10xf32>
  }
}

