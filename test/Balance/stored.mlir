// A stored order of format 1 means the same in every release. The program holds
// the user's rows 1, 2, 1 and 0, and returns that list beside its table.
// RUN: %python -c "import numpy; numpy.save('%t.npy', numpy.int32([10, 11, 12]))"
// RUN: shard-run %s --inputs=%t.npy | FileCheck %s
// CHECK: result0: i32[4] = 11 12 11 10
// CHECK: result1: i32[3] = 10 11 12

// RUN: sed 's/version = 1/version = 2/' %s | not shard-opt 2>&1 | FileCheck %s --check-prefix=VERSION
// VERSION: error: argument 0: the order has format 2, but this release reads format 1
// RUN: sed 's/3, 0, 1/2, 0, 1/' %s | not shard-opt 2>&1 | FileCheck %s --check-prefix=COPY
// COPY: error: argument 0: the order puts row 0 at 2; expected a place of its own below 4
// RUN: sed 's/hot = 1/hot = 2/' %s | not shard-opt 2>&1 | FileCheck %s --check-prefix=HOT
// HOT: error: argument 0: the order has 2 hot rows of 3; expected none, or the rest to divide among its 2 shards
// RUN: sed 's/dim = 0/dim = 1/' %s | not shard-opt 2>&1 | FileCheck %s --check-prefix=DIM
// DIM: error: argument 0: the order has 4 places; expected dimension 1 of 'tensor<4xi32>' to have that size
// RUN: sed 's/3xi32/3xi64/' %s | not shard-opt 2>&1 | FileCheck %s --check-prefix=TYPE
// TYPE: error: argument 0: the order's places are 'tensor<3xi64>'
// RUN: sed 's/dense<.3, 0, 1.>/dense_resource<gone>/' %s | not shard-opt 2>&1 | FileCheck %s --check-prefix=GONE
// GONE: error: argument 0: the order's places are not all in the file
// RUN: sed 's/0.5, 0.5/0.5/' %s | not shard-opt 2>&1 | FileCheck %s --check-prefix=LOAD
// LOAD: error: expected a load to have a fraction from 0 to 1 for each device
// RUN: not shard-opt %s --spmd-pipeline --spmd-to-mpi 2>&1 | FileCheck %s --check-prefix=MPI
// MPI: error: argument 0 is balanced, and upstream dialects cannot record its order

#order = #spmd.order<version = 1, dim = 0, shards = 2, hot = 1, places = dense<[3, 0, 1]> : tensor<3xi32>>
#load = #spmd.load<axes = {x}, before = [0.9, 0.1], after = [0.5, 0.5]>
spmd.mesh @m = <x = 2>
func.func @main(%table: tensor<4xi32> {spmd.sharding = #spmd.row<@m, x>, spmd.order = #order,
                                       spmd.load = #load})
    -> (tensor<4xi32>, tensor<4xi32> {spmd.order = #order}) {
  return %table, %table : tensor<4xi32>, tensor<4xi32>
}
