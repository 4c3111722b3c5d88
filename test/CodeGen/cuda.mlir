// RUN: shard-opt %s --spmd-lower=target=cuda | FileCheck %s
// RUN: sed 's/arith.negf/math.sin/' %s | env CUDA_HOME=%t not shard-opt --spmd-lower=target=cuda 2>&1 \
// RUN:   | FileCheck %s --check-prefix=NO-TOOLKIT
// NO-TOOLKIT: error: on a GPU this needs __nv_sinf, but there is no {{.*}}libdevice.10.bc; install the CUDA toolkit

!t = tensor<1024x1024xf32>
// CHECK-LABEL: llvm.func internal @spmd.step.main
// CHECK:         llvm.call @spmdLaunch
// CHECK:         llvm.call @spmdLaunch

// A thread moves 16 bytes at once, and a row is summed by a block.
// CHECK:       constant @spmd.ptx
// CHECK-SAME:    .entry spmd_kernel_0
// CHECK-SAME:    ld.global{{(.nc)?}}.v4
// CHECK-SAME:    st.global.v4
// CHECK-SAME:    .entry spmd_kernel_1
// CHECK-SAME:    bar.sync
func.func @main(%a: !t, %b: !t) -> (!t, tensor<1024xf32>) {
  %zeros = arith.constant dense<0.0> : tensor<1024xf32>
  %0 = arith.negf %a : !t
  %1 = linalg.reduce { arith.addf } ins(%b : !t) outs(%zeros : tensor<1024xf32>) dimensions = [1]
  return %0, %1 : !t, tensor<1024xf32>
}
