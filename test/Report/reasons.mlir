// RUN: split-file %s %t && cd %t

// Propagation and the planner give the same reasons.
// RUN: shard-opt gather.mlir --spmd-report=plan=propagate -o /dev/null | FileCheck %s --check-prefix=GATHER
// RUN: shard-opt gather.mlir --spmd-report -o /dev/null | FileCheck %s --check-prefix=GATHER

// They survive being saved, without locations, after every pass.
// RUN: shard-opt gather.mlir --spmd-prepare -o prepared.mlir
// RUN: shard-opt prepared.mlir --spmd-propagate -o planned.mlir
// RUN: shard-opt planned.mlir --spmd-minimize-reshards -o minimized.mlir
// RUN: shard-opt minimized.mlir --spmd-insert-collectives -o device.mlir
// RUN: shard-opt device.mlir --emit-bytecode -o device.mlirbc
// RUN: shard-opt planned.mlir --spmd-report -o /dev/null | FileCheck %s --check-prefix=GATHER
// RUN: shard-opt device.mlir --spmd-report -o /dev/null | FileCheck %s --check-prefixes=GATHER,SAVED
// RUN: shard-opt device.mlirbc --spmd-report -o /dev/null | FileCheck %s --check-prefix=GATHER
// GATHER: all_gather {tp} 1024 1 forward {{.*}} src/model.py:42 [1]
// GATHER: [1] `h` is sharded [-, tp] by the annotation at model.py:41, but the annotation at model.py:42 needs that dimension whole
// GATHER: `w`
// SAVED: give the report the program from before it was partitioned

// RUN: shard-opt pending.mlir --spmd-report=plan=propagate -o /dev/null | FileCheck %s --check-prefix=PENDING
// PENDING: reduce_scatter {tp} {{.*}} pending.mlir:5 [1]
// PENDING: [1] the matmul at pending.mlir:5 leaves `twice` as a partial sum over tp, but result 0 needs it complete and sharded [tp, -]

// RUN: shard-opt inside.mlir --spmd-report=plan=propagate -o /dev/null | FileCheck %s --check-prefix=INSIDE
// INSIDE: the slice at inside.mlir:5 is split over x, and moves elements from one device's block to another's
// INSIDE: the convolution at inside.mlir:7 is split over x, and its windows reach into the neighbours' blocks

// JAX's name stacks give the phases, and its own functions their names.
// RUN: shard-opt jax.mlir | shard-opt --spmd-report=plan=propagate -o /dev/null | FileCheck %s --check-prefix=JAX
// JAX: all_reduce {tp} {{.*}} backward {{.*}} /home/me/model.py:12 [1]
// JAX: [1] the logsumexp at model.py:12 leaves a partial sum over tp, but result 0 needs it complete
// JAX: `params['w']`

//--- gather.mlir
spmd.mesh @m = <tp = 4>
func.func @main(%x: tensor<8x16xf32> {spmd.sharding = #spmd.sharding<@m, [{}, {}]>},
                %w: tensor<16x32xf32> {spmd.sharding = #spmd.column<@m, tp>}) -> tensor<8x32xf32> {
  %zeros = arith.constant dense<0.0> : tensor<8x32xf32>
  %0 = linalg.matmul ins(%x, %w : tensor<8x16xf32>, tensor<16x32xf32>)
      outs(%zeros : tensor<8x32xf32>) -> tensor<8x32xf32> loc("src/model.py":40:4)
  %1 = spmd.constraint %0 : tensor<8x32xf32> to #spmd.column<@m, tp> loc("%h"("src/model.py":41:4))
  %2 = spmd.constraint %1 : tensor<8x32xf32> to #spmd.sharding<@m, [{}, {}]> loc("src/model.py":42:4)
  return %2 : tensor<8x32xf32>
}
//--- pending.mlir
spmd.mesh @m = <tp = 4>
!t = tensor<8x8xf32>
func.func @main(%x: !t {spmd.sharding = #spmd.column<@m, tp>}, %w: !t {spmd.sharding = #spmd.row<@m, tp>}) -> (!t {spmd.sharding = #spmd.row<@m, tp>}) {
  %zeros = arith.constant dense<0.0> : !t
  %a = linalg.matmul ins(%x, %w : !t, !t) outs(%zeros : !t) -> !t
  %minus = arith.negf %x : !t
  %b = linalg.matmul ins(%minus, %w : !t, !t) outs(%zeros : !t) -> !t
  %twice = arith.subf %a, %b : !t
  return %twice : !t
}
//--- inside.mlir
spmd.mesh @m = <x = 4>
#x = #spmd.row<@m, x>
func.func @main(%a: tensor<4096xf32> {spmd.sharding = #x}, %k: tensor<3xf32>)
    -> (tensor<2048xf32> {spmd.sharding = #x}, tensor<4094xf32> {spmd.sharding = #x}) {
  %0 = tensor.extract_slice %a[0] [2048] [1] : tensor<4096xf32> to tensor<2048xf32>
  %zeros = arith.constant dense<0.0> : tensor<4094xf32>
  %1 = linalg.conv_1d ins(%a, %k : tensor<4096xf32>, tensor<3xf32>) outs(%zeros : tensor<4094xf32>) -> tensor<4094xf32>
  return %0, %1 : tensor<2048xf32>, tensor<4094xf32>
}
//--- jax.mlir
#frames = loc(callsite("/venv/site-packages/flax/core.py":7:1 at "loss"("/home/me/model.py":12:4 to :30)))
sdy.mesh @m = <["tp"=4]>
func.func public @main(%arg0: tensor<8x16xf32> {sdy.sharding = #sdy.sharding<@m, [{}, {"tp"}]>} loc("params['w']"))
    -> tensor<8xf32> {
  %0 = stablehlo.negate %arg0 : tensor<8x16xf32> loc("jit(step)/jvp()/neg"(#frames))
  %1 = call @logsumexp(%0) : (tensor<8x16xf32>) -> tensor<8xf32> loc("jit(step)/transpose(jvp(jit(logsumexp)))"(#frames))
  return %1 : tensor<8xf32> loc(unknown)
}
func.func private @logsumexp(%arg0: tensor<8x16xf32>) -> tensor<8xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32> loc(unknown)
  %0 = stablehlo.reduce(%arg0 init: %zero) applies stablehlo.add across dimensions = [1]
      : (tensor<8x16xf32>, tensor<f32>) -> tensor<8xf32> loc("reduce_sum")
  return %0 : tensor<8xf32> loc(unknown)
}
