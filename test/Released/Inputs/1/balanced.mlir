#map = affine_map<(d0) -> (d0, 0)>
#map1 = affine_map<(d0) -> (d0)>
#map2 = affine_map<(d0)[s0] -> (s0)>
#map3 = affine_map<(d0, d1)[s0] -> (s0, d1)>
#map4 = affine_map<(d0, d1) -> (d0)>
#map5 = affine_map<(d0, d1) -> (d0, d1)>
#map6 = affine_map<(d0, d1, d2) -> (d0, d2)>
#map7 = affine_map<(d0, d1, d2) -> (d2, d1)>
#map8 = affine_map<(d0, d1, d2) -> (d0, d1)>
module {
  spmd.mesh @mesh = <x = 2, y = 2>
  func.func @main(%arg0: tensor<14x8xf32> {spmd.load = #spmd.load<axes = {x}, before = [9.910714e-01, 9.910714e-01, 8.928572e-03, 8.928572e-03], after = [5.000000e-01, 5.000000e-01, 5.000000e-01, 5.000000e-01]>, spmd.name = "table", spmd.order = #spmd.order<version = 1, dim = 0, shards = 2, hot = 2, places = dense_resource<spmd_places> : tensor<12xi32>>, spmd.sharding = #spmd.sharding<@mesh, [{x}, {}]>}, %arg1: tensor<6x1xi32> {spmd.name = "ids", spmd.sharding = #spmd.sharding<@mesh, [{}, {}]>}, %arg2: tensor<8x10xf32> {spmd.name = "w", spmd.sharding = #spmd.sharding<@mesh, [{y}, {}]>}) -> (tensor<6x10xf32> {spmd.sharding = #spmd.sharding<@mesh, [{}, {y}]>}, tensor<8x10xf32> {spmd.sharding = #spmd.sharding<@mesh, [{}, {y}]>}, tensor<7x10xf32> {spmd.sharding = #spmd.sharding<@mesh, [{y}, {}]>}, tensor<8x10xf32> {spmd.sharding = #spmd.sharding<@mesh, [{}, {}]>}) {
    %cst = arith.constant dense_resource<spmd_servers> : tensor<256xi32>
    %cst_0 = arith.constant dense_resource<spmd_places> : tensor<12xi32>
    %0 = tensor.empty() : tensor<6xi32>
    %1 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel"]} ins(%arg1 : tensor<6x1xi32>) outs(%0 : tensor<6xi32>) attrs =  {spmd.id = 0 : i32, spmd.origin = #spmd.origin<forward "elementwise op" as "rows" at "whole.mlir:10">} {
    ^bb0(%in: i32, %out: i32):
      %c11_i32 = arith.constant 11 : i32
      %c0_i32 = arith.constant 0 : i32
      %11 = arith.maxsi %in, %c0_i32 : i32
      %12 = arith.minsi %11, %c11_i32 : i32
      linalg.yield %12 : i32
    } -> tensor<6xi32>
    %2 = spmd.gather %cst_0[%1] maps [#map2, #map1] {spmd.id = 1 : i32, spmd.keeps_order, spmd.origin = #spmd.origin<forward "lookup" as "rows" at "whole.mlir:10">} : (tensor<12xi32>, tensor<6xi32>) -> tensor<6xi32>
    %3 = linalg.generic {indexing_maps = [#map1], iterator_types = ["parallel"]} outs(%0 : tensor<6xi32>) attrs =  {spmd.id = 2 : i32, spmd.origin = #spmd.origin<forward "lookup" as "rows" at "whole.mlir:10">} {
    ^bb0(%out: i32):
      %11 = linalg.index 0 : index
      %12 = arith.index_cast %11 : index to i32
      %c0_i32 = arith.constant 0 : i32
      %13 = arith.addi %c0_i32, %12 : i32
      %c-1640531527_i32 = arith.constant -1640531527 : i32
      %14 = arith.muli %13, %c-1640531527_i32 : i32
      %c24_i32 = arith.constant 24 : i32
      %15 = arith.shrui %14, %c24_i32 : i32
      linalg.yield %15 : i32
    } -> tensor<6xi32>
    %4 = spmd.gather %cst[%3] maps [#map2, #map1] {spmd.id = 3 : i32, spmd.keeps_order, spmd.origin = #spmd.origin<forward "lookup" as "rows" at "whole.mlir:10">} : (tensor<256xi32>, tensor<6xi32>) -> tensor<6xi32>
    %5 = linalg.generic {indexing_maps = [#map1, #map1, #map1, #map1], iterator_types = ["parallel"]} ins(%1, %2, %4 : tensor<6xi32>, tensor<6xi32>, tensor<6xi32>) outs(%0 : tensor<6xi32>) attrs =  {spmd.id = 4 : i32, spmd.origin = #spmd.origin<forward "lookup" as "rows" at "whole.mlir:10">} {
    ^bb0(%in: i32, %in_2: i32, %in_3: i32, %out: i32):
      %c2_i32 = arith.constant 2 : i32
      %11 = arith.cmpi ult, %in_2, %c2_i32 : i32
      %c7_i32 = arith.constant 7 : i32
      %12 = arith.muli %in_3, %c7_i32 : i32
      %13 = arith.addi %12, %in_2 : i32
      %14 = arith.select %11, %13, %in_2 : i32
      %c12_i32 = arith.constant 12 : i32
      %15 = arith.cmpi ult, %in, %c12_i32 : i32
      %c-1_i32 = arith.constant -1 : i32
      %16 = arith.select %15, %14, %c-1_i32 : i32
      linalg.yield %16 : i32
    } -> tensor<6xi32>
    %6 = spmd.gather %arg0[%5] maps [#map3, #map4] {spmd.id = 5 : i32, spmd.load = #spmd.load<axes = {x}, before = [9.910714e-01, 9.910714e-01, 8.928572e-03, 8.928572e-03], after = [5.000000e-01, 5.000000e-01, 5.000000e-01, 5.000000e-01]>, spmd.origin = #spmd.origin<forward "lookup" as "rows" at "whole.mlir:10">} : (tensor<14x8xf32>, tensor<6xi32>) -> tensor<6x8xf32>
    %7 = tensor.empty() : tensor<6x8xf32>
    %8 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%6 : tensor<6x8xf32>) outs(%7 : tensor<6x8xf32>) attrs =  {spmd.id = 6 : i32, spmd.origin = #spmd.origin<forward "elementwise op" as "h" at "whole.mlir:14">} {
    ^bb0(%in: f32, %out: f32):
      %11 = math.tanh %in : f32
      linalg.yield %11 : f32
    } -> tensor<6x8xf32>
    %cst_1 = arith.constant dense<0.000000e+00> : tensor<6x10xf32>
    %9 = linalg.generic {indexing_maps = [#map6, #map7, #map8], iterator_types = ["parallel", "parallel", "reduction"]} ins(%8, %arg2 : tensor<6x8xf32>, tensor<8x10xf32>) outs(%cst_1 : tensor<6x10xf32>) attrs =  {spmd.id = 7 : i32, spmd.origin = #spmd.origin<forward "product" as "y" at "whole.mlir:15">} {
    ^bb0(%in: f32, %in_2: f32, %out: f32):
      %11 = arith.mulf %in, %in_2 : f32
      %12 = arith.addf %out, %11 : f32
      linalg.yield %12 : f32
    } -> tensor<6x10xf32>
    %extracted_slice = tensor.extract_slice %arg2[1, 0] [7, 10] [1, 1] {spmd.id = 8 : i32, spmd.origin = #spmd.origin<forward "slice" as "shifted" at "whole.mlir:17">} : tensor<8x10xf32> to tensor<7x10xf32>
    %10 = spmd.sort %arg2 dim 1 {
    ^bb0(%arg3: f32, %arg4: f32):
      %11 = arith.cmpf olt, %arg3, %arg4 : f32
      spmd.yield %11 : i1
    } {spmd.id = 9 : i32, spmd.origin = #spmd.origin<forward "sort" as "sorted" at "whole.mlir:18">} : (tensor<8x10xf32>) -> tensor<8x10xf32>
    return {spmd.origin = #spmd.origin<forward "return" at "whole.mlir:23">} %9, %arg2, %extracted_slice, %10 : tensor<6x10xf32>, tensor<8x10xf32>, tensor<7x10xf32>, tensor<8x10xf32>
  }
}

{-#
  dialect_resources: {
    builtin: {
      spmd_places: "0x0400000000000000010000000900000002000000030000000400000005000000060000000A0000000B0000000C0000000D000000",
      spmd_servers: "0x0400000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000100000001000000010000000100000001000000010000000100000001000000010000000100000001000000010000000100000001000000010000000100000001000000010000000100000001000000010000000100000001000000010000000100000001000000010000000100000001000000010000000100000001000000010000000100000001000000010000000100000001000000010000000100000001000000010000000100000001000000010000000100000001000000010000000100000001000000010000000100000001000000010000000100000001000000010000000100000001000000010000000100000001000000010000000100000001000000010000000100000001000000010000000100000001000000010000000100000001000000010000000100000001000000010000000100000001000000010000000100000001000000010000000100000001000000010000000100000001000000010000000100000001000000010000000100000001000000010000000100000001000000010000000100000001000000010000000100000001000000010000000100000001000000010000000100000001000000010000000100000001000000010000000100000001000000010000000100000001000000010000000100000001000000010000000100000001000000010000000100000001000000"
    }
  }
#-}

