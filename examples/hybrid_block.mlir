// A transformer block on four devices: 16 tokens, width 32, 4 heads of 8.
// Only the weights are annotated, each in the way that suits it:
//
//   embedding   by vocabulary row   each device looks up its own rows
//   attention   by column           each device has one head, and sends nothing
//   FFN         by row              each device multiplies that head's output
//
// That leaves two all-reduces: one after the lookup, and one after the FFN.

#row = #spmd.row<@m, tp>
#column = #spmd.column<@m, tp>
#whole = #spmd.sharding<@m, [{}, {}]>
!tokens = tensor<16x32xf32>
!weight = tensor<32x32xf32>
!heads = tensor<16x4x8xf32>
!scores = tensor<4x16x16xf32>

spmd.mesh @m = <tp = 4>

func.func @main(%ids: tensor<16xi32>, %table: tensor<1000x32xf32> {spmd.sharding = #row},
                %wq: !weight {spmd.sharding = #column}, %wk: !weight {spmd.sharding = #column},
                %wv: !weight {spmd.sharding = #column}, %wf: !weight {spmd.sharding = #row})
    -> (!tokens {spmd.sharding = #whole}) {
  %x = spmd.gather %table[%ids]
      maps [affine_map<(t, d)[id] -> (id, d)>, affine_map<(t, d) -> (t)>]
      : (tensor<1000x32xf32>, tensor<16xi32>) -> !tokens
  %q = call @project(%x, %wq) : (!tokens, !weight) -> !heads
  %k = call @project(%x, %wk) : (!tokens, !weight) -> !heads
  %v = call @project(%x, %wv) : (!tokens, !weight) -> !heads
  %attended = call @attend(%q, %k, %v) : (!heads, !heads, !heads) -> !tokens

  %zeros = arith.constant dense<0.0> : !tokens
  %f = linalg.matmul ins(%attended, %wf : !tokens, !weight) outs(%zeros : !tokens) -> !tokens
  %relu = linalg.max ins(%f, %zeros : !tokens, !tokens) outs(%zeros : !tokens) -> !tokens
  %y = linalg.add ins(%x, %relu : !tokens, !tokens) outs(%zeros : !tokens) -> !tokens
  return %y : !tokens
}

func.func private @project(%x: !tokens, %w: !weight) -> !heads {
  %zeros = arith.constant dense<0.0> : !tokens
  %y = linalg.matmul ins(%x, %w : !tokens, !weight) outs(%zeros : !tokens) -> !tokens
  %heads = tensor.expand_shape %y [[0], [1, 2]] output_shape [16, 4, 8] : !tokens into !heads
  return %heads : !heads
}

#thd = affine_map<(h, t, s, d) -> (t, h, d)>
#shd = affine_map<(h, t, s, d) -> (s, h, d)>
#hts = affine_map<(h, t, s, d) -> (h, t, s)>

func.func private @attend(%q: !heads, %k: !heads, %v: !heads) -> !tokens {
  %no_scores = arith.constant dense<0.0> : !scores
  %scores = linalg.contract indexing_maps = [#thd, #shd, #hts]
      ins(%q, %k : !heads, !heads) outs(%no_scores : !scores) -> !scores
  %weights = linalg.softmax dimension(2)
      ins(%scores : !scores) outs(%no_scores : !scores) -> !scores
  %zeros = arith.constant dense<0.0> : !heads
  %mixed = linalg.contract indexing_maps = [#hts, #shd, #thd]
      ins(%weights, %v : !scores, !heads) outs(%zeros : !heads) -> !heads
  %joined = tensor.collapse_shape %mixed [[0], [1, 2]] : !heads into !tokens
  return %joined : !tokens
}
