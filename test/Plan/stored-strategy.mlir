// RUN: shard-opt %s --spmd-minimize-reshards -o %t && FileCheck %s --check-prefix=PLAN < %t
// RUN: shard-opt %t --spmd-insert-collectives | FileCheck %s --implicit-check-not=spmd.strategy

// Without the attribute, or with one that does not fit the op, the shardings decide.
// RUN: sed -E 's/, spmd.strategy = [^>]*>>//' %t | shard-opt --spmd-insert-collectives \
// RUN:   | FileCheck %s --check-prefix=INFERRED
// RUN: sed 's/{}, {}, {x}/{x}/' %t | shard-opt --spmd-insert-collectives \
// RUN:   | FileCheck %s --check-prefix=INFERRED
// INFERRED: ins({{.*}} : tensor<3x400000000xf32>

// RUN: sed 's/{}, {}, {x}/{}, {x}, {x}/' %t | not shard-opt 2>&1 | FileCheck %s --check-prefix=TWICE
// TWICE: error: 'linalg.generic' op strategy: {{.*}}x

// The cost is a result: without it, the same program comes out.
// RUN: sed -E 's/spmd.cost = [^>]*>, //' %t | shard-opt --spmd-insert-collectives > %t.bare
// RUN: shard-opt %t --spmd-insert-collectives | sed -E 's/spmd.cost = [^>]*>, //' | diff - %t.bare

// The planner and the schedule price that plan alike.
// RUN: shard-opt %t --spmd-report=format=json -o /dev/null | %python -c "import json, sys; \
// RUN:   report = json.load(sys.stdin); assert 0.9 < report['plan_seconds'] / report['step_seconds'] < 1.1"

// The split loop shows in the sharding of no operand, since both are generated.
// PLAN: spmd.strategy = #spmd.strategy<#spmd.sharding<@m, [{}, {}, {x}]>>
// CHECK: tensor<3x50000000xf32>
// CHECK: spmd.all_reduce sum {{.*}} tensor<3x3xf32>
spmd.mesh @m = <x = 8>
!t = tensor<3x400000000xf32>
func.func @main() -> (tensor<3x3xf32> {spmd.sharding = #spmd.sharding<@m, [{}, {}]>}) {
  %a = stablehlo.iota dim = 1 : !t
  %0 = stablehlo.dot_general %a, %a, contracting_dims = [1] x [1] : (!t, !t) -> tensor<3x3xf32>
  return %0 : tensor<3x3xf32>
}
