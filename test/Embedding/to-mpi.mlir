// REQUIRES: mpi, mlir-opt
// RUN: %python %S/Inputs/mpi.py %s %t.a plan=propagate %mpirun | FileCheck %s
// RUN: FileCheck %s --check-prefix=OPS --input-file=%t.a/local.mlir
// RUN: %python %S/Inputs/mpi.py %s %t.b cluster=%S/Inputs/slow.json %mpirun | FileCheck %s
// RUN: FileCheck %s --check-prefix=MARKS --input-file=%t.b/local.mlir

// CHECK-COUNT-6: results match

// The runs cover every op of a per-device program.
// OPS-DAG: spmd.all_reduce sum {{.*}}{x, y} {{.*}}xf32>
// OPS-DAG: spmd.all_reduce max {{.*}}xf16>
// OPS-DAG: spmd.all_reduce max {{.*}}xf32>
// OPS-DAG: spmd.all_reduce min {{.*}}{y} {{.*}}xi32>
// OPS-DAG: spmd.all_reduce max {{.*}}xi1>
// OPS-DAG: spmd.all_gather
// OPS-DAG: spmd.reduce_scatter
// OPS-DAG: spmd.all_to_all
// OPS-DAG: spmd.collective_permute {{.*}} from = {y}, to = {y}, {{.*}} fromStep = -1
// OPS-DAG: spmd.collective_permute {{.*}} from = {x}, to = {x}, advance
// OPS-DAG: spmd.slice
// OPS-DAG: spmd.coordinate
// OPS-DAG: spmd.gather
// OPS-DAG: spmd.scatter
// OPS-DAG: spmd.reduce {{%}}
// OPS-DAG: spmd.scan
// OPS-DAG: spmd.sort
// MARKS-DAG: {{ joined }}
// MARKS-DAG: {{ async }}

#rows = #spmd.row<@m, y>
#columns = #spmd.column<@m, y>
#grid = #spmd.grid<@m, x, y>
#all = #spmd.sharding<@m, [{x, y}, {}]>
#whole = #spmd.sharding<@m, [{}, {}]>
spmd.mesh @m = <x = 2, y = 3>

