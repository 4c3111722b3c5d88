// Y = X W and its gradient, for a sparse X of 512 rows and 100,000 columns. Each
// row of X is 64 pairs of a column and a value. W is split by row, so a device
// works for the nonzeros in its own columns. See docs/balancing.md.

!columns = tensor<512x64xi32>
!values = tensor<512x64xf32>
!w = tensor<100000x16xf32>
!y = tensor<512x16xf32>
!terms = tensor<512x64x16xf32>
#bkn = affine_map<(b, k, n) -> (b, k, n)>
#bk = affine_map<(b, k, n) -> (b, k)>
#bn = affine_map<(b, k, n) -> (b, n)>
#row = affine_map<(b, k, n)[column] -> (column, n)>

spmd.mesh @m = <tp = 8>

func.func @main(%columns: !columns, %values: !values,
                %w: !w {spmd.sharding = #spmd.row<@m, tp>}, %dy: !y)
    -> (!y, !w {spmd.sharding = #spmd.row<@m, tp>}) {
  %rows = spmd.gather %w[%columns] maps [#row, #bk] : (!w, !columns) -> !terms
  %zeros_y = arith.constant dense<0.0> : !y
  %y = linalg.contract indexing_maps = [#bk, #bkn, #bn]
      ins(%values, %rows : !values, !terms) outs(%zeros_y : !y) -> !y

  %empty = tensor.empty() : !terms
  %terms = linalg.elementwise kind = #linalg.elementwise_kind<mul> indexing_maps = [#bk, #bn, #bkn]
      ins(%values, %dy : !values, !y) outs(%empty : !terms) -> !terms
  %zeros_w = arith.constant dense<0.0> : !w
  %dw = spmd.scatter %terms into %zeros_w[%columns] maps [#row, #bk] {
  ^bb0(%old: f32, %term: f32):
    %sum = arith.addf %old, %term : f32
    spmd.yield %sum : f32
  } : (!w, !columns, !terms) -> !w
  return %y, %dw : !y, !w
}
