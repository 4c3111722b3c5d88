// RUN: shard-opt %s --allow-unregistered-dialect --spmd-pipeline=plan=propagate -o %t 2>&1 \
// RUN:   | FileCheck %s --check-prefix=REMARK
// RUN: FileCheck %s --input-file=%t

// An op with no rule runs whole on every device.

spmd.mesh @m = <x = 4>

// CHECK:      %[[WHOLE:.*]] = spmd.all_gather %arg0
// CHECK-NEXT: %[[MADE:.*]] = "other.op"(%[[WHOLE]]) {{.*}}: (tensor<8x8xf32>) -> tensor<8x8xf32>
// CHECK-NEXT: spmd.slice %[[MADE]] {{.*}} -> tensor<2x8xf32>
func.func @main(%a: tensor<8x8xf32> {spmd.sharding = #spmd.row<@m, x>})
    -> (tensor<8x8xf32> {spmd.sharding = #spmd.row<@m, x>}) {
  // REMARK: no-rule.mlir:[[@LINE+2]]:8: remark: 'other.op' has no sharding rule, so it runs whole on every device
  // REMARK: no-rule.mlir:[[@LINE+1]]:8: remark: gathering 'tensor<8x8xf32>' from [{x}, {}] to [{}, {}] puts 256 bytes
  %0 = "other.op"(%a) : (tensor<8x8xf32>) -> tensor<8x8xf32>
  return %0 : tensor<8x8xf32>
}
