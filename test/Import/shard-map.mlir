// RUN: %python %S/Inputs/show.py %s | FileCheck %s --match-full-lines
// RUN: shard-opt %s --spmd-pipeline=plan=propagate | FileCheck %s --check-prefix=LOCAL

sdy.mesh @mesh = <["x"=2, "y"=2]>

// The collectives of a region come back as themselves.
// LOCAL-LABEL: func.func @collectives
// LOCAL-DAG: spmd.all_reduce max {{.*}}{x}
// LOCAL-DAG: spmd.all_gather {{.*}}{y}
// LOCAL-DAG: spmd.reduce_scatter sum {{.*}}{y}
// LOCAL-DAG: spmd.all_to_all
// LOCAL-DAG: spmd.collective_permute

// CHECK-LABEL: @collectives
// CHECK-NEXT: [4, 5, 6, 7]
// CHECK-NEXT: [0, 1, 2, 3, 4, 5, 6, 7]
// CHECK-NEXT: [2, 4, 10, 12]
// CHECK-NEXT: [0, 2, 1, 3, 4, 6, 5, 7]
// CHECK-NEXT: [0, 0, 0, 1, 2, 3, 0, 0]
// CHECK-NEXT: [0, 1, 2, 3]
func.func @collectives() -> (tensor<4xi32>, tensor<8xi32>, tensor<4xi32>, tensor<8xi32>, tensor<8xi32>, tensor<4xui32>) {
  %all = stablehlo.constant dense<[0, 1, 2, 3, 4, 5, 6, 7]> : tensor<8xi32>
  %0:6 = sdy.manual_computation(%all) in_shardings=[<@mesh, [{"x", "y"}]>]
      out_shardings=[<@mesh, [{"y"}]>, <@mesh, [{"x"}]>, <@mesh, [{"x", "y"}]>, <@mesh, [{"x", "y"}]>,
                     <@mesh, [{"x", "y"}]>, <@mesh, [{"x", "y"}]>]
      manual_axes={"x", "y"} (%own: tensor<2xi32>) {
    %most = "stablehlo.all_reduce"(%own) <{replica_groups = dense<[[0, 2], [1, 3]]> : tensor<2x2xi64>}> ({
    ^bb0(%a: tensor<i32>, %b: tensor<i32>):
      %c = stablehlo.maximum %a, %b : tensor<i32>
      stablehlo.return %c : tensor<i32>
    }) : (tensor<2xi32>) -> tensor<2xi32>
    %row = "stablehlo.all_gather"(%own) <{all_gather_dim = 0 : i64,
        replica_groups = dense<[[0, 1], [2, 3]]> : tensor<2x2xi64>}> : (tensor<2xi32>) -> tensor<4xi32>
    %share = "stablehlo.reduce_scatter"(%own) <{scatter_dimension = 0 : i64,
        replica_groups = dense<[[0, 1], [2, 3]]> : tensor<2x2xi64>}> ({
    ^bb0(%a: tensor<i32>, %b: tensor<i32>):
      %c = stablehlo.add %a, %b : tensor<i32>
      stablehlo.return %c : tensor<i32>
    }) : (tensor<2xi32>) -> tensor<1xi32>
    %traded = "stablehlo.all_to_all"(%own) <{split_dimension = 0 : i64, concat_dimension = 0 : i64,
        replica_groups = dense<[[0, 1], [2, 3]]> : tensor<2x2xi64>}> : (tensor<2xi32>) -> tensor<2xi32>
    %moved = "stablehlo.collective_permute"(%own) <{
        source_target_pairs = dense<[[0, 1], [1, 2]]> : tensor<2x2xi64>}> : (tensor<2xi32>) -> tensor<2xi32>
    %device = stablehlo.partition_id : tensor<ui32>
    %devices = stablehlo.reshape %device : (tensor<ui32>) -> tensor<1xui32>
    sdy.return %most, %row, %share, %traded, %moved, %devices
        : tensor<2xi32>, tensor<4xi32>, tensor<1xi32>, tensor<2xi32>, tensor<2xi32>, tensor<1xui32>
  } : (tensor<8xi32>) -> (tensor<4xi32>, tensor<8xi32>, tensor<4xi32>, tensor<8xi32>, tensor<8xi32>, tensor<4xui32>)
  return %0#0, %0#1, %0#2, %0#3, %0#4, %0#5
      : tensor<4xi32>, tensor<8xi32>, tensor<4xi32>, tensor<8xi32>, tensor<8xi32>, tensor<4xui32>
}

// Groups may be given by their axes, whose order is that of the members.
// CHECK-LABEL: @groups_by_axes
// CHECK-NEXT: [0, 2, 1, 3]
// CHECK-NEXT: [0, 2, 1, 3]
func.func @groups_by_axes() -> (tensor<4xi32>, tensor<4xi32>) {
  %all = stablehlo.constant dense<[0, 1, 2, 3]> : tensor<4xi32>
  %0:2 = sdy.manual_computation(%all) in_shardings=[<@mesh, [{"x", "y"}]>]
      out_shardings=[<@mesh, [{}]>, <@mesh, [{"y"}]>] manual_axes={"x", "y"} (%own: tensor<1xi32>) {
    %both = "stablehlo.all_gather"(%own) <{all_gather_dim = 0 : i64,
        replica_groups = #stablehlo.replica_group_mesh_axes<mesh = @mesh,
            axes = [#stablehlo.axis_ref<name = "y">, #stablehlo.axis_ref<name = "x">]>}> : (tensor<1xi32>) -> tensor<4xi32>
    %column = "stablehlo.all_gather"(%own) <{all_gather_dim = 0 : i64,
        replica_groups = #stablehlo.replica_group_mesh_axes<mesh = @mesh,
            axes = [#stablehlo.axis_ref<name = "x">]>}> : (tensor<1xi32>) -> tensor<2xi32>
    sdy.return %both, %column : tensor<4xi32>, tensor<2xi32>
  } : (tensor<4xi32>) -> (tensor<4xi32>, tensor<4xi32>)
  return %0#0, %0#1 : tensor<4xi32>, tensor<4xi32>
}
