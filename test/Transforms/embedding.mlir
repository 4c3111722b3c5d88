// An embedding as torch-mlir writes it, with its table in a resource.

// RUN: %python %S/../Import/Inputs/show.py %s | FileCheck %s --check-prefix=VALUES
// RUN: shard-opt %s --spmd-pipeline=plan=propagate | FileCheck %s --implicit-check-not=all_gather

// VALUES{LITERAL}: [[5, 6], [1, 2], [5, 6], [3, 4]]
// CHECK: spmd.gather {{.*}} (tensor<2x2xf32>,

spmd.mesh @m = <x = 2>
func.func @main() -> tensor<4x2xf32> {
  %c3 = arith.constant 3 : index
  %ids = arith.constant dense<[2, 0, 2, 1]> : tensor<4xi64>
  %table = arith.constant {spmd.sharding = [#spmd.sharding<@m, [{x}, {}]>]}
      dense_resource<table> : tensor<3x2xf32>
  %empty = tensor.empty() : tensor<4x2xf32>
  %0 = linalg.generic {
      indexing_maps = [affine_map<(n, d) -> (n)>, affine_map<(n, d) -> (n, d)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%ids : tensor<4xi64>) outs(%empty : tensor<4x2xf32>) {
  ^bb0(%id: i64, %out: f32):
    %row = arith.index_cast %id : i64 to index
    %column = linalg.index 1 : index
    %isInside = arith.cmpi slt, %row, %c3 : index
    cf.assert %isInside, "index must be smaller than dim size"
    %element = tensor.extract %table[%row, %column] : tensor<3x2xf32>
    linalg.yield %element : f32
  } -> tensor<4x2xf32>
  return %0 : tensor<4x2xf32>
}

{-#
  dialect_resources: {
    builtin: {
      table: "0x040000000000803F0000004000004040000080400000A0400000C040"
    }
  }
#-}
