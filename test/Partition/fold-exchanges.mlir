// RUN: shard-opt %s --spmd-fold-exchanges -o %t && FileCheck %s < %t
// RUN: shard-run %s --outputs=%t.npz && shard-run %t --expect=%t.npz

// Two shifts by one become one shift by two.
// CHECK: spmd.collective_permute %arg0 {{.*}}count = 14{{.*}}toStart = 2
// CHECK-NOT: spmd.collective_permute
spmd.mesh @m = <x = 4>
!t = tensor<4xf32>
func.func @main(%a: !t {spmd.global = tensor<16xf32>, spmd.sharding = #spmd.row<@m, x>})
    -> (!t {spmd.global = tensor<16xf32>, spmd.sharding = #spmd.row<@m, x>}) attributes {spmd.per_device = 1} {
  %zeros = arith.constant dense<0.0> : !t
  %0 = spmd.collective_permute %a into %zeros @m [<count = 15, from = {x}, to = {x}, toStart = 1>] : !t -> !t
  %1 = spmd.collective_permute %0 into %zeros @m [<count = 15, from = {x}, to = {x}, toStart = 1>] : !t -> !t
  return %1 : !t
}
