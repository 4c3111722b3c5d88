// A step that does one all-reduce after another, for hours.
spmd.mesh @m = <x = 3>
!t = tensor<6x6xf32>

func.func @main(%x: !t, %w: !t {spmd.sharding = #spmd.row<@m, x>}) -> !t {
  %first = arith.constant 0 : index
  %one = arith.constant 1 : index
  %last = arith.constant 4000000000 : index
  %zeros = arith.constant dense<0.0> : !t
  %result = scf.for %i = %first to %last step %one iter_args(%h = %x) -> !t {
    %terms = linalg.matmul ins(%h, %w : !t, !t) outs(%zeros : !t) -> !t
    %sum = spmd.constraint %terms : !t to #spmd.sharding<@m, [{}, {}]>
    %next = math.tanh %sum : !t
    scf.yield %next : !t
  }
  return %result : !t
}
