// RUN: %python %S/Inputs/traffic.py %s %t | FileCheck %s --match-full-lines

// An axis of 6 is 2 * 3 and also 3 * 2, and the parts of one cut are no parts of
// the other, even where they have the same size.

#major = #sdy.sharding<@mesh, [{}], unreduced={"x":(1)2}>
#minor = #sdy.sharding<@mesh, [{}], unreduced={"x":(3)2}>
sdy.mesh @mesh = <["x"=6]>

// CHECK: @finished_before_it_is_partial_again: all_reduce/2 28 x1
func.func @finished_before_it_is_partial_again(%a: tensor<7xf32> {sdy.sharding = #major})
    -> (tensor<7xf32> {sdy.sharding = #minor}) {
  return %a : tensor<7xf32>
}
