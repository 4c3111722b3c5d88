// A training step from JAX, with a vocabulary that does not divide. Its results are
// the table, its momentum, the loss, and an argmax and a top-k with many ties.
module @jit_step attributes {mhlo.num_partitions = 8 : i32, mhlo.num_replicas = 1 : i32} {
  sdy.mesh @mesh = <["tp"=8]> {stablehlo.mesh = {axes = [{name = "tp", size = 8 : i64}]}}
  func.func public @main(%arg0: tensor<20001x4xf32> {jax.buffer_donor = true, sdy.sharding = #sdy.sharding<@mesh, [{"tp"}, {}]>}, %arg1: tensor<20001x4xf32> {jax.buffer_donor = true}, %arg2: tensor<16x2048xi32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {}]>}) -> (tensor<20001x4xf32> {jax.result_info = "result[0]"}, tensor<20001x4xf32> {jax.result_info = "result[1]"}, tensor<f32> {jax.result_info = "result[2]"}, tensor<i32> {jax.result_info = "result[3]"}, tensor<3xi32> {jax.result_info = "result[4]"}) {
    %c = stablehlo.constant dense<0> : tensor<i32>
    %0 = stablehlo.broadcast_in_dim %c, dims = [] : (tensor<i32>) -> tensor<16x2048xi32>
    %1 = stablehlo.compare LT, %arg2, %0, SIGNED : (tensor<16x2048xi32>, tensor<16x2048xi32>) -> tensor<16x2048xi1>
    %c_0 = stablehlo.constant dense<20001> : tensor<i32>
    %2 = stablehlo.broadcast_in_dim %c_0, dims = [] : (tensor<i32>) -> tensor<16x2048xi32>
    %3 = stablehlo.add %arg2, %2 : tensor<16x2048xi32>
    %4 = stablehlo.select %1, %3, %arg2 : tensor<16x2048xi1>, tensor<16x2048xi32>
    %5 = stablehlo.broadcast_in_dim %4, dims = [0, 1] : (tensor<16x2048xi32>) -> tensor<16x2048x1xi32>
    %6 = "stablehlo.gather"(%arg0, %5) <{dimension_numbers = #stablehlo.gather<offset_dims = [2], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 2>, indices_are_sorted = false, slice_sizes = array<i64: 1, 4>}> : (tensor<20001x4xf32>, tensor<16x2048x1xi32>) -> tensor<16x2048x4xf32>
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %7 = stablehlo.reduce(%6 init: %cst) applies stablehlo.add across dimensions = [1] : (tensor<16x2048x4xf32>, tensor<f32>) -> tensor<16x4xf32>
    %cst_1 = stablehlo.constant dense<2.048000e+03> : tensor<f32>
    %8 = stablehlo.broadcast_in_dim %cst_1, dims = [] : (tensor<f32>) -> tensor<16x4xf32>
    %9 = stablehlo.divide %7, %8 : tensor<16x4xf32>
    %10 = stablehlo.transpose %arg0, dims = [1, 0] : (tensor<20001x4xf32>) -> tensor<4x20001xf32>
    %11 = stablehlo.dot_general %9, %10, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<16x4xf32>, tensor<4x20001xf32>) -> tensor<16x20001xf32>
    %12:3 = call @log_softmax(%11) : (tensor<16x20001xf32>) -> (tensor<16x20001xf32>, tensor<16x20001xf32>, tensor<16x1xf32>)
    %13 = stablehlo.slice %arg2 [0:16, 0:1] : (tensor<16x2048xi32>) -> tensor<16x1xi32>
    %14:2 = call @take_along_axis(%12#0, %13) : (tensor<16x20001xf32>, tensor<16x1xi32>) -> (tensor<16x1xf32>, tensor<16x1x1xi32>)
    %cst_2 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %15 = stablehlo.reduce(%14#0 init: %cst_2) applies stablehlo.add across dimensions = [0, 1] : (tensor<16x1xf32>, tensor<f32>) -> tensor<f32>
    %cst_3 = stablehlo.constant dense<1.600000e+01> : tensor<f32>
    %16 = stablehlo.divide %15, %cst_3 : tensor<f32>
    %17 = stablehlo.negate %16 : tensor<f32>
    %cst_4 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %18 = stablehlo.negate %cst_4 : tensor<f32>
    %cst_5 = stablehlo.constant dense<1.600000e+01> : tensor<f32>
    %19 = stablehlo.divide %18, %cst_5 : tensor<f32>
    %20 = stablehlo.broadcast_in_dim %19, dims = [] : (tensor<f32>) -> tensor<16x1xf32>
    %21 = call @take_along_axis_0(%14#1, %20) : (tensor<16x1x1xi32>, tensor<16x1xf32>) -> tensor<16x20001xf32>
    %22 = call @log_softmax_1(%12#1, %12#2, %21) : (tensor<16x20001xf32>, tensor<16x1xf32>, tensor<16x20001xf32>) -> tensor<16x20001xf32>
    %23 = stablehlo.dot_general %22, %9, contracting_dims = [0] x [0], precision = [DEFAULT, DEFAULT] : (tensor<16x20001xf32>, tensor<16x4xf32>) -> tensor<20001x4xf32>
    %24 = stablehlo.transpose %23, dims = [1, 0] : (tensor<20001x4xf32>) -> tensor<4x20001xf32>
    %25 = stablehlo.dot_general %22, %10, contracting_dims = [1] x [1], precision = [DEFAULT, DEFAULT] : (tensor<16x20001xf32>, tensor<4x20001xf32>) -> tensor<16x4xf32>
    %26 = stablehlo.transpose %24, dims = [1, 0] : (tensor<4x20001xf32>) -> tensor<20001x4xf32>
    %cst_6 = stablehlo.constant dense<2.048000e+03> : tensor<f32>
    %27 = stablehlo.broadcast_in_dim %cst_6, dims = [] : (tensor<f32>) -> tensor<16x4xf32>
    %28 = stablehlo.divide %25, %27 : tensor<16x4xf32>
    %29 = stablehlo.broadcast_in_dim %28, dims = [0, 2] : (tensor<16x4xf32>) -> tensor<16x2048x4xf32>
    %cst_7 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %30 = stablehlo.broadcast_in_dim %cst_7, dims = [] : (tensor<f32>) -> tensor<20001x4xf32>
    %31 = "stablehlo.scatter"(%30, %5, %29) <{indices_are_sorted = false, scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [2], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 2>, unique_indices = false}> ({
    ^bb0(%arg3: tensor<f32>, %arg4: tensor<f32>):
      %43 = stablehlo.add %arg3, %arg4 : tensor<f32>
      stablehlo.return %43 : tensor<f32>
    }) : (tensor<20001x4xf32>, tensor<16x2048x1xi32>, tensor<16x2048x4xf32>) -> tensor<20001x4xf32>
    %32 = stablehlo.add %26, %31 : tensor<20001x4xf32>
    %cst_8 = stablehlo.constant dense<5.000000e-01> : tensor<f32>
    %33 = stablehlo.broadcast_in_dim %cst_8, dims = [] : (tensor<f32>) -> tensor<20001x4xf32>
    %34 = stablehlo.multiply %33, %arg1 : tensor<20001x4xf32>
    %cst_9 = stablehlo.constant dense<6.400000e+01> : tensor<f32>
    %35 = stablehlo.broadcast_in_dim %cst_9, dims = [] : (tensor<f32>) -> tensor<20001x4xf32>
    %36 = stablehlo.multiply %35, %32 : tensor<20001x4xf32>
    %37 = stablehlo.add %34, %36 : tensor<20001x4xf32>
    %38 = stablehlo.slice %arg0 [0:20001, 0:1] : (tensor<20001x4xf32>) -> tensor<20001x1xf32>
    %39 = stablehlo.reshape %38 : (tensor<20001x1xf32>) -> tensor<20001xf32>
    %40 = stablehlo.floor %39 : tensor<20001xf32>
    %41 = stablehlo.subtract %arg0, %37 : tensor<20001x4xf32>
    %42 = call @argmax(%40) : (tensor<20001xf32>) -> tensor<i32>
    %values, %indices = chlo.top_k(%40, k = 3) : tensor<20001xf32> -> (tensor<3xf32>, tensor<3xi32>)
    return %41, %37, %17, %42, %indices : tensor<20001x4xf32>, tensor<20001x4xf32>, tensor<f32>, tensor<i32>, tensor<3xi32>
  }
  func.func private @log_softmax(%arg0: tensor<16x20001xf32>) -> (tensor<16x20001xf32>, tensor<16x20001xf32>, tensor<16x1xf32>) {
    %cst = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %0 = stablehlo.reduce(%arg0 init: %cst) applies stablehlo.maximum across dimensions = [1] : (tensor<16x20001xf32>, tensor<f32>) -> tensor<16xf32>
    %cst_0 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %1 = stablehlo.broadcast_in_dim %cst_0, dims = [] : (tensor<f32>) -> tensor<16xf32>
    %2 = stablehlo.maximum %1, %0 : tensor<16xf32>
    %3 = stablehlo.broadcast_in_dim %2, dims = [0] : (tensor<16xf32>) -> tensor<16x1xf32>
    %4 = stablehlo.broadcast_in_dim %3, dims = [0, 1] : (tensor<16x1xf32>) -> tensor<16x20001xf32>
    %5 = stablehlo.subtract %arg0, %4 : tensor<16x20001xf32>
    %6 = stablehlo.exponential %5 : tensor<16x20001xf32>
    %cst_1 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %7 = stablehlo.reduce(%6 init: %cst_1) applies stablehlo.add across dimensions = [1] : (tensor<16x20001xf32>, tensor<f32>) -> tensor<16xf32>
    %8 = stablehlo.broadcast_in_dim %7, dims = [0] : (tensor<16xf32>) -> tensor<16x1xf32>
    %9 = stablehlo.log %8 : tensor<16x1xf32>
    %10 = stablehlo.broadcast_in_dim %9, dims = [0, 1] : (tensor<16x1xf32>) -> tensor<16x20001xf32>
    %11 = stablehlo.subtract %5, %10 : tensor<16x20001xf32>
    return %11, %6, %8 : tensor<16x20001xf32>, tensor<16x20001xf32>, tensor<16x1xf32>
  }
  func.func private @take_along_axis(%arg0: tensor<16x20001xf32>, %arg1: tensor<16x1xi32>) -> (tensor<16x1xf32>, tensor<16x1x1xi32>) {
    %c = stablehlo.constant dense<0> : tensor<i32>
    %0 = stablehlo.broadcast_in_dim %c, dims = [] : (tensor<i32>) -> tensor<16x1xi32>
    %1 = stablehlo.compare LT, %arg1, %0, SIGNED : (tensor<16x1xi32>, tensor<16x1xi32>) -> tensor<16x1xi1>
    %c_0 = stablehlo.constant dense<20001> : tensor<i32>
    %2 = stablehlo.broadcast_in_dim %c_0, dims = [] : (tensor<i32>) -> tensor<16x1xi32>
    %3 = stablehlo.add %arg1, %2 : tensor<16x1xi32>
    %4 = stablehlo.select %1, %3, %arg1 : tensor<16x1xi1>, tensor<16x1xi32>
    %5 = stablehlo.reshape %4 : (tensor<16x1xi32>) -> tensor<16x1x1xi32>
    %6 = "stablehlo.gather"(%arg0, %5) <{dimension_numbers = #stablehlo.gather<collapsed_slice_dims = [1], operand_batching_dims = [0], start_indices_batching_dims = [0], start_index_map = [1], index_vector_dim = 2>, indices_are_sorted = false, slice_sizes = array<i64: 1, 1>}> : (tensor<16x20001xf32>, tensor<16x1x1xi32>) -> tensor<16x1xf32>
    return %6, %5 : tensor<16x1xf32>, tensor<16x1x1xi32>
  }
  func.func private @take_along_axis_0(%arg0: tensor<16x1x1xi32>, %arg1: tensor<16x1xf32>) -> tensor<16x20001xf32> {
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %0 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<16x20001xf32>
    %c = stablehlo.constant dense<20000> : tensor<1xi32>
    %c_0 = stablehlo.constant dense<2147483647> : tensor<i32>
    %1 = stablehlo.broadcast_in_dim %c_0, dims = [] : (tensor<i32>) -> tensor<1xi32>
    %2 = stablehlo.minimum %c, %1 : tensor<1xi32>
    %3 = stablehlo.broadcast_in_dim %2, dims = [2] : (tensor<1xi32>) -> tensor<16x1x1xi32>
    %c_1 = stablehlo.constant dense<0> : tensor<i32>
    %4 = stablehlo.broadcast_in_dim %c_1, dims = [] : (tensor<i32>) -> tensor<16x1x1xi32>
    %5 = stablehlo.clamp %4, %arg0, %3 : tensor<16x1x1xi32>
    %6 = "stablehlo.scatter"(%0, %5, %arg1) <{indices_are_sorted = false, scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [1], input_batching_dims = [0], scatter_indices_batching_dims = [0], scatter_dims_to_operand_dims = [1], index_vector_dim = 2>, unique_indices = false}> ({
    ^bb0(%arg2: tensor<f32>, %arg3: tensor<f32>):
      %7 = stablehlo.add %arg2, %arg3 : tensor<f32>
      stablehlo.return %7 : tensor<f32>
    }) : (tensor<16x20001xf32>, tensor<16x1x1xi32>, tensor<16x1xf32>) -> tensor<16x20001xf32>
    return %6 : tensor<16x20001xf32>
  }
  func.func private @log_softmax_1(%arg0: tensor<16x20001xf32>, %arg1: tensor<16x1xf32>, %arg2: tensor<16x20001xf32>) -> tensor<16x20001xf32> {
    %0 = stablehlo.negate %arg2 : tensor<16x20001xf32>
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %1 = stablehlo.reduce(%0 init: %cst) applies stablehlo.add across dimensions = [1] : (tensor<16x20001xf32>, tensor<f32>) -> tensor<16xf32>
    %2 = stablehlo.reshape %1 : (tensor<16xf32>) -> tensor<16x1xf32>
    %3 = stablehlo.divide %2, %arg1 : tensor<16x1xf32>
    %cst_0 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %4 = stablehlo.reduce(%3 init: %cst_0) applies stablehlo.add across dimensions = [1] : (tensor<16x1xf32>, tensor<f32>) -> tensor<16xf32>
    %5 = stablehlo.broadcast_in_dim %4, dims = [0] : (tensor<16xf32>) -> tensor<16x20001xf32>
    %6 = stablehlo.multiply %5, %arg0 : tensor<16x20001xf32>
    %7 = stablehlo.add %arg2, %6 : tensor<16x20001xf32>
    return %7 : tensor<16x20001xf32>
  }
  func.func private @argmax(%arg0: tensor<20001xf32>) -> tensor<i32> {
    %0 = stablehlo.iota dim = 0 : tensor<20001xi32>
    %cst = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %c = stablehlo.constant dense<0> : tensor<i32>
    %1:2 = stablehlo.reduce(%arg0 init: %cst), (%0 init: %c) across dimensions = [0] : (tensor<20001xf32>, tensor<20001xi32>, tensor<f32>, tensor<i32>) -> (tensor<f32>, tensor<i32>)
     reducer(%arg1: tensor<f32>, %arg3: tensor<f32>) (%arg2: tensor<i32>, %arg4: tensor<i32>)  {
      %2 = stablehlo.compare GT, %arg1, %arg3, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %3 = stablehlo.compare NE, %arg1, %arg1, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %4 = stablehlo.or %2, %3 : tensor<i1>
      %5 = stablehlo.compare EQ, %arg1, %arg3, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
      %6 = stablehlo.compare LT, %arg2, %arg4, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
      %7 = stablehlo.and %5, %6 : tensor<i1>
      %8 = stablehlo.or %4, %7 : tensor<i1>
      %9 = stablehlo.select %4, %arg1, %arg3 : tensor<i1>, tensor<f32>
      %10 = stablehlo.select %8, %arg2, %arg4 : tensor<i1>, tensor<i32>
      stablehlo.return %9, %10 : tensor<f32>, tensor<i32>
    }
    return %1#1 : tensor<i32>
  }
}
