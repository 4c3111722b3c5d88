// One layer, Y[b, n] = X[b, m] W[m, n], forward and backward, with no shardings.
// It is there to be compared and swept (docs/report.md), and too large to run.

#bm = affine_map<(b, m, n) -> (b, m)>
#mn = affine_map<(b, m, n) -> (m, n)>
#bn = affine_map<(b, m, n) -> (b, n)>
!x = tensor<32768x16384xbf16>
!w = tensor<16384x32768xbf16>
!y = tensor<32768x32768xbf16>

func.func @main(%x: !x, %w: !w, %dy: !y) -> (!y, !x, !w) {
  %zeros_x = arith.constant dense<0.0> : !x
  %zeros_w = arith.constant dense<0.0> : !w
  %zeros_y = arith.constant dense<0.0> : !y
  %y = linalg.matmul ins(%x, %w : !x, !w) outs(%zeros_y : !y) -> !y

  // There is no loss here from which to tell the phases.
  %dx = linalg.contract indexing_maps = [#bn, #mn, #bm] {spmd.phase = "backward"}
      ins(%dy, %w : !y, !w) outs(%zeros_x : !x) -> !x
  %dw = linalg.contract indexing_maps = [#bm, #bn, #mn] {spmd.phase = "backward"}
      ins(%x, %dy : !x, !y) outs(%zeros_w : !w) -> !w
  return %y, %dx, %dw : !y, !x, !w
}
