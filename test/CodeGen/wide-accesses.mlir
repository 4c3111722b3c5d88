// REQUIRES: cuda
// RUN: shard-opt %s --spmd-lower=target=cuda | sed 's/\\0A/\n/g' | FileCheck %s --implicit-check-not='{{(ld|st).global(.nc)?.b[0-9]}}'
// RUN: for entry in power transpose; do \
// RUN:   %fake-gpu FAKE_GPU_ASSEMBLE=1 shard-run %s --check --entry=$entry --backend=cuda || exit 1; done

// The power has branches, across which LLVM would join no loads.
// CHECK-LABEL: .entry spmd_kernel_0
// CHECK:         ld.global.nc.v4
// CHECK:         st.global.v4
!t = tensor<256x256xf32>
func.func @power(%x: !t, %y: !t) -> !t {
  %0 = stablehlo.abs %x : !t
  %1 = stablehlo.power %0, %y : !t
  return %1 : !t
}

// The sides are no multiples of a block's patch.
// CHECK-LABEL:   .entry spmd_kernel_1
// CHECK-COUNT-4:   ld.global.nc.v4
// CHECK-COUNT-4:   st.global.v4
func.func @transpose(%x: tensor<516x524xf32>) -> tensor<524x516xf32> {
  %0 = stablehlo.transpose %x, dims = [1, 0] : (tensor<516x524xf32>) -> tensor<524x516xf32>
  return %0 : tensor<524x516xf32>
}