func.func @products(%a: tensor<6x7xf32> {spmd.sharding = #columns},
                    %b: tensor<7x6xf32> {spmd.sharding = #rows},
                    %c: tensor<7x5xf32> {spmd.sharding = #rows})
    -> (tensor<6x6xf32> {spmd.sharding = #rows}, tensor<6x5xf32> {spmd.sharding = #whole}) {
  %zeros_0 = arith.constant dense<0.0> : tensor<6x6xf32>
  %0 = linalg.matmul ins(%a, %b : tensor<6x7xf32>, tensor<7x6xf32>)
      outs(%zeros_0 : tensor<6x6xf32>) -> tensor<6x6xf32>
  %zeros_1 = arith.constant dense<0.0> : tensor<6x5xf32>
  %1 = linalg.matmul ins(%a, %c : tensor<6x7xf32>, tensor<7x5xf32>)
      outs(%zeros_1 : tensor<6x5xf32>) -> tensor<6x5xf32>
  return %0, %1 : tensor<6x6xf32>, tensor<6x5xf32>
}

// The blocks of 7 rows are 2, 2, 2, 1, 0 and 0.
func.func @combiners(%a: tensor<7x4xf32> {spmd.sharding = #all},
                     %h: tensor<7x4xf16> {spmd.sharding = #all},
                     %n: tensor<7x4xi32> {spmd.sharding = #rows},
                     %p: tensor<3x40xi1> {spmd.sharding = #rows})
    -> (tensor<4xf32>, tensor<4xf32>, tensor<4xf16>, tensor<4xi32>, tensor<40xi1>) {
  %zero = arith.constant dense<0.0> : tensor<4xf32>
  %0 = linalg.reduce {arith.addf} ins(%a : tensor<7x4xf32>)
      outs(%zero : tensor<4xf32>) dimensions = [0]
  %least = arith.constant dense<0xFF800000> : tensor<4xf32>
  %1 = linalg.reduce {arith.maximumf} ins(%a : tensor<7x4xf32>)
      outs(%least : tensor<4xf32>) dimensions = [0]
  %half = arith.constant dense<0.0> : tensor<4xf16>
  %2 = linalg.reduce {arith.maximumf} ins(%h : tensor<7x4xf16>)
      outs(%half : tensor<4xf16>) dimensions = [0]
  %most = arith.constant dense<2147483647> : tensor<4xi32>
  %3 = linalg.reduce {arith.minsi} ins(%n : tensor<7x4xi32>)
      outs(%most : tensor<4xi32>) dimensions = [0]
  %false = arith.constant dense<false> : tensor<40xi1>
  %4 = linalg.reduce {arith.ori} ins(%p : tensor<3x40xi1>)
      outs(%false : tensor<40xi1>) dimensions = [0]
  return %0, %1, %2, %3, %4
      : tensor<4xf32>, tensor<4xf32>, tensor<4xf16>, tensor<4xi32>, tensor<40xi1>
}

// MPI sends messages of this size only once their receiver is ready.
func.func @uneven_exchange(%a: tensor<200x301xf32> {spmd.sharding = #all})
    -> (tensor<200x301xf32> {spmd.sharding = #spmd.sharding<@m, [{}, {y, x}]>}) {
  %0 = arith.negf %a : tensor<200x301xf32>
  return %0 : tensor<200x301xf32>
}

func.func @reversal_and_halos(%given: tensor<12x11xf32> {spmd.sharding = #grid})
    -> (tensor<12x11xf32> {spmd.sharding = #grid}, tensor<10x11xf32> {spmd.sharding = #grid}) {
  %negated = arith.negf %given : tensor<12x11xf32>
  %a = spmd.constraint %negated : tensor<12x11xf32> to #grid
  %empty = tensor.empty() : tensor<12x11xf32>
  %0 = linalg.generic {iterator_types = ["parallel", "parallel"], indexing_maps = [
      affine_map<(i, j) -> (i, 10 - j)>, affine_map<(i, j) -> (i, j)>]}
      ins(%a : tensor<12x11xf32>) outs(%empty : tensor<12x11xf32>) {
  ^bb0(%x: f32, %unused: f32):
    linalg.yield %x : f32
  } -> tensor<12x11xf32>
  %window = tensor.empty() : tensor<3xf32>
  %zeros = arith.constant dense<0.0> : tensor<10x11xf32>
  %1 = linalg.generic {iterator_types = ["parallel", "parallel", "reduction"], indexing_maps = [
      affine_map<(i, j, k) -> (i + k, j)>, affine_map<(i, j, k) -> (k)>, affine_map<(i, j, k) -> (i, j)>]}
      ins(%a, %window : tensor<12x11xf32>, tensor<3xf32>) outs(%zeros : tensor<10x11xf32>) {
  ^bb0(%x: f32, %unused: f32, %total: f32):
    %sum = arith.addf %total, %x : f32
    linalg.yield %sum : f32
  } -> tensor<10x11xf32>
  return %0, %1 : tensor<12x11xf32>, tensor<10x11xf32>
}

// Index 4 is outside the table.
func.func @tables(%table: tensor<4x3xf32> {spmd.sharding = #rows}, %ids: tensor<9xi32>)
    -> (tensor<9x3xf32>, tensor<4x3xf32> {spmd.sharding = #rows}) {
  %0 = spmd.gather %table[%ids] maps [affine_map<(n, d)[id] -> (id, d)>, affine_map<(n, d) -> (n)>]
      : (tensor<4x3xf32>, tensor<9xi32>) -> tensor<9x3xf32>
  %1 = spmd.scatter %0 into %table[%ids]
      maps [affine_map<(n, d)[id] -> (id, d)>, affine_map<(n, d) -> (n)>] {
  ^bb0(%old: f32, %update: f32):
    %sum = arith.addf %old, %update : f32
    spmd.yield %sum : f32
  } : (tensor<4x3xf32>, tensor<9xi32>, tensor<9x3xf32>) -> tensor<4x3xf32>
  return %0, %1 : tensor<9x3xf32>, tensor<4x3xf32>
}

// The keys repeat, so the sort has to be stable.
func.func @summaries(%keys: tensor<3x37xi32> {spmd.sharding = #columns},
                     %values: tensor<3x37xf32> {spmd.sharding = #columns})
    -> (tensor<3xi32>, tensor<3x37xf32>, tensor<3x9xf32>) {
  %none = arith.constant dense<0> : tensor<i32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %0 = spmd.reduce %keys init %none dims [1] {
  ^bb0(%x: i32, %y: i32):
    %z = arith.xori %x, %y : i32
    spmd.yield %z : i32
  } : (tensor<3x37xi32>, tensor<i32>) -> tensor<3xi32>
  %1 = spmd.scan %values init %zero dim 1 reverse {
  ^bb0(%x: f32, %y: f32):
    %z = arith.addf %x, %y : f32
    spmd.yield %z : f32
  } : (tensor<3x37xf32>, tensor<f32>) -> tensor<3x37xf32>
  %2:2 = spmd.sort %keys, %values dim 1 {
  ^bb0(%x: i32, %a: f32, %y: i32, %b: f32):
    %before = arith.cmpi slt, %x, %y : i32
    spmd.yield %before : i1
  } : (tensor<3x37xi32>, tensor<3x37xf32>) -> (tensor<3x9xi32>, tensor<3x9xf32>)
  return %0, %1, %2#1 : tensor<3xi32>, tensor<3x37xf32>, tensor<3x9xf32>
}

func.func @loop(%a: tensor<6x6xf32> {spmd.sharding = #grid}) -> tensor<6x6xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %0 = scf.for %i = %c0 to %c3 step %c1 iter_args(%x = %a) -> tensor<6x6xf32> {
    %zeros_y = arith.constant dense<0.0> : tensor<6x6xf32>
    %y = linalg.matmul ins(%x, %a : tensor<6x6xf32>, tensor<6x6xf32>)
        outs(%zeros_y : tensor<6x6xf32>) -> tensor<6x6xf32>
    scf.yield %y : tensor<6x6xf32>
  }
  return %0 : tensor<6x6xf32>
}
