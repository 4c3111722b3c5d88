// DEFINE: %{report} = shard-opt %s -o /dev/null --spmd-propagate --spmd-report=entry
// RUN: %{report}=by_loss | FileCheck %s --check-prefix=LOSS
// RUN: %{report}=by_annotation | FileCheck %s --check-prefix=ANNOTATION
// RUN: %{report}=no_loss | FileCheck %s --check-prefix=NO-LOSS

spmd.mesh @m = <x = 2>
#split = #spmd.row<@m, x>

// LOSS:      all_reduce {x} 4 1 backward
// LOSS-NEXT: all_reduce {x} 4 1 forward
func.func @by_loss(%a: tensor<8xf32> {spmd.sharding = #split}, %b: tensor<8xf32>)
    -> (tensor<f32>, tensor<f32>) {
  %other = call @dot(%a, %b) : (tensor<8xf32>, tensor<8xf32>) -> tensor<f32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %loss = linalg.dot ins(%a, %a : tensor<8xf32>, tensor<8xf32>) outs(%zero : tensor<f32>) -> tensor<f32>
  return %loss, %other : tensor<f32>, tensor<f32>
}

// An annotation beats JAX's name stack, and that beats the loss.
// ANNOTATION:      all_reduce {x} 4 1 backward
// ANNOTATION-NEXT: all_reduce {x} 4 1 forward
func.func @by_annotation(%a: tensor<8xf32> {spmd.sharding = #split}, %b: tensor<8xf32>)
    -> (tensor<f32>, tensor<f32>) {
  %loss = call @dot(%a, %a) {spmd.phase = "backward"}
      : (tensor<8xf32>, tensor<8xf32>) -> tensor<f32> loc("jit(f)/jvp(dot)")
  %other = call @dot(%a, %b) : (tensor<8xf32>, tensor<8xf32>) -> tensor<f32> loc("jit(f)/jvp(dot)")
  return %loss, %other : tensor<f32>, tensor<f32>
}

// With no loss, what follows from a backward op is backward, and the rest forward.
// NO-LOSS:      all_gather {x} 32 1 backward
// NO-LOSS-NEXT: all_gather {x} 32 1 forward
#whole = #spmd.sharding<@m, [{}]>
func.func @no_loss(%a: tensor<8xf32> {spmd.sharding = #split})
    -> (tensor<8xf32> {spmd.sharding = #whole}, tensor<8xf32> {spmd.sharding = #whole}) {
  %0 = arith.negf %a {spmd.phase = "backward"} : tensor<8xf32>
  %1 = spmd.constraint %0 : tensor<8xf32> to #split
  %2 = math.exp %a : tensor<8xf32>
  %3 = spmd.constraint %2 : tensor<8xf32> to #split
  return %1, %3 : tensor<8xf32>, tensor<8xf32>
}

func.func private @dot(%a: tensor<8xf32>, %b: tensor<8xf32>) -> tensor<f32> {
  %zero = arith.constant dense<0.0> : tensor<f32>
  %0 = linalg.dot ins(%a, %b : tensor<8xf32>, tensor<8xf32>) outs(%zero : tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}
