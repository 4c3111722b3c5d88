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
  func.func @main(%arg0: tensor<6x8xf32> {spmd.global = tensor<12x8xf32>, spmd.name = "table", spmd.sharding = #spmd.sharding<@mesh, [{x}, {}]>}, %arg1: tensor<6x1xi32> {spmd.global = tensor<6x1xi32>, spmd.name = "ids", spmd.sharding = #spmd.sharding<@mesh, [{}, {}]>}, %arg2: tensor<4x10xf32> {spmd.global = tensor<8x10xf32>, spmd.name = "w", spmd.sharding = #spmd.sharding<@mesh, [{y}, {}]>}) -> (tensor<6x5xf32> {spmd.global = tensor<6x10xf32>, spmd.sharding = #spmd.sharding<@mesh, [{}, {y}]>}, tensor<8x5xf32> {spmd.global = tensor<8x10xf32>, spmd.sharding = #spmd.sharding<@mesh, [{}, {y}]>}, tensor<4x10xf32> {spmd.global = tensor<7x10xf32>, spmd.sharding = #spmd.sharding<@mesh, [{y}, {}]>}, tensor<8x10xf32> {spmd.global = tensor<8x10xf32>, spmd.sharding = #spmd.sharding<@mesh, [{}, {}]>}) attributes {spmd.index_bound = 12 : i64, spmd.per_device = 1 : i64} {
    %0 = tensor.empty() : tensor<6xi32>
    %1 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel"]} ins(%arg1 : tensor<6x1xi32>) outs(%0 : tensor<6xi32>) attrs =  {spmd.id = 0 : i32, spmd.origin = #spmd.origin<forward "elementwise op" as "rows" at "whole.mlir:10">, spmd.sharding = [#spmd.sharding<@mesh, [{}]>]} {
    ^bb0(%in: i32, %out: i32):
      %c11_i32 = arith.constant 11 : i32
      %c0_i32 = arith.constant 0 : i32
      %17 = arith.maxsi %in, %c0_i32 : i32
      %18 = arith.minsi %17, %c11_i32 : i32
      linalg.yield %18 : i32
    } -> tensor<6xi32>
    %2 = tensor.empty() : tensor<6xi32>
    %3 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel"]} ins(%1 : tensor<6xi32>) outs(%2 : tensor<6xi32>) attrs =  {spmd.origin = #spmd.origin<forward "lookup" as "rows" at "whole.mlir:10">} {
    ^bb0(%in: i32, %out: i32):
      %17 = spmd.coordinate @mesh{x}
      %c6 = arith.constant 6 : index
      %18 = arith.muli %17, %c6 : index
      %19 = arith.index_cast %18 : index to i32
      %c12_i32 = arith.constant 12 : i32
      %20 = arith.cmpi ult, %in, %c12_i32 : i32
      %21 = arith.subi %in, %19 : i32
      %c-1_i32 = arith.constant -1 : i32
      %22 = arith.select %20, %21, %c-1_i32 : i32
      linalg.yield %22 : i32
    } -> tensor<6xi32>
    %4 = spmd.gather %arg0[%3] maps [#map2, #map3] {spmd.id = 1 : i32, spmd.origin = #spmd.origin<forward "lookup" as "rows" at "whole.mlir:10">, spmd.sharding = [#spmd.sharding<@mesh, [{}, {}], partial sum {x}>]} : (tensor<6x8xf32>, tensor<6xi32>) -> tensor<6x8xf32>
    %5 = spmd.slice %4 @mesh [{y}, {}] {spmd.origin = #spmd.origin<forward "lookup" as "rows" at "whole.mlir:10">} : tensor<6x8xf32> -> tensor<3x8xf32>
    %6 = spmd.all_reduce sum %5 @mesh{x} async {spmd.origin = #spmd.origin<forward "all_reduce" as "rows" at "whole.mlir:10">, spmd.reason = "the lookup at whole.mlir:10 leaves `rows` as a partial sum over x, but the elementwise op at whole.mlir:14 needs it complete"} : tensor<3x8xf32>
    %7 = tensor.empty() : tensor<8x5xf32>
    %8 = spmd.all_to_all %arg2 into %7 @mesh [<count = 8, from = {y}, to = {}>, <count = 10, from = {}, to = {y}>] async {spmd.origin = #spmd.origin<forward "all_to_all" as "w" at "whole.mlir:15">, spmd.reason = "`w` is sharded [y, -] by its annotation, but the product at whole.mlir:15 needs it sharded [-, y]"} : tensor<4x10xf32> -> tensor<8x5xf32>
    %9 = spmd.all_gather %6 @mesh [{y}, {}] async {spmd.origin = #spmd.origin<forward "all_gather" as "rows" at "whole.mlir:10">, spmd.reason = "the lookup at whole.mlir:10 leaves `rows` as a partial sum over x, but the elementwise op at whole.mlir:14 needs it complete"} : tensor<3x8xf32> -> tensor<6x8xf32>
    %10 = spmd.sort %arg2 dim 1 {
    ^bb0(%arg3: f32, %arg4: f32):
      %17 = arith.cmpf olt, %arg3, %arg4 : f32
      spmd.yield %17 : i1
    } {spmd.id = 5 : i32, spmd.origin = #spmd.origin<forward "sort" as "sorted" at "whole.mlir:18">, spmd.sharding = [#spmd.sharding<@mesh, [{y}, {}]>]} : (tensor<4x10xf32>) -> tensor<4x10xf32>
    %11 = spmd.all_gather %10 @mesh [{y}, {}] async {spmd.origin = #spmd.origin<forward "all_gather" as "sorted" at "whole.mlir:18">, spmd.reason = "`sorted` is sharded [y, -] by the sort at whole.mlir:18, but result 3 needs that dimension whole"} : tensor<4x10xf32> -> tensor<8x10xf32>
    %12 = tensor.empty() : tensor<4x10xf32>
    %13 = spmd.collective_permute %arg2 into %12 @mesh [<count = 7, from = {y}, to = {y}, fromStart = 1>, <count = 10, from = {}, to = {}>] async {spmd.id = 4 : i32, spmd.origin = #spmd.origin<forward "collective_permute" at "whole.mlir:17">, spmd.reason = "the slice at whole.mlir:17 is split over y, and moves elements from one device's block to another's", spmd.sharding = [#spmd.sharding<@mesh, [{y}, {}]>]} : tensor<4x10xf32> -> tensor<4x10xf32>
    %14 = tensor.empty() : tensor<6x8xf32>
    %15 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel"]} ins(%9 : tensor<6x8xf32>) outs(%14 : tensor<6x8xf32>) attrs =  {spmd.id = 2 : i32, spmd.origin = #spmd.origin<forward "elementwise op" as "h" at "whole.mlir:14">, spmd.sharding = [#spmd.sharding<@mesh, [{}, {}]>]} {
    ^bb0(%in: f32, %out: f32):
      %17 = math.tanh %in : f32
      linalg.yield %17 : f32
    } -> tensor<6x8xf32>
    %cst = arith.constant dense<0.000000e+00> : tensor<6x5xf32>
    %16 = linalg.generic {indexing_maps = [#map5, #map6, #map7], iterator_types = ["parallel", "parallel", "reduction"]} ins(%15, %8 : tensor<6x8xf32>, tensor<8x5xf32>) outs(%cst : tensor<6x5xf32>) attrs =  {spmd.id = 3 : i32, spmd.origin = #spmd.origin<forward "product" as "y" at "whole.mlir:15">, spmd.sharding = [#spmd.sharding<@mesh, [{}, {y}]>]} {
    ^bb0(%in: f32, %in_0: f32, %out: f32):
      %17 = arith.mulf %in, %in_0 : f32
      %18 = arith.addf %out, %17 : f32
      linalg.yield %18 : f32
    } -> tensor<6x5xf32>
    return %16, %8, %13, %11 : tensor<6x5xf32>, tensor<8x5xf32>, tensor<4x10xf32>, tensor<8x10xf32>
  }
}

