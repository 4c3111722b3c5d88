// A training step of y = relu(x up) down on 64 devices, in Megatron's layout.
// It is there to be reported on (docs/report.md), and too large to run.

#bm = affine_map<(b, m, n) -> (b, m)>
#mn = affine_map<(b, m, n) -> (m, n)>
#bn = affine_map<(b, m, n) -> (b, n)>
#all = affine_map<(b, n) -> (b, n)>
#none = affine_map<(b, n) -> ()>
#batch = #spmd.row<@m, dp>
#column = #spmd.column<@m, tp>
#row = #spmd.row<@m, tp>
!x = tensor<65536x16384xbf16>
!h = tensor<65536x65536xbf16>
!up = tensor<16384x65536xbf16>
!down = tensor<65536x16384xbf16>

spmd.mesh @m = <dp = 2, tp = 32>

func.func @main(%x: !x {spmd.sharding = #batch}, %up: !up {spmd.sharding = #column},
                %down: !down {spmd.sharding = #row})
    -> (tensor<bf16>, !x {spmd.sharding = #batch}, !up {spmd.sharding = #column},
        !down {spmd.sharding = #row}) {
  %zero = arith.constant dense<0.0> : tensor<bf16>
  %zeros_x = arith.constant dense<0.0> : !x
  %zeros_h = arith.constant dense<0.0> : !h
  %zeros_up = arith.constant dense<0.0> : !up
  %a = linalg.matmul ins(%x, %up : !x, !up) outs(%zeros_h : !h) -> !h
  %h = arith.maximumf %a, %zeros_h : !h
  %y = linalg.matmul ins(%h, %down : !h, !down) outs(%zeros_x : !x) -> !x
  %loss = linalg.contract indexing_maps = [#all, #all, #none]
      ins(%y, %y : !x, !x) outs(%zero : tensor<bf16>) -> tensor<bf16>

  %dy = arith.addf %y, %y : !x
  %d_down = linalg.contract indexing_maps = [#bm, #bn, #mn]
      ins(%h, %dy : !h, !x) outs(%zeros_x : !down) -> !down
  %dh = linalg.contract indexing_maps = [#bn, #mn, #bm]
      ins(%dy, %down : !x, !down) outs(%zeros_h : !h) -> !h
  %active = arith.cmpf ogt, %a, %zeros_h : !h
  %da = arith.select %active, %dh, %zeros_h : tensor<65536x65536xi1>, !h
  %d_up = linalg.contract indexing_maps = [#bm, #bn, #mn]
      ins(%x, %da : !x, !h) outs(%zeros_up : !up) -> !up
  %dx = linalg.contract indexing_maps = [#bn, #mn, #bm]
      ins(%da, %up : !h, !up) outs(%zeros_x : !x) -> !x
  return %loss, %dx, %d_up, %d_down : tensor<bf16>, !x, !up, !down
}
