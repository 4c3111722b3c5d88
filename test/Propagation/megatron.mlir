// RUN: shard-opt %s --spmd-pipeline=plan=propagate -o %t.mlir
// RUN: shard-run %t.mlir --check --reference=%s --stats=- | FileCheck %s

// A training step of four layers, each tanh(X U) V with U split by column and V
// by row. Each needs an all-reduce of the activations going forward and one
// going back, but for the first, whose input has no gradient.
// CHECK: "collectives":[{"bytes":512,"count":7,"group":[0,1,2,3],"kind":"all_reduce"}]

spmd.mesh @m = <tp = 4>
#column = #spmd.column<@m, tp>
#row = #spmd.row<@m, tp>
#bm = affine_map<(b, m, n) -> (b, m)>
#mn = affine_map<(b, m, n) -> (m, n)>
#bn = affine_map<(b, m, n) -> (b, n)>
!x = tensor<8x16xf32>
!h = tensor<8x64xf32>
!u = tensor<16x64xf32>
!v = tensor<64x16xf32>

func.func @main(%x0: !x {spmd.sharding = #spmd.sharding<@m, [{}, {}]>},
                %u0: !u {spmd.sharding = #column}, %v0: !v {spmd.sharding = #row},
                %u1: !u {spmd.sharding = #column}, %v1: !v {spmd.sharding = #row},
                %u2: !u {spmd.sharding = #column}, %v2: !v {spmd.sharding = #row},
                %u3: !u {spmd.sharding = #column}, %v3: !v {spmd.sharding = #row})
    -> (!u, !v, !u, !v, !u, !v, !u, !v) {
  %x1, %h0 = call @forward(%x0, %u0, %v0) : (!x, !u, !v) -> (!x, !h)
  %x2, %h1 = call @forward(%x1, %u1, %v1) : (!x, !u, !v) -> (!x, !h)
  %x3, %h2 = call @forward(%x2, %u2, %v2) : (!x, !u, !v) -> (!x, !h)
  %y, %h3 = call @forward(%x3, %u3, %v3) : (!x, !u, !v) -> (!x, !h)
  // The loss is half the sum of squares, so Y is its own gradient.
  %dx3, %du3, %dv3 = call @backward(%y, %x3, %h3, %u3, %v3) : (!x, !x, !h, !u, !v) -> (!x, !u, !v)
  %dx2, %du2, %dv2 = call @backward(%dx3, %x2, %h2, %u2, %v2) : (!x, !x, !h, !u, !v) -> (!x, !u, !v)
  %dx1, %du1, %dv1 = call @backward(%dx2, %x1, %h1, %u1, %v1) : (!x, !x, !h, !u, !v) -> (!x, !u, !v)
  %dx0, %du0, %dv0 = call @backward(%dx1, %x0, %h0, %u0, %v0) : (!x, !x, !h, !u, !v) -> (!x, !u, !v)
  return %du0, %dv0, %du1, %dv1, %du2, %dv2, %du3, %dv3 : !u, !v, !u, !v, !u, !v, !u, !v
}

func.func private @forward(%x: !x, %u: !u, %v: !v) -> (!x, !h) {
  %zeros_h = arith.constant dense<0.0> : !h
  %zeros_x = arith.constant dense<0.0> : !x
  %z = linalg.matmul ins(%x, %u : !x, !u) outs(%zeros_h : !h) -> !h
  %h = math.tanh %z : !h
  %y = linalg.matmul ins(%h, %v : !h, !v) outs(%zeros_x : !x) -> !x
  return %y, %h : !x, !h
}

func.func private @backward(%dy: !x, %x: !x, %h: !h, %u: !u, %v: !v) -> (!x, !u, !v) {
  %zeros_x = arith.constant dense<0.0> : !x
  %zeros_h = arith.constant dense<0.0> : !h
  %zeros_u = arith.constant dense<0.0> : !u
  %zeros_v = arith.constant dense<0.0> : !v
  %ones = arith.constant dense<1.0> : !h
  %dv = linalg.contract indexing_maps = [#bm, #bn, #mn] ins(%h, %dy : !h, !x) outs(%zeros_v : !v) -> !v
  %dh = linalg.contract indexing_maps = [#bn, #mn, #bm] ins(%dy, %v : !x, !v) outs(%zeros_h : !h) -> !h
  %square = arith.mulf %h, %h : !h
  %slope = arith.subf %ones, %square : !h
  %dz = arith.mulf %dh, %slope : !h
  %du = linalg.contract indexing_maps = [#bm, #bn, #mn] ins(%x, %dz : !x, !h) outs(%zeros_u : !u) -> !u
  %dx = linalg.contract indexing_maps = [#bn, #mn, #bm] ins(%dz, %u : !h, !u) outs(%zeros_x : !x) -> !x
  return %dx, %du, %dv : !x, !u, !v
}
