// RUN: shard-opt %s --spmd-pipeline=plan=propagate -o %t.local 2>&1 | FileCheck %s --check-prefix=REMARK
// RUN: shard-opt %t.local --spmd-to-stablehlo | FileCheck %s
// RUN: not shard-run %t.local --entry=by_rule 2>&1 | FileCheck %s --check-prefix=REFUSED
// RUN: not shard-opt %t.local --spmd-to-mpi 2>&1 | FileCheck %s --check-prefix=REFUSED

// REFUSED: error: 'stablehlo.custom_call @norm' is not supported here, since only XLA can run it; use backend="xla"

sdy.mesh @mesh = <["x"=2]>
#rows = #sdy.sharding<@mesh, [{"x"}, {}]>

// CHECK-LABEL: func.func @by_rule
// CHECK: "stablehlo.custom_call"{{.*}}backend_config = "kept"{{.*}}#stablehlo.output_operand_alias<
// CHECK-SAME: (tensor<4x6xf32>, tensor<6xui8>) -> tensor<4x6xf32>
// CHECK-NOT: stablehlo.all_
func.func @by_rule(%x: tensor<8x6xf32> {sdy.sharding = #rows}, %gain: tensor<6xui8>) -> tensor<8x6xf32> {
  %0 = stablehlo.custom_call @norm(%x, %gain) {backend_config = "kept",
      output_operand_aliases = [#stablehlo.output_operand_alias<output_tuple_indices = [], operand_index = 0, operand_tuple_indices = []>],
      sdy.sharding_rule = #sdy.op_sharding_rule<([i, j], [j])->([i, j]) {i=8, j=6} need_replication={j}, custom>}
      : (tensor<8x6xf32>, tensor<6xui8>) -> tensor<8x6xf32>
  return %0 : tensor<8x6xf32>
}

// CHECK-LABEL: func.func @reduction
// CHECK: "stablehlo.custom_call"{{.*}}(tensor<4x6xf32>) -> tensor<6xf32>
// CHECK: stablehlo.all_reduce
func.func @reduction(%x: tensor<8x6xf32> {sdy.sharding = #rows}) -> tensor<6xf32> {
  %0 = stablehlo.custom_call @total(%x) {
      sdy.sharding_rule = #sdy.op_sharding_rule<([i, j])->([j]) {i=8, j=6} reduction={i}>}
      : (tensor<8x6xf32>) -> tensor<6xf32>
  return %0 : tensor<6xf32>
}

// CHECK-LABEL: func.func @by_batch
// CHECK-NOT: stablehlo.all_
// CHECK-DAG: "stablehlo.cholesky"{{.*}}lower = true{{.*}} -> tensor<4x3x3xf32>
// CHECK-DAG: "stablehlo.triangular_solve"{{.*}}#stablehlo<transpose NO_TRANSPOSE>{{.*}} -> tensor<4x3x3xf32>
// CHECK-DAG: "stablehlo.custom_call"{{.*}} -> tensor<4x3x3xf32>
// CHECK-DAG: "stablehlo.fft"{{.*}}#stablehlo<fft_type RFFT>{{.*}} -> tensor<4x3x2xcomplex<f32>>
// CHECK-DAG: "stablehlo.tanh"{{.*}}(tensor<4x3x2xcomplex<f32>>) -> tensor<4x3x2xcomplex<f32>>
// CHECK-NOT: stablehlo.all_
// CHECK: sdy.return
func.func @by_batch(%a: tensor<8x3x3xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}, {}, {}]>}) -> tensor<8x3x2xf32> {
  %0 = stablehlo.cholesky %a, lower = true : tensor<8x3x3xf32>
  %1 = "stablehlo.triangular_solve"(%0, %a) <{left_side = true, lower = true, unit_diagonal = false,
      transpose_a = #stablehlo<transpose NO_TRANSPOSE>}> : (tensor<8x3x3xf32>, tensor<8x3x3xf32>) -> tensor<8x3x3xf32>
  %2 = stablehlo.custom_call @factor(%1) {mhlo.frontend_attributes = {num_batch_dims = "1"}}
      : (tensor<8x3x3xf32>) -> tensor<8x3x3xf32>
  %3 = stablehlo.fft %2, type = RFFT, length = [3] : (tensor<8x3x3xf32>) -> tensor<8x3x2xcomplex<f32>>
  %4 = stablehlo.tanh %3 : tensor<8x3x2xcomplex<f32>>
  %5 = stablehlo.abs %4 : (tensor<8x3x2xcomplex<f32>>) -> tensor<8x3x2xf32>
  return %5 : tensor<8x3x2xf32>
}

// CHECK-LABEL: func.func @whole
// CHECK-DAG: "stablehlo.rng_bit_generator"{{.*}}#stablehlo<rng_algorithm DEFAULT>
// CHECK-DAG: stablehlo.all_gather
// CHECK-DAG: "stablehlo.custom_call"{{.*}}"mix"{{.*}} -> tensor<8x6xf32>
func.func @whole(%x: tensor<8x6xf32> {sdy.sharding = #rows}, %w: tensor<2x6x6xf32>, %state: tensor<2xui64>) -> tensor<8x6xf32> {
  // REMARK: opaque.mlir:[[# @LINE + 1]]:{{.*}} 'stablehlo.rng_bit_generator' has no sharding rule or batch dimension to split, so it runs whole
  %next, %sizes = stablehlo.rng_bit_generator %state, algorithm = DEFAULT : (tensor<2xui64>) -> (tensor<2xui64>, tensor<2xui32>)
  %0 = stablehlo.custom_call @mix(%x, %w, %sizes) : (tensor<8x6xf32>, tensor<2x6x6xf32>, tensor<2xui32>) -> tensor<8x6xf32>
  return %0 : tensor<8x6xf32>
}

// Each runs on the first device, and one token goes through both.
// CHECK-LABEL: func.func @ordered(%arg0: tensor<f32>
// CHECK: %[[START:.*]] = "stablehlo.create_token"
// CHECK: %[[BETWEEN:.*]] = "stablehlo.if"
// CHECK-NEXT: "stablehlo.custom_call"(%[[START]], {{.*}}"first"
// CHECK: "stablehlo.custom_call"(%[[BETWEEN]]){{.*}}"second"
func.func @ordered(%token: !stablehlo.token, %x: tensor<f32>) -> !stablehlo.token {
  %fresh = stablehlo.create_token : !stablehlo.token
  %both = stablehlo.after_all %token, %fresh : !stablehlo.token
  %0 = stablehlo.custom_call @first(%both, %x) {has_side_effect = true} : (!stablehlo.token, tensor<f32>) -> !stablehlo.token
  %1 = stablehlo.custom_call @second(%0) {has_side_effect = true} : (!stablehlo.token) -> !stablehlo.token
  return %1 : !stablehlo.token
}
