// RUN: shard-run %s --outputs=%t
// RUN: shard-run %s --expect=%t 2>&1 | FileCheck %s --implicit-check-not=warning

// CHECK: warning: {{.*}}result 1{{.*}}NaN
func.func @main() -> (tensor<2xf32>, tensor<2xf32>) {
  %0 = arith.constant dense<[0x7FC00000, 1.0]> : tensor<2xf32>
  %1 = arith.constant dense<0x7FC00000> : tensor<2xf32>
  return %0, %1 : tensor<2xf32>, tensor<2xf32>
}
