// RUN: shard-opt %s --spmd-pipeline=plan=propagate | FileCheck %s --check-prefix=UNIQUE
// RUN: sed 's/y = 1/y = 2/' %s | shard-opt --spmd-pipeline=plan=propagate | FileCheck %s --check-prefix=REPEATED
// RUN: %if cuda %{ %fake-gpu shard-run %s --check --backend=cuda %}

// Only a gradient that no other device repeats may add in any order.
// UNIQUE:       spmd.attention
// UNIQUE-NOT:   unique
// UNIQUE:       spmd.attention {{.*}} backward{{.*}}unique
// REPEATED:     spmd.attention {{.*}} backward
// REPEATED-NOT: unique
#query = affine_map<(h, q, k, d, e) -> (h, q, d)>
#key = affine_map<(h, q, k, d, e) -> (h, k, d)>
#value = affine_map<(h, q, k, d, e) -> (h, k, e)>
#output = affine_map<(h, q, k, d, e) -> (h, q, e)>
#row = affine_map<(h, q, k, d, e) -> (h, q)>
!heads = tensor<4x16x8xbf16>
!rows = tensor<4x16xf32>
spmd.mesh @m = <x = 2, y = 1>
func.func @main(%q: !heads {spmd.sharding = #spmd.row<@m, x>}, %k: !heads, %v: !heads, %g: !heads)
    -> (!heads, !heads, !heads) {
  %output, %maximum, %sum = spmd.attention %q, %k, %v maps [#query, #key, #value, #output, #row, #row]
      : (!heads, !heads, !heads) -> (!heads, !rows, !rows)
  %0:3 = spmd.attention %q, %k, %v backward(%output, %maximum, %sum, %g)
      maps [#query, #key, #value, #output, #row, #row, #output, #query, #key, #value]
      : (!heads, !heads, !heads, !heads, !rows, !rows, !heads) -> (!heads, !heads, !heads)
  return %0#0, %0#1, %0#2 : !heads, !heads, !heads
}
