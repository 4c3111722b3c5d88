// A step with a lookup, a product, a shift, and a sort.
sdy.mesh @mesh = <["x"=2, "y"=2]>
func.func @main(%table: tensor<12x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}, {}]>},
                %ids: tensor<6x1xi32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {}]>},
                %w: tensor<8x10xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"y"}, {}]>})
    -> (tensor<6x10xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {"y"}]>},
        tensor<8x10xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {"y"}]>},
        tensor<7x10xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"y"}, {}]>},
        tensor<8x10xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {}]>}) {
  %rows = "stablehlo.gather"(%table, %ids) {
      dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0],
                                            start_index_map = [0], index_vector_dim = 1>,
      slice_sizes = array<i64: 1, 8>} : (tensor<12x8xf32>, tensor<6x1xi32>) -> tensor<6x8xf32>
  %h = stablehlo.tanh %rows : tensor<6x8xf32>
  %y = stablehlo.dot_general %h, %w, contracting_dims = [1] x [0]
      : (tensor<6x8xf32>, tensor<8x10xf32>) -> tensor<6x10xf32>
  %shifted = stablehlo.slice %w [1:8, 0:10] : (tensor<8x10xf32>) -> tensor<7x10xf32>
  %sorted = "stablehlo.sort"(%w) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %less = stablehlo.compare LT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %less : tensor<i1>
  }) {dimension = 1 : i64} : (tensor<8x10xf32>) -> tensor<8x10xf32>
  return %y, %w, %shifted, %sorted
      : tensor<6x10xf32>, tensor<8x10xf32>, tensor<7x10xf32>, tensor<8x10xf32>
}
