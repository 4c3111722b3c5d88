// DEFINE: %{opt} = shard-opt %s --allow-unregistered-dialect
// RUN: %{opt} --spmd-pipeline 2>/dev/null | FileCheck %s
// RUN: %{opt} --spmd-prepare --spmd-propagate --spmd-minimize-reshards --spmd-insert-collectives \
// RUN:   --spmd-overlap 2>/dev/null | FileCheck %s
// RUN: %{opt} --spmd-report='format=json compare why=all' -o /dev/null 2>/dev/null \
// RUN:   | FileCheck %s --check-prefix=REPORT
// RUN: %{opt} --spmd-report='format=html file=%t' -o /dev/null 2>/dev/null
// RUN: sed '/^llvm/d; /^module/d' %s | not shard-opt --allow-unregistered-dialect --spmd-lower 2>&1 \
// RUN:   | FileCheck %s --check-prefix=LOWER

// What a host has in the module comes through every pass, with no rule.

// REPORT: "kind":"all_gather"
// LOWER: error: 'host.open' cannot be lowered here

spmd.mesh @m = <x = 4>

// CHECK: "host.table"() {entries = [@callback]
"host.table"() {sym_name = "table", entries = [@callback]} : () -> ()
llvm.func @puts(!llvm.ptr) -> i32
module @library { func.func private @inner(memref<?xf32>) }

func.func private @callback(%buffer: memref<?xf32>) {
  call @external(%buffer) : (memref<?xf32>) -> ()
  return
}
func.func private @external(memref<?xf32>)
func.func private @unused() { return }
func.func private @shared(%a: tensor<4096x4096xf32>) -> tensor<4096x4096xf32> {
  %0 = math.exp %a : tensor<4096x4096xf32>
  return %0 : tensor<4096x4096xf32>
}

// The effects keep their order, though the second could run during the gather
// and would free memory by going first.
// CHECK-LABEL: func.func @main(
// CHECK-SAME:    host.flag
// CHECK:       %[[FILE:.*]] = "host.open"() {on_error = @shared} : () -> !host.file
// CHECK:       "host.log"(%[[FILE]], %{{.*}}) {{.*}}tensor<4096x4096xf32>) -> ()
// CHECK:       "host.sample"({{.*}} : (tensor<2048x2048xf32>) -> tensor<8xf32>
// CHECK:       scf.for
// CHECK:         "host.step"(%[[FILE]],
// CHECK:         "host.round"
// CHECK:       "host.close"(%[[FILE]])
// CHECK:       return
func.func @main(%a: tensor<4096x4096xf32> {spmd.sharding = #spmd.row<@m, x>},
                %b: tensor<2048x2048xf32> {spmd.sharding = #spmd.sharding<@m, [{}, {}]>})
    -> (tensor<8xf32>, tensor<2048x2048xf32> {spmd.sharding = #spmd.sharding<@m, [{}, {}]>})
    attributes {host.flag} {
  %file = "host.open"() {on_error = @shared} : () -> !host.file
  %zeros = arith.constant dense<0.0> : tensor<2048x2048xf32>
  %made = "host.make"() : () -> tensor<2048x2048xf32>
  %e = call @shared(%a) : (tensor<4096x4096xf32>) -> tensor<4096x4096xf32>
  "host.log"(%file, %e) : (!host.file, tensor<4096x4096xf32>) -> ()
  %sample = "host.sample"(%made) : (tensor<2048x2048xf32>) -> tensor<8xf32>
  %square = linalg.matmul ins(%b, %b : tensor<2048x2048xf32>, tensor<2048x2048xf32>)
                          outs(%zeros : tensor<2048x2048xf32>) -> tensor<2048x2048xf32>
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %last = scf.for %i = %c0 to %c3 step %c1 iter_args(%x = %sample) -> tensor<8xf32> {
    %ok, %y = "host.step"(%file, %x) ({
      %limit = "host.limit"() : () -> f32
      "host.yield"(%limit) : (f32) -> ()
    }) : (!host.file, tensor<8xf32>) -> (i1, tensor<8xf32>)
    %z = linalg.map ins(%y : tensor<8xf32>) outs(%y : tensor<8xf32>) (%in: f32, %out: f32) {
      %r = "host.round"(%in) : (f32) -> f32
      linalg.yield %r : f32
    }
    scf.yield %z : tensor<8xf32>
  }
  "host.close"(%file) : (!host.file) -> ()
  return %last, %square : tensor<8xf32>, tensor<2048x2048xf32>
}

// CHECK-NEXT: }
// CHECK-NEXT: llvm.func @puts
// CHECK-NEXT: module @library
// CHECK-NEXT:   func.func private @inner
// CHECK:      func.func private @callback(%{{.*}}: memref<?xf32>)
// CHECK:      func.func private @external
// CHECK-NEXT: func.func private @shared
// CHECK-NEXT:   math.exp %{{.*}} : tensor<4096x4096xf32>
// CHECK-NOT:  @unused
