// RUN: shard-opt %s --spmd-pipeline=cluster=h100 | FileCheck %s --check-prefix=OURS
// RUN: shard-opt %s --spmd-pipeline="cluster=h100 engine=xla" | FileCheck %s --check-prefix=XLA

// Two passes read one stack of weights. Gathering each layer in both sends
// twice as much, but our runtime hides that behind a matmul.
// OURS-NOT: spmd.all_gather
// OURS:     scf.for
// OURS:     spmd.all_gather

// XLA may not, so the stack is gathered once.
// XLA:     spmd.all_gather {{.*}} -> tensor<8x4096x4096xbf16>
// XLA:     scf.for
// XLA-NOT: spmd.all_gather

spmd.mesh @m = <d = 8>
!rows = tensor<32768x4096xbf16>
!matrix = tensor<4096x4096xbf16>
!stack = tensor<8x4096x4096xbf16>

func.func private @pass(%stack: !stack, %shared: !matrix, %x: !rows) -> !rows {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %zeros = arith.constant dense<0.0> : !rows
  %y = scf.for %i = %c0 to %c8 step %c1 iter_args(%h = %x) -> !rows {
    %w = tensor.extract_slice %stack[%i, 0, 0] [1, 4096, 4096] [1, 1, 1] : !stack to !matrix
    %first = linalg.matmul ins(%h, %shared : !rows, !matrix) outs(%zeros : !rows) -> !rows
    %second = linalg.matmul ins(%first, %w : !rows, !matrix) outs(%zeros : !rows) -> !rows
    scf.yield %second : !rows
  }
  return %y : !rows
}

func.func @main(%stack: !stack {spmd.sharding = #spmd.sharding<@m, [{}, {d}, {}]>},
                %shared: !matrix {spmd.sharding = #spmd.sharding<@m, [{}, {}]>},
                %x: !rows) -> !rows {
  %y = call @pass(%stack, %shared, %x) : (!stack, !matrix, !rows) -> !rows
  %z = call @pass(%stack, %shared, %y) : (!stack, !matrix, !rows) -> !rows
  return %z : !rows
}
