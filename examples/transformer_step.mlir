// A transformer's training step on a 2x2 mesh, as benchmarks/jax_models.py prints it.
module @jit_step attributes {mhlo.num_partitions = 4 : i32, mhlo.num_replicas = 1 : i32} {
  sdy.mesh @mesh = <["dp"=2, "tp"=2]> {stablehlo.mesh = {axes = [{name = "dp", size = 2 : i64}, {name = "tp", size = 2 : i64}]}}
  func.func public @main(%arg0: tensor<256x64xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"tp"}, {}]>, tf.aliasing_output = 0 : i32}, %arg1: tensor<200x64xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"tp"}, {}]>, tf.aliasing_output = 1 : i32}, %arg2: tensor<64x64xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {"tp"}]>, tf.aliasing_output = 2 : i32}, %arg3: tensor<64x64xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"tp"}, {}]>, tf.aliasing_output = 3 : i32}, %arg4: tensor<64x64xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {"tp"}]>, tf.aliasing_output = 4 : i32}, %arg5: tensor<64x200xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {"tp"}]>, tf.aliasing_output = 5 : i32}, %arg6: tensor<64x256xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {"tp"}]>, tf.aliasing_output = 6 : i32}, %arg7: tensor<64x64xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {"tp"}]>, tf.aliasing_output = 7 : i32}, %arg8: tensor<4x32xi32> {sdy.sharding = #sdy.sharding<@mesh, [{"dp"}, {}]>}, %arg9: tensor<4x32xi32> {sdy.sharding = #sdy.sharding<@mesh, [{"dp"}, {}]>}) -> (tensor<256x64xf32> {jax.result_info = "result[0]['down0']", sdy.sharding = #sdy.sharding<@mesh, [{"tp"}, {}]>}, tensor<200x64xf32> {jax.result_info = "result[0]['embed']", sdy.sharding = #sdy.sharding<@mesh, [{"tp"}, {}]>}, tensor<64x64xf32> {jax.result_info = "result[0]['k0']", sdy.sharding = #sdy.sharding<@mesh, [{}, {"tp"}]>}, tensor<64x64xf32> {jax.result_info = "result[0]['o0']", sdy.sharding = #sdy.sharding<@mesh, [{"tp"}, {}]>}, tensor<64x64xf32> {jax.result_info = "result[0]['q0']", sdy.sharding = #sdy.sharding<@mesh, [{}, {"tp"}]>}, tensor<64x200xf32> {jax.result_info = "result[0]['unembed']", sdy.sharding = #sdy.sharding<@mesh, [{}, {"tp"}]>}, tensor<64x256xf32> {jax.result_info = "result[0]['up0']", sdy.sharding = #sdy.sharding<@mesh, [{}, {"tp"}]>}, tensor<64x64xf32> {jax.result_info = "result[0]['v0']", sdy.sharding = #sdy.sharding<@mesh, [{}, {"tp"}]>}, tensor<f32> {jax.result_info = "result[1]", sdy.sharding = #sdy.sharding<@mesh, []>}) {
    %c = stablehlo.constant dense<0> : tensor<i32>
    %0 = stablehlo.broadcast_in_dim %c, dims = [] : (tensor<i32>) -> tensor<4x32xi32>
    %1 = stablehlo.compare LT, %arg8, %0, SIGNED : (tensor<4x32xi32>, tensor<4x32xi32>) -> tensor<4x32xi1>
    %c_0 = stablehlo.constant dense<200> : tensor<i32>
    %2 = stablehlo.broadcast_in_dim %c_0, dims = [] : (tensor<i32>) -> tensor<4x32xi32>
    %3 = stablehlo.add %arg8, %2 : tensor<4x32xi32>
    %4 = stablehlo.select %1, %3, %arg8 : tensor<4x32xi1>, tensor<4x32xi32>
    %5 = stablehlo.broadcast_in_dim %4, dims = [0, 1] : (tensor<4x32xi32>) -> tensor<4x32x1xi32>
    %6 = "stablehlo.gather"(%arg1, %5) <{dimension_numbers = #stablehlo.gather<offset_dims = [2], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 2>, indices_are_sorted = false, slice_sizes = array<i64: 1, 64>}> : (tensor<200x64xf32>, tensor<4x32x1xi32>) -> tensor<4x32x64xf32>
    %7 = stablehlo.multiply %6, %6 : tensor<4x32x64xf32>
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %8 = stablehlo.reduce(%7 init: %cst) applies stablehlo.add across dimensions = [2] : (tensor<4x32x64xf32>, tensor<f32>) -> tensor<4x32xf32>
    %9 = stablehlo.broadcast_in_dim %8, dims = [0, 1] : (tensor<4x32xf32>) -> tensor<4x32x1xf32>
    %cst_1 = stablehlo.constant dense<6.400000e+01> : tensor<f32>
    %10 = stablehlo.broadcast_in_dim %cst_1, dims = [] : (tensor<f32>) -> tensor<4x32x1xf32>
    %11 = stablehlo.divide %9, %10 : tensor<4x32x1xf32>
    %cst_2 = stablehlo.constant dense<9.99999974E-6> : tensor<f32>
    %12 = stablehlo.broadcast_in_dim %cst_2, dims = [] : (tensor<f32>) -> tensor<4x32x1xf32>
    %13 = stablehlo.add %11, %12 : tensor<4x32x1xf32>
    %14 = stablehlo.rsqrt %13 : tensor<4x32x1xf32>
    %15 = stablehlo.divide %14, %13 : tensor<4x32x1xf32>
    %cst_3 = stablehlo.constant dense<-5.000000e-01> : tensor<f32>
    %16 = stablehlo.broadcast_in_dim %cst_3, dims = [] : (tensor<f32>) -> tensor<4x32x1xf32>
    %17 = stablehlo.multiply %16, %15 : tensor<4x32x1xf32>
    %18 = stablehlo.broadcast_in_dim %14, dims = [0, 1, 2] : (tensor<4x32x1xf32>) -> tensor<4x32x64xf32>
    %19 = stablehlo.multiply %6, %18 : tensor<4x32x64xf32>
    %20 = stablehlo.dot_general %19, %arg4, contracting_dims = [2] x [0], precision = [DEFAULT, DEFAULT] : (tensor<4x32x64xf32>, tensor<64x64xf32>) -> tensor<4x32x64xf32>
    %21 = stablehlo.reshape %20 : (tensor<4x32x64xf32>) -> tensor<4x32x4x16xf32>
    %22 = stablehlo.dot_general %19, %arg2, contracting_dims = [2] x [0], precision = [DEFAULT, DEFAULT] : (tensor<4x32x64xf32>, tensor<64x64xf32>) -> tensor<4x32x64xf32>
    %23 = stablehlo.reshape %22 : (tensor<4x32x64xf32>) -> tensor<4x32x4x16xf32>
    %24 = stablehlo.dot_general %19, %arg7, contracting_dims = [2] x [0], precision = [DEFAULT, DEFAULT] : (tensor<4x32x64xf32>, tensor<64x64xf32>) -> tensor<4x32x64xf32>
    %25 = stablehlo.reshape %24 : (tensor<4x32x64xf32>) -> tensor<4x32x4x16xf32>
    %26 = stablehlo.dot_general %21, %23, batching_dims = [0, 2] x [0, 2], contracting_dims = [3] x [3], precision = [DEFAULT, DEFAULT] : (tensor<4x32x4x16xf32>, tensor<4x32x4x16xf32>) -> tensor<4x4x32x32xf32>
    %cst_4 = stablehlo.constant dense<2.500000e-01> : tensor<f32>
    %27 = stablehlo.broadcast_in_dim %cst_4, dims = [] : (tensor<f32>) -> tensor<4x4x32x32xf32>
    %28 = stablehlo.multiply %26, %27 : tensor<4x4x32x32xf32>
    %29 = stablehlo.iota dim = 0 : tensor<32x32xi32>
    %c_5 = stablehlo.constant dense<0> : tensor<i32>
    %30 = stablehlo.broadcast_in_dim %c_5, dims = [] : (tensor<i32>) -> tensor<32x32xi32>
    %31 = stablehlo.add %29, %30 : tensor<32x32xi32>
    %32 = stablehlo.iota dim = 1 : tensor<32x32xi32>
    %33 = stablehlo.compare GE, %31, %32, SIGNED : (tensor<32x32xi32>, tensor<32x32xi32>) -> tensor<32x32xi1>
    %cst_6 = stablehlo.constant dense<-1.000000e+30> : tensor<f32>
    %34:2 = call @_where(%33, %28, %cst_6) : (tensor<32x32xi1>, tensor<4x4x32x32xf32>, tensor<f32>) -> (tensor<4x4x32x32xf32>, tensor<4x4x32x32xi1>)
    %cst_7 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %35 = stablehlo.reduce(%34#0 init: %cst_7) applies stablehlo.maximum across dimensions = [3] : (tensor<4x4x32x32xf32>, tensor<f32>) -> tensor<4x4x32xf32>
    %cst_8 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %36 = stablehlo.broadcast_in_dim %cst_8, dims = [] : (tensor<f32>) -> tensor<4x4x32xf32>
    %37 = stablehlo.maximum %36, %35 : tensor<4x4x32xf32>
    %38 = stablehlo.broadcast_in_dim %37, dims = [0, 1, 2] : (tensor<4x4x32xf32>) -> tensor<4x4x32x1xf32>
    %39 = stablehlo.broadcast_in_dim %38, dims = [0, 1, 2, 3] : (tensor<4x4x32x1xf32>) -> tensor<4x4x32x32xf32>
    %40 = stablehlo.subtract %34#0, %39 : tensor<4x4x32x32xf32>
    %41 = stablehlo.exponential %40 : tensor<4x4x32x32xf32>
    %cst_9 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %42 = stablehlo.reduce(%41 init: %cst_9) applies stablehlo.add across dimensions = [3] : (tensor<4x4x32x32xf32>, tensor<f32>) -> tensor<4x4x32xf32>
    %43 = stablehlo.broadcast_in_dim %42, dims = [0, 1, 2] : (tensor<4x4x32xf32>) -> tensor<4x4x32x1xf32>
    %44 = stablehlo.broadcast_in_dim %43, dims = [0, 1, 2, 3] : (tensor<4x4x32x1xf32>) -> tensor<4x4x32x32xf32>
    %45 = stablehlo.divide %41, %44 : tensor<4x4x32x32xf32>
    %46 = stablehlo.multiply %43, %43 : tensor<4x4x32x1xf32>
    %cst_10 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %47 = stablehlo.broadcast_in_dim %cst_10, dims = [] : (tensor<f32>) -> tensor<4x4x32x1xf32>
    %48 = stablehlo.divide %47, %46 : tensor<4x4x32x1xf32>
    %49 = stablehlo.dot_general %25, %45, batching_dims = [0, 2] x [0, 1], contracting_dims = [1] x [3], precision = [DEFAULT, DEFAULT] : (tensor<4x32x4x16xf32>, tensor<4x4x32x32xf32>) -> tensor<4x4x16x32xf32>
    %50 = stablehlo.transpose %49, dims = [0, 3, 1, 2] : (tensor<4x4x16x32xf32>) -> tensor<4x32x4x16xf32>
    %51 = stablehlo.reshape %50 : (tensor<4x32x4x16xf32>) -> tensor<4x32x64xf32>
    %52 = stablehlo.dot_general %51, %arg3, contracting_dims = [2] x [0], precision = [DEFAULT, DEFAULT] : (tensor<4x32x64xf32>, tensor<64x64xf32>) -> tensor<4x32x64xf32>
    %53 = stablehlo.add %6, %52 : tensor<4x32x64xf32>
    %54 = stablehlo.multiply %53, %53 : tensor<4x32x64xf32>
    %cst_11 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %55 = stablehlo.reduce(%54 init: %cst_11) applies stablehlo.add across dimensions = [2] : (tensor<4x32x64xf32>, tensor<f32>) -> tensor<4x32xf32>
    %56 = stablehlo.broadcast_in_dim %55, dims = [0, 1] : (tensor<4x32xf32>) -> tensor<4x32x1xf32>
    %cst_12 = stablehlo.constant dense<6.400000e+01> : tensor<f32>
    %57 = stablehlo.broadcast_in_dim %cst_12, dims = [] : (tensor<f32>) -> tensor<4x32x1xf32>
    %58 = stablehlo.divide %56, %57 : tensor<4x32x1xf32>
    %cst_13 = stablehlo.constant dense<9.99999974E-6> : tensor<f32>
    %59 = stablehlo.broadcast_in_dim %cst_13, dims = [] : (tensor<f32>) -> tensor<4x32x1xf32>
    %60 = stablehlo.add %58, %59 : tensor<4x32x1xf32>
    %61 = stablehlo.rsqrt %60 : tensor<4x32x1xf32>
    %62 = stablehlo.divide %61, %60 : tensor<4x32x1xf32>
    %cst_14 = stablehlo.constant dense<-5.000000e-01> : tensor<f32>
    %63 = stablehlo.broadcast_in_dim %cst_14, dims = [] : (tensor<f32>) -> tensor<4x32x1xf32>
    %64 = stablehlo.multiply %63, %62 : tensor<4x32x1xf32>
    %65 = stablehlo.broadcast_in_dim %61, dims = [0, 1, 2] : (tensor<4x32x1xf32>) -> tensor<4x32x64xf32>
    %66 = stablehlo.multiply %53, %65 : tensor<4x32x64xf32>
    %67 = stablehlo.dot_general %66, %arg6, contracting_dims = [2] x [0], precision = [DEFAULT, DEFAULT] : (tensor<4x32x64xf32>, tensor<64x256xf32>) -> tensor<4x32x256xf32>
    %68 = stablehlo.multiply %67, %67 : tensor<4x32x256xf32>
    %69 = stablehlo.multiply %68, %67 : tensor<4x32x256xf32>
    %70 = stablehlo.multiply %67, %67 : tensor<4x32x256xf32>
    %cst_15 = stablehlo.constant dense<3.000000e+00> : tensor<f32>
    %71 = stablehlo.broadcast_in_dim %cst_15, dims = [] : (tensor<f32>) -> tensor<4x32x256xf32>
    %72 = stablehlo.multiply %71, %70 : tensor<4x32x256xf32>
    %cst_16 = stablehlo.constant dense<4.471500e-02> : tensor<f32>
    %73 = stablehlo.broadcast_in_dim %cst_16, dims = [] : (tensor<f32>) -> tensor<4x32x256xf32>
    %74 = stablehlo.multiply %73, %69 : tensor<4x32x256xf32>
    %75 = stablehlo.add %67, %74 : tensor<4x32x256xf32>
    %cst_17 = stablehlo.constant dense<0.797884583> : tensor<f32>
    %76 = stablehlo.broadcast_in_dim %cst_17, dims = [] : (tensor<f32>) -> tensor<4x32x256xf32>
    %77 = stablehlo.multiply %76, %75 : tensor<4x32x256xf32>
    %78 = stablehlo.tanh %77 : tensor<4x32x256xf32>
    %cst_18 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %79 = stablehlo.broadcast_in_dim %cst_18, dims = [] : (tensor<f32>) -> tensor<4x32x256xf32>
    %80 = stablehlo.subtract %79, %78 : tensor<4x32x256xf32>
    %cst_19 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %81 = stablehlo.broadcast_in_dim %cst_19, dims = [] : (tensor<f32>) -> tensor<4x32x256xf32>
    %82 = stablehlo.add %81, %78 : tensor<4x32x256xf32>
    %cst_20 = stablehlo.constant dense<5.000000e-01> : tensor<f32>
    %83 = stablehlo.broadcast_in_dim %cst_20, dims = [] : (tensor<f32>) -> tensor<4x32x256xf32>
    %84 = stablehlo.multiply %83, %82 : tensor<4x32x256xf32>
    %85 = stablehlo.multiply %67, %84 : tensor<4x32x256xf32>
    %86 = stablehlo.dot_general %85, %arg0, contracting_dims = [2] x [0], precision = [DEFAULT, DEFAULT] : (tensor<4x32x256xf32>, tensor<256x64xf32>) -> tensor<4x32x64xf32>
    %87 = stablehlo.add %53, %86 : tensor<4x32x64xf32>
    %88 = stablehlo.multiply %87, %87 : tensor<4x32x64xf32>
    %cst_21 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %89 = stablehlo.reduce(%88 init: %cst_21) applies stablehlo.add across dimensions = [2] : (tensor<4x32x64xf32>, tensor<f32>) -> tensor<4x32xf32>
    %90 = stablehlo.broadcast_in_dim %89, dims = [0, 1] : (tensor<4x32xf32>) -> tensor<4x32x1xf32>
    %cst_22 = stablehlo.constant dense<6.400000e+01> : tensor<f32>
    %91 = stablehlo.broadcast_in_dim %cst_22, dims = [] : (tensor<f32>) -> tensor<4x32x1xf32>
    %92 = stablehlo.divide %90, %91 : tensor<4x32x1xf32>
    %cst_23 = stablehlo.constant dense<9.99999974E-6> : tensor<f32>
    %93 = stablehlo.broadcast_in_dim %cst_23, dims = [] : (tensor<f32>) -> tensor<4x32x1xf32>
    %94 = stablehlo.add %92, %93 : tensor<4x32x1xf32>
    %95 = stablehlo.rsqrt %94 : tensor<4x32x1xf32>
    %96 = stablehlo.divide %95, %94 : tensor<4x32x1xf32>
    %cst_24 = stablehlo.constant dense<-5.000000e-01> : tensor<f32>
    %97 = stablehlo.broadcast_in_dim %cst_24, dims = [] : (tensor<f32>) -> tensor<4x32x1xf32>
    %98 = stablehlo.multiply %97, %96 : tensor<4x32x1xf32>
    %99 = stablehlo.broadcast_in_dim %95, dims = [0, 1, 2] : (tensor<4x32x1xf32>) -> tensor<4x32x64xf32>
    %100 = stablehlo.multiply %87, %99 : tensor<4x32x64xf32>
    %101 = stablehlo.dot_general %100, %arg5, contracting_dims = [2] x [0], precision = [DEFAULT, DEFAULT] : (tensor<4x32x64xf32>, tensor<64x200xf32>) -> tensor<4x32x200xf32>
    %102:3 = call @log_softmax(%101) : (tensor<4x32x200xf32>) -> (tensor<4x32x200xf32>, tensor<4x32x200xf32>, tensor<4x32x1xf32>)
    %103 = stablehlo.broadcast_in_dim %arg9, dims = [0, 1] : (tensor<4x32xi32>) -> tensor<4x32x1xi32>
    %104:2 = call @take_along_axis(%102#0, %103) : (tensor<4x32x200xf32>, tensor<4x32x1xi32>) -> (tensor<4x32x1xf32>, tensor<4x32x1x1xi32>)
    %cst_25 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %105 = stablehlo.reduce(%104#0 init: %cst_25) applies stablehlo.add across dimensions = [0, 1, 2] : (tensor<4x32x1xf32>, tensor<f32>) -> tensor<f32>
    %cst_26 = stablehlo.constant dense<1.280000e+02> : tensor<f32>
    %106 = stablehlo.divide %105, %cst_26 : tensor<f32>
    %107 = stablehlo.negate %106 : tensor<f32>
    %cst_27 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %108 = stablehlo.negate %cst_27 : tensor<f32>
    %cst_28 = stablehlo.constant dense<1.280000e+02> : tensor<f32>
    %109 = stablehlo.divide %108, %cst_28 : tensor<f32>
    %110 = stablehlo.broadcast_in_dim %109, dims = [] : (tensor<f32>) -> tensor<4x32x1xf32>
    %111 = call @take_along_axis_0(%104#1, %110) : (tensor<4x32x1x1xi32>, tensor<4x32x1xf32>) -> tensor<4x32x200xf32>
    %112 = call @log_softmax_1(%102#1, %102#2, %111) : (tensor<4x32x200xf32>, tensor<4x32x1xf32>, tensor<4x32x200xf32>) -> tensor<4x32x200xf32>
    %113 = stablehlo.dot_general %112, %100, contracting_dims = [0, 1] x [0, 1], precision = [DEFAULT, DEFAULT] : (tensor<4x32x200xf32>, tensor<4x32x64xf32>) -> tensor<200x64xf32>
    %114 = stablehlo.transpose %113, dims = [1, 0] : (tensor<200x64xf32>) -> tensor<64x200xf32>
    %115 = stablehlo.dot_general %112, %arg5, contracting_dims = [2] x [1], precision = [DEFAULT, DEFAULT] : (tensor<4x32x200xf32>, tensor<64x200xf32>) -> tensor<4x32x64xf32>
    %116 = stablehlo.multiply %87, %115 : tensor<4x32x64xf32>
    %cst_29 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %117 = stablehlo.reduce(%116 init: %cst_29) applies stablehlo.add across dimensions = [2] : (tensor<4x32x64xf32>, tensor<f32>) -> tensor<4x32xf32>
    %118 = stablehlo.reshape %117 : (tensor<4x32xf32>) -> tensor<4x32x1xf32>
    %119 = stablehlo.broadcast_in_dim %95, dims = [0, 1, 2] : (tensor<4x32x1xf32>) -> tensor<4x32x64xf32>
    %120 = stablehlo.multiply %115, %119 : tensor<4x32x64xf32>
    %121 = stablehlo.multiply %118, %98 : tensor<4x32x1xf32>
    %cst_30 = stablehlo.constant dense<6.400000e+01> : tensor<f32>
    %122 = stablehlo.broadcast_in_dim %cst_30, dims = [] : (tensor<f32>) -> tensor<4x32x1xf32>
    %123 = stablehlo.divide %121, %122 : tensor<4x32x1xf32>
    %cst_31 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %124 = stablehlo.reduce(%123 init: %cst_31) applies stablehlo.add across dimensions = [2] : (tensor<4x32x1xf32>, tensor<f32>) -> tensor<4x32xf32>
    %125 = stablehlo.broadcast_in_dim %124, dims = [0, 1] : (tensor<4x32xf32>) -> tensor<4x32x64xf32>
    %126 = stablehlo.multiply %87, %125 : tensor<4x32x64xf32>
    %127 = stablehlo.add %120, %126 : tensor<4x32x64xf32>
    %128 = stablehlo.multiply %125, %87 : tensor<4x32x64xf32>
    %129 = stablehlo.add %127, %128 : tensor<4x32x64xf32>
    %130 = stablehlo.dot_general %129, %85, contracting_dims = [0, 1] x [0, 1], precision = [DEFAULT, DEFAULT] : (tensor<4x32x64xf32>, tensor<4x32x256xf32>) -> tensor<64x256xf32>
    %131 = stablehlo.transpose %130, dims = [1, 0] : (tensor<64x256xf32>) -> tensor<256x64xf32>
    %132 = stablehlo.dot_general %129, %arg0, contracting_dims = [2] x [1], precision = [DEFAULT, DEFAULT] : (tensor<4x32x64xf32>, tensor<256x64xf32>) -> tensor<4x32x256xf32>
    %133 = stablehlo.multiply %67, %132 : tensor<4x32x256xf32>
    %134 = stablehlo.multiply %132, %84 : tensor<4x32x256xf32>
    %cst_32 = stablehlo.constant dense<5.000000e-01> : tensor<f32>
    %135 = stablehlo.broadcast_in_dim %cst_32, dims = [] : (tensor<f32>) -> tensor<4x32x256xf32>
    %136 = stablehlo.multiply %135, %133 : tensor<4x32x256xf32>
    %137 = stablehlo.multiply %136, %80 : tensor<4x32x256xf32>
    %138 = stablehlo.multiply %137, %78 : tensor<4x32x256xf32>
    %139 = stablehlo.add %137, %138 : tensor<4x32x256xf32>
    %cst_33 = stablehlo.constant dense<0.797884583> : tensor<f32>
    %140 = stablehlo.broadcast_in_dim %cst_33, dims = [] : (tensor<f32>) -> tensor<4x32x256xf32>
    %141 = stablehlo.multiply %140, %139 : tensor<4x32x256xf32>
    %142 = stablehlo.add %134, %141 : tensor<4x32x256xf32>
    %cst_34 = stablehlo.constant dense<4.471500e-02> : tensor<f32>
    %143 = stablehlo.broadcast_in_dim %cst_34, dims = [] : (tensor<f32>) -> tensor<4x32x256xf32>
    %144 = stablehlo.multiply %143, %141 : tensor<4x32x256xf32>
    %145 = stablehlo.multiply %144, %72 : tensor<4x32x256xf32>
    %146 = stablehlo.add %142, %145 : tensor<4x32x256xf32>
    %147 = stablehlo.dot_general %146, %66, contracting_dims = [0, 1] x [0, 1], precision = [DEFAULT, DEFAULT] : (tensor<4x32x256xf32>, tensor<4x32x64xf32>) -> tensor<256x64xf32>
    %148 = stablehlo.transpose %147, dims = [1, 0] : (tensor<256x64xf32>) -> tensor<64x256xf32>
    %149 = stablehlo.dot_general %146, %arg6, contracting_dims = [2] x [1], precision = [DEFAULT, DEFAULT] : (tensor<4x32x256xf32>, tensor<64x256xf32>) -> tensor<4x32x64xf32>
    %150 = stablehlo.multiply %53, %149 : tensor<4x32x64xf32>
    %cst_35 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %151 = stablehlo.reduce(%150 init: %cst_35) applies stablehlo.add across dimensions = [2] : (tensor<4x32x64xf32>, tensor<f32>) -> tensor<4x32xf32>
    %152 = stablehlo.reshape %151 : (tensor<4x32xf32>) -> tensor<4x32x1xf32>
    %153 = stablehlo.broadcast_in_dim %61, dims = [0, 1, 2] : (tensor<4x32x1xf32>) -> tensor<4x32x64xf32>
    %154 = stablehlo.multiply %149, %153 : tensor<4x32x64xf32>
    %155 = stablehlo.add %129, %154 : tensor<4x32x64xf32>
    %156 = stablehlo.multiply %152, %64 : tensor<4x32x1xf32>
    %cst_36 = stablehlo.constant dense<6.400000e+01> : tensor<f32>
    %157 = stablehlo.broadcast_in_dim %cst_36, dims = [] : (tensor<f32>) -> tensor<4x32x1xf32>
    %158 = stablehlo.divide %156, %157 : tensor<4x32x1xf32>
    %cst_37 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %159 = stablehlo.reduce(%158 init: %cst_37) applies stablehlo.add across dimensions = [2] : (tensor<4x32x1xf32>, tensor<f32>) -> tensor<4x32xf32>
    %160 = stablehlo.broadcast_in_dim %159, dims = [0, 1] : (tensor<4x32xf32>) -> tensor<4x32x64xf32>
    %161 = stablehlo.multiply %53, %160 : tensor<4x32x64xf32>
    %162 = stablehlo.add %155, %161 : tensor<4x32x64xf32>
    %163 = stablehlo.multiply %160, %53 : tensor<4x32x64xf32>
    %164 = stablehlo.add %162, %163 : tensor<4x32x64xf32>
    %165 = stablehlo.dot_general %164, %51, contracting_dims = [0, 1] x [0, 1], precision = [DEFAULT, DEFAULT] : (tensor<4x32x64xf32>, tensor<4x32x64xf32>) -> tensor<64x64xf32>
    %166 = stablehlo.transpose %165, dims = [1, 0] : (tensor<64x64xf32>) -> tensor<64x64xf32>
    %167 = stablehlo.dot_general %164, %arg3, contracting_dims = [2] x [1], precision = [DEFAULT, DEFAULT] : (tensor<4x32x64xf32>, tensor<64x64xf32>) -> tensor<4x32x64xf32>
    %168 = stablehlo.reshape %167 : (tensor<4x32x64xf32>) -> tensor<4x32x4x16xf32>
    %169 = stablehlo.transpose %168, dims = [0, 2, 3, 1] : (tensor<4x32x4x16xf32>) -> tensor<4x4x16x32xf32>
    %170 = stablehlo.dot_general %169, %25, batching_dims = [0, 1] x [0, 2], contracting_dims = [2] x [3], precision = [DEFAULT, DEFAULT] : (tensor<4x4x16x32xf32>, tensor<4x32x4x16xf32>) -> tensor<4x4x32x32xf32>
    %171 = stablehlo.dot_general %169, %45, batching_dims = [0, 1] x [0, 1], contracting_dims = [3] x [2], precision = [DEFAULT, DEFAULT] : (tensor<4x4x16x32xf32>, tensor<4x4x32x32xf32>) -> tensor<4x4x16x32xf32>
    %172 = stablehlo.transpose %171, dims = [0, 3, 1, 2] : (tensor<4x4x16x32xf32>) -> tensor<4x32x4x16xf32>
    %173 = stablehlo.broadcast_in_dim %48, dims = [0, 1, 2, 3] : (tensor<4x4x32x1xf32>) -> tensor<4x4x32x32xf32>
    %174 = stablehlo.multiply %170, %173 : tensor<4x4x32x32xf32>
    %175 = stablehlo.multiply %174, %41 : tensor<4x4x32x32xf32>
    %cst_38 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %176 = stablehlo.reduce(%175 init: %cst_38) applies stablehlo.add across dimensions = [3] : (tensor<4x4x32x32xf32>, tensor<f32>) -> tensor<4x4x32xf32>
    %177 = stablehlo.reshape %176 : (tensor<4x4x32xf32>) -> tensor<4x4x32x1xf32>
    %178 = stablehlo.negate %177 : tensor<4x4x32x1xf32>
    %179 = stablehlo.broadcast_in_dim %43, dims = [0, 1, 2, 3] : (tensor<4x4x32x1xf32>) -> tensor<4x4x32x32xf32>
    %180 = stablehlo.divide %170, %179 : tensor<4x4x32x32xf32>
    %cst_39 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %181 = stablehlo.reduce(%178 init: %cst_39) applies stablehlo.add across dimensions = [3] : (tensor<4x4x32x1xf32>, tensor<f32>) -> tensor<4x4x32xf32>
    %182 = stablehlo.broadcast_in_dim %181, dims = [0, 1, 2] : (tensor<4x4x32xf32>) -> tensor<4x4x32x32xf32>
    %183 = stablehlo.add %180, %182 : tensor<4x4x32x32xf32>
    %184 = stablehlo.multiply %183, %41 : tensor<4x4x32x32xf32>
    %185 = call @_where_2(%34#1, %184) : (tensor<4x4x32x32xi1>, tensor<4x4x32x32xf32>) -> tensor<4x4x32x32xf32>
    %cst_40 = stablehlo.constant dense<2.500000e-01> : tensor<f32>
    %186 = stablehlo.broadcast_in_dim %cst_40, dims = [] : (tensor<f32>) -> tensor<4x4x32x32xf32>
    %187 = stablehlo.multiply %185, %186 : tensor<4x4x32x32xf32>
    %188 = stablehlo.dot_general %187, %21, batching_dims = [0, 1] x [0, 2], contracting_dims = [2] x [1], precision = [DEFAULT, DEFAULT] : (tensor<4x4x32x32xf32>, tensor<4x32x4x16xf32>) -> tensor<4x4x32x16xf32>
    %189 = stablehlo.transpose %188, dims = [0, 2, 1, 3] : (tensor<4x4x32x16xf32>) -> tensor<4x32x4x16xf32>
    %190 = stablehlo.dot_general %187, %23, batching_dims = [0, 1] x [0, 2], contracting_dims = [3] x [1], precision = [DEFAULT, DEFAULT] : (tensor<4x4x32x32xf32>, tensor<4x32x4x16xf32>) -> tensor<4x4x32x16xf32>
    %191 = stablehlo.transpose %190, dims = [0, 2, 1, 3] : (tensor<4x4x32x16xf32>) -> tensor<4x32x4x16xf32>
    %192 = stablehlo.reshape %172 : (tensor<4x32x4x16xf32>) -> tensor<4x32x64xf32>
    %193 = stablehlo.dot_general %192, %19, contracting_dims = [0, 1] x [0, 1], precision = [DEFAULT, DEFAULT] : (tensor<4x32x64xf32>, tensor<4x32x64xf32>) -> tensor<64x64xf32>
    %194 = stablehlo.transpose %193, dims = [1, 0] : (tensor<64x64xf32>) -> tensor<64x64xf32>
    %195 = stablehlo.dot_general %192, %arg7, contracting_dims = [2] x [1], precision = [DEFAULT, DEFAULT] : (tensor<4x32x64xf32>, tensor<64x64xf32>) -> tensor<4x32x64xf32>
    %196 = stablehlo.reshape %189 : (tensor<4x32x4x16xf32>) -> tensor<4x32x64xf32>
    %197 = stablehlo.dot_general %196, %19, contracting_dims = [0, 1] x [0, 1], precision = [DEFAULT, DEFAULT] : (tensor<4x32x64xf32>, tensor<4x32x64xf32>) -> tensor<64x64xf32>
    %198 = stablehlo.transpose %197, dims = [1, 0] : (tensor<64x64xf32>) -> tensor<64x64xf32>
    %199 = stablehlo.dot_general %196, %arg2, contracting_dims = [2] x [1], precision = [DEFAULT, DEFAULT] : (tensor<4x32x64xf32>, tensor<64x64xf32>) -> tensor<4x32x64xf32>
    %200 = stablehlo.add %195, %199 : tensor<4x32x64xf32>
    %201 = stablehlo.reshape %191 : (tensor<4x32x4x16xf32>) -> tensor<4x32x64xf32>
    %202 = stablehlo.dot_general %201, %19, contracting_dims = [0, 1] x [0, 1], precision = [DEFAULT, DEFAULT] : (tensor<4x32x64xf32>, tensor<4x32x64xf32>) -> tensor<64x64xf32>
    %203 = stablehlo.transpose %202, dims = [1, 0] : (tensor<64x64xf32>) -> tensor<64x64xf32>
    %204 = stablehlo.dot_general %201, %arg4, contracting_dims = [2] x [1], precision = [DEFAULT, DEFAULT] : (tensor<4x32x64xf32>, tensor<64x64xf32>) -> tensor<4x32x64xf32>
    %205 = stablehlo.add %200, %204 : tensor<4x32x64xf32>
    %206 = stablehlo.multiply %6, %205 : tensor<4x32x64xf32>
    %cst_41 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %207 = stablehlo.reduce(%206 init: %cst_41) applies stablehlo.add across dimensions = [2] : (tensor<4x32x64xf32>, tensor<f32>) -> tensor<4x32xf32>
    %208 = stablehlo.reshape %207 : (tensor<4x32xf32>) -> tensor<4x32x1xf32>
    %209 = stablehlo.broadcast_in_dim %14, dims = [0, 1, 2] : (tensor<4x32x1xf32>) -> tensor<4x32x64xf32>
    %210 = stablehlo.multiply %205, %209 : tensor<4x32x64xf32>
    %211 = stablehlo.add %164, %210 : tensor<4x32x64xf32>
    %212 = stablehlo.multiply %208, %17 : tensor<4x32x1xf32>
    %cst_42 = stablehlo.constant dense<6.400000e+01> : tensor<f32>
    %213 = stablehlo.broadcast_in_dim %cst_42, dims = [] : (tensor<f32>) -> tensor<4x32x1xf32>
    %214 = stablehlo.divide %212, %213 : tensor<4x32x1xf32>
    %cst_43 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %215 = stablehlo.reduce(%214 init: %cst_43) applies stablehlo.add across dimensions = [2] : (tensor<4x32x1xf32>, tensor<f32>) -> tensor<4x32xf32>
    %216 = stablehlo.broadcast_in_dim %215, dims = [0, 1] : (tensor<4x32xf32>) -> tensor<4x32x64xf32>
    %217 = stablehlo.multiply %6, %216 : tensor<4x32x64xf32>
    %218 = stablehlo.add %211, %217 : tensor<4x32x64xf32>
    %219 = stablehlo.multiply %216, %6 : tensor<4x32x64xf32>
    %220 = stablehlo.add %218, %219 : tensor<4x32x64xf32>
    %cst_44 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %221 = stablehlo.broadcast_in_dim %cst_44, dims = [] : (tensor<f32>) -> tensor<200x64xf32>
    %222 = "stablehlo.scatter"(%221, %5, %220) <{indices_are_sorted = false, scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [2], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 2>, unique_indices = false}> ({
    ^bb0(%arg10: tensor<f32>, %arg11: tensor<f32>):
      %247 = stablehlo.add %arg10, %arg11 : tensor<f32>
      stablehlo.return %247 : tensor<f32>
    }) : (tensor<200x64xf32>, tensor<4x32x1xi32>, tensor<4x32x64xf32>) -> tensor<200x64xf32>
    %cst_45 = stablehlo.constant dense<0.00999999977> : tensor<f32>
    %223 = stablehlo.broadcast_in_dim %cst_45, dims = [] : (tensor<f32>) -> tensor<256x64xf32>
    %224 = stablehlo.multiply %223, %131 : tensor<256x64xf32>
    %225 = stablehlo.subtract %arg0, %224 : tensor<256x64xf32>
    %cst_46 = stablehlo.constant dense<0.00999999977> : tensor<f32>
    %226 = stablehlo.broadcast_in_dim %cst_46, dims = [] : (tensor<f32>) -> tensor<200x64xf32>
    %227 = stablehlo.multiply %226, %222 : tensor<200x64xf32>
    %228 = stablehlo.subtract %arg1, %227 : tensor<200x64xf32>
    %cst_47 = stablehlo.constant dense<0.00999999977> : tensor<f32>
    %229 = stablehlo.broadcast_in_dim %cst_47, dims = [] : (tensor<f32>) -> tensor<64x64xf32>
    %230 = stablehlo.multiply %229, %198 : tensor<64x64xf32>
    %231 = stablehlo.subtract %arg2, %230 : tensor<64x64xf32>
    %cst_48 = stablehlo.constant dense<0.00999999977> : tensor<f32>
    %232 = stablehlo.broadcast_in_dim %cst_48, dims = [] : (tensor<f32>) -> tensor<64x64xf32>
    %233 = stablehlo.multiply %232, %166 : tensor<64x64xf32>
    %234 = stablehlo.subtract %arg3, %233 : tensor<64x64xf32>
    %cst_49 = stablehlo.constant dense<0.00999999977> : tensor<f32>
    %235 = stablehlo.broadcast_in_dim %cst_49, dims = [] : (tensor<f32>) -> tensor<64x64xf32>
    %236 = stablehlo.multiply %235, %203 : tensor<64x64xf32>
    %237 = stablehlo.subtract %arg4, %236 : tensor<64x64xf32>
    %cst_50 = stablehlo.constant dense<0.00999999977> : tensor<f32>
    %238 = stablehlo.broadcast_in_dim %cst_50, dims = [] : (tensor<f32>) -> tensor<64x200xf32>
    %239 = stablehlo.multiply %238, %114 : tensor<64x200xf32>
    %240 = stablehlo.subtract %arg5, %239 : tensor<64x200xf32>
    %cst_51 = stablehlo.constant dense<0.00999999977> : tensor<f32>
    %241 = stablehlo.broadcast_in_dim %cst_51, dims = [] : (tensor<f32>) -> tensor<64x256xf32>
    %242 = stablehlo.multiply %241, %148 : tensor<64x256xf32>
    %243 = stablehlo.subtract %arg6, %242 : tensor<64x256xf32>
    %cst_52 = stablehlo.constant dense<0.00999999977> : tensor<f32>
    %244 = stablehlo.broadcast_in_dim %cst_52, dims = [] : (tensor<f32>) -> tensor<64x64xf32>
    %245 = stablehlo.multiply %244, %194 : tensor<64x64xf32>
    %246 = stablehlo.subtract %arg7, %245 : tensor<64x64xf32>
    return %225, %228, %231, %234, %237, %240, %243, %246, %107 : tensor<256x64xf32>, tensor<200x64xf32>, tensor<64x64xf32>, tensor<64x64xf32>, tensor<64x64xf32>, tensor<64x200xf32>, tensor<64x256xf32>, tensor<64x64xf32>, tensor<f32>
  }
  func.func private @_where(%arg0: tensor<32x32xi1>, %arg1: tensor<4x4x32x32xf32>, %arg2: tensor<f32>) -> (tensor<4x4x32x32xf32>, tensor<4x4x32x32xi1>) {
    %0 = stablehlo.convert %arg2 : tensor<f32>
    %1 = stablehlo.broadcast_in_dim %arg0, dims = [2, 3] : (tensor<32x32xi1>) -> tensor<4x4x32x32xi1>
    %2 = stablehlo.broadcast_in_dim %0, dims = [] : (tensor<f32>) -> tensor<4x4x32x32xf32>
    %3 = stablehlo.select %1, %arg1, %2 : tensor<4x4x32x32xi1>, tensor<4x4x32x32xf32>
    return %3, %1 : tensor<4x4x32x32xf32>, tensor<4x4x32x32xi1>
  }
  func.func private @log_softmax(%arg0: tensor<4x32x200xf32>) -> (tensor<4x32x200xf32>, tensor<4x32x200xf32>, tensor<4x32x1xf32>) {
    %cst = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %0 = stablehlo.reduce(%arg0 init: %cst) applies stablehlo.maximum across dimensions = [2] : (tensor<4x32x200xf32>, tensor<f32>) -> tensor<4x32xf32>
    %cst_0 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %1 = stablehlo.broadcast_in_dim %cst_0, dims = [] : (tensor<f32>) -> tensor<4x32xf32>
    %2 = stablehlo.maximum %1, %0 : tensor<4x32xf32>
    %3 = stablehlo.broadcast_in_dim %2, dims = [0, 1] : (tensor<4x32xf32>) -> tensor<4x32x1xf32>
    %4 = stablehlo.broadcast_in_dim %3, dims = [0, 1, 2] : (tensor<4x32x1xf32>) -> tensor<4x32x200xf32>
    %5 = stablehlo.subtract %arg0, %4 : tensor<4x32x200xf32>
    %6 = stablehlo.exponential %5 : tensor<4x32x200xf32>
    %cst_1 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %7 = stablehlo.reduce(%6 init: %cst_1) applies stablehlo.add across dimensions = [2] : (tensor<4x32x200xf32>, tensor<f32>) -> tensor<4x32xf32>
    %8 = stablehlo.broadcast_in_dim %7, dims = [0, 1] : (tensor<4x32xf32>) -> tensor<4x32x1xf32>
    %9 = stablehlo.log %8 : tensor<4x32x1xf32>
    %10 = stablehlo.broadcast_in_dim %9, dims = [0, 1, 2] : (tensor<4x32x1xf32>) -> tensor<4x32x200xf32>
    %11 = stablehlo.subtract %5, %10 : tensor<4x32x200xf32>
    return %11, %6, %8 : tensor<4x32x200xf32>, tensor<4x32x200xf32>, tensor<4x32x1xf32>
  }
  func.func private @take_along_axis(%arg0: tensor<4x32x200xf32>, %arg1: tensor<4x32x1xi32>) -> (tensor<4x32x1xf32>, tensor<4x32x1x1xi32>) {
    %c = stablehlo.constant dense<0> : tensor<i32>
    %0 = stablehlo.broadcast_in_dim %c, dims = [] : (tensor<i32>) -> tensor<4x32x1xi32>
    %1 = stablehlo.compare LT, %arg1, %0, SIGNED : (tensor<4x32x1xi32>, tensor<4x32x1xi32>) -> tensor<4x32x1xi1>
    %c_0 = stablehlo.constant dense<200> : tensor<i32>
    %2 = stablehlo.broadcast_in_dim %c_0, dims = [] : (tensor<i32>) -> tensor<4x32x1xi32>
    %3 = stablehlo.add %arg1, %2 : tensor<4x32x1xi32>
    %4 = stablehlo.select %1, %3, %arg1 : tensor<4x32x1xi1>, tensor<4x32x1xi32>
    %5 = stablehlo.reshape %4 : (tensor<4x32x1xi32>) -> tensor<4x32x1x1xi32>
    %c_1 = stablehlo.constant dense<199> : tensor<1xi32>
    %c_2 = stablehlo.constant dense<0> : tensor<i32>
    %6 = stablehlo.broadcast_in_dim %c_2, dims = [] : (tensor<i32>) -> tensor<4x32x1x1xi32>
    %7 = stablehlo.compare GE, %5, %6, SIGNED : (tensor<4x32x1x1xi32>, tensor<4x32x1x1xi32>) -> tensor<4x32x1x1xi1>
    %8 = stablehlo.broadcast_in_dim %c_1, dims = [3] : (tensor<1xi32>) -> tensor<1x1x1x1xi32>
    %9 = stablehlo.broadcast_in_dim %8, dims = [0, 1, 2, 3] : (tensor<1x1x1x1xi32>) -> tensor<4x32x1x1xi32>
    %10 = stablehlo.compare LE, %5, %9, SIGNED : (tensor<4x32x1x1xi32>, tensor<4x32x1x1xi32>) -> tensor<4x32x1x1xi1>
    %11 = stablehlo.and %7, %10 : tensor<4x32x1x1xi1>
    %c_3 = stablehlo.constant dense<true> : tensor<i1>
    %12 = stablehlo.reduce(%11 init: %c_3) applies stablehlo.and across dimensions = [3] : (tensor<4x32x1x1xi1>, tensor<i1>) -> tensor<4x32x1xi1>
    %13 = "stablehlo.gather"(%arg0, %5) <{dimension_numbers = #stablehlo.gather<collapsed_slice_dims = [2], operand_batching_dims = [0, 1], start_indices_batching_dims = [0, 1], start_index_map = [2], index_vector_dim = 3>, indices_are_sorted = false, slice_sizes = array<i64: 1, 1, 1>}> : (tensor<4x32x200xf32>, tensor<4x32x1x1xi32>) -> tensor<4x32x1xf32>
    %cst = stablehlo.constant dense<0x7FC00000> : tensor<f32>
    %14 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<4x32x1xf32>
    %15 = stablehlo.select %12, %13, %14 : tensor<4x32x1xi1>, tensor<4x32x1xf32>
    return %15, %5 : tensor<4x32x1xf32>, tensor<4x32x1x1xi32>
  }
  func.func private @take_along_axis_0(%arg0: tensor<4x32x1x1xi32>, %arg1: tensor<4x32x1xf32>) -> tensor<4x32x200xf32> {
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %0 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<4x32x200xf32>
    %1 = "stablehlo.scatter"(%0, %arg0, %arg1) <{indices_are_sorted = false, scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [2], input_batching_dims = [0, 1], scatter_indices_batching_dims = [0, 1], scatter_dims_to_operand_dims = [2], index_vector_dim = 3>, unique_indices = false}> ({
    ^bb0(%arg2: tensor<f32>, %arg3: tensor<f32>):
      %2 = stablehlo.add %arg2, %arg3 : tensor<f32>
      stablehlo.return %2 : tensor<f32>
    }) : (tensor<4x32x200xf32>, tensor<4x32x1x1xi32>, tensor<4x32x1xf32>) -> tensor<4x32x200xf32>
    return %1 : tensor<4x32x200xf32>
  }
  func.func private @log_softmax_1(%arg0: tensor<4x32x200xf32>, %arg1: tensor<4x32x1xf32>, %arg2: tensor<4x32x200xf32>) -> tensor<4x32x200xf32> {
    %0 = stablehlo.negate %arg2 : tensor<4x32x200xf32>
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %1 = stablehlo.reduce(%0 init: %cst) applies stablehlo.add across dimensions = [2] : (tensor<4x32x200xf32>, tensor<f32>) -> tensor<4x32xf32>
    %2 = stablehlo.reshape %1 : (tensor<4x32xf32>) -> tensor<4x32x1xf32>
    %3 = stablehlo.divide %2, %arg1 : tensor<4x32x1xf32>
    %cst_0 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %4 = stablehlo.reduce(%3 init: %cst_0) applies stablehlo.add across dimensions = [2] : (tensor<4x32x1xf32>, tensor<f32>) -> tensor<4x32xf32>
    %5 = stablehlo.broadcast_in_dim %4, dims = [0, 1] : (tensor<4x32xf32>) -> tensor<4x32x200xf32>
    %6 = stablehlo.multiply %5, %arg0 : tensor<4x32x200xf32>
    %7 = stablehlo.add %arg2, %6 : tensor<4x32x200xf32>
    return %7 : tensor<4x32x200xf32>
  }
  func.func private @_where_2(%arg0: tensor<4x4x32x32xi1>, %arg1: tensor<4x4x32x32xf32>) -> tensor<4x4x32x32xf32> {
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %0 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<4x4x32x32xf32>
    %1 = stablehlo.select %arg0, %arg1, %0 : tensor<4x4x32x32xi1>, tensor<4x4x32x32xf32>
    return %1 : tensor<4x4x32x32xf32>
  }
}
