// RUN: shard-opt %s --split-input-file --verify-diagnostics

func.func @outside(%x: tensor<2xf32>) {
  // expected-error @+1 {{'stablehlo.collective_permute' expected to be in a shard_map region}}
  %0 = "stablehlo.collective_permute"(%x) <{source_target_pairs = dense<[[0, 1]]> : tensor<1x2xi64>}>
      : (tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

sdy.mesh @mesh = <["x"=2]>
func.func @other_shards(%x: tensor<4xf32>) {
  // expected-error @+1 {{'sdy.manual_computation' expected a body on the shards of its tensors}}
  sdy.manual_computation(%x) in_shardings=[<@mesh, [{"x"}]>] out_shardings=[] manual_axes={"x"} (%own: tensor<3xf32>) {
    sdy.return
  } : (tensor<4xf32>) -> ()
  return
}

// -----

sdy.mesh @mesh = <["x"=2]>
func.func @device_twice(%x: tensor<4xf32>) {
  sdy.manual_computation(%x) in_shardings=[<@mesh, [{"x"}]>] out_shardings=[] manual_axes={"x"} (%own: tensor<2xf32>) {
    // expected-error @+1 {{expected groups of one size that hold all the 2 devices of the mesh, each once}}
    %0 = "stablehlo.all_gather"(%own) <{all_gather_dim = 0 : i64, replica_groups = dense<1> : tensor<1x2xi64>}>
        : (tensor<2xf32>) -> tensor<4xf32>
    sdy.return
  } : (tensor<4xf32>) -> ()
  return
}

// -----

sdy.mesh @mesh = <["x"=2]>
func.func @effect_of_some(%x: tensor<2xi1>) {
  sdy.manual_computation(%x) in_shardings=[<@mesh, [{"x"}]>] out_shardings=[] manual_axes={"x"} (%own: tensor<1xi1>) {
    %test = stablehlo.reshape %own : (tensor<1xi1>) -> tensor<i1>
    // expected-error @+1 {{in a shard_map region, an effect in a branch that only some devices take is not supported}}
    "stablehlo.if"(%test) ({
      stablehlo.custom_call @log() {has_side_effect = true} : () -> ()
      stablehlo.return
    }, {
      stablehlo.return
    }) : (tensor<i1>) -> ()
    sdy.return
  } : (tensor<2xi1>) -> ()
  return
}

// -----

sdy.mesh @mesh = <["x"=2]>
func.func @unknown_axis(%x: tensor<4xf32>) {
  sdy.manual_computation(%x) in_shardings=[<@mesh, [{"x"}]>] out_shardings=[] manual_axes={"x"} (%own: tensor<2xf32>) {
    // expected-error @+1 {{expected a table of 'replica_groups', or whole axes of the mesh}}
    %0 = "stablehlo.all_gather"(%own) <{all_gather_dim = 0 : i64,
        replica_groups = #stablehlo.replica_group_mesh_axes<mesh = @mesh, axes = [#stablehlo.axis_ref<name = "z">]>}>
        : (tensor<2xf32>) -> tensor<4xf32>
    sdy.return
  } : (tensor<4xf32>) -> ()
  return
}
