// RUN: %python -c 'import numpy; numpy.save("%t.npy", numpy.float32([[1, 2], [10, 20]]))'
// DEFINE: %{run} = shard-run %s --inputs=%t.npy --timeout=60
// DEFINE: %{stats} = --stats=- | FileCheck %s --check-prefix=STATS
// RUN: %{run} | FileCheck %s && %{run} %{stats}
// RUN: %if mpi %{ %mpirun -n 4 %{run} --backend=mpi | FileCheck %s %}
// RUN: %if mpi %{ %mpirun -n 4 %{run} --backend=mpi %{stats} %}
// RUN: %if cuda %{ %fake-gpu %{run} --backend=cuda | FileCheck %s %}
// RUN: %if cuda %{ %fake-gpu FAKE_GPU_COUNT=1 %{run} --backend=cuda | FileCheck %s %}

// Only the second pipeline stage sums over tp, and then both sum over pp.
// CHECK: result0: f32[1, 2] = 31 32
// STATS-DAG: "count":1,"group":[0,2]
// STATS-DAG: "count":1,"group":[2,3]
spmd.mesh @m = <pp = 2, tp = 2>
!t = tensor<1x1xf32>
func.func @main(%x: !t {spmd.global = tensor<2x2xf32>, spmd.sharding = #spmd.grid<@m, pp, tp>})
    -> (!t {spmd.global = tensor<1x2xf32>, spmd.sharding = #spmd.column<@m, tp>})
    attributes {spmd.per_device = 1} {
  %second = arith.constant 1 : index
  %stage = spmd.coordinate @m {pp}
  %is_second = arith.cmpi eq, %stage, %second : index
  %y = scf.if %is_second -> !t {
    %sum = spmd.all_reduce sum %x @m {tp} : !t
    scf.yield %sum : !t
  } else {
    scf.yield %x : !t
  }
  %0 = spmd.all_reduce sum %y @m {pp} : !t
  return %0 : !t
}
