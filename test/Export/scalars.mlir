// RUN: shard-opt %s --spmd-pipeline --spmd-to-stablehlo -o %t
// RUN: shard-run %t --check --reference=%s | FileCheck %s

// The ops that StableHLO has no one op for, and a reduction whose order matters.

// CHECK: check passed
!floats = tensor<6xf32>
!ints = tensor<6xi32>
!bools = tensor<6xi1>
func.func @main(%long: tensor<3x100xf32>) -> (tensor<54xf32>, tensor<48xi32>, tensor<54xi1>, tensor<3xf32>) {
  %x = arith.constant dense<[2.5, -1.5, 0x7FC00000, 0x7F800000, -0.0, 8.0]> : !floats
  %y = arith.constant dense<[2.5, 0x7FC00000, 3.0, -2.0, 0.5, -4.0]> : !floats
  %i = arith.constant dense<[7, -7, 8, -8, 0, -2147483647]> : !ints
  %j = arith.constant dense<[2, 2, -3, -4, 5, 3]> : !ints
  %p = arith.constant dense<[true, true, false, false, true, false]> : !bools
  %q = arith.constant dense<[true, false, true, false, false, true]> : !bools
  %f0 = arith.maxnumf %x, %y : !floats
  %f1 = arith.minnumf %x, %y : !floats
  %f2 = math.copysign %y, %x : !floats
  %f3 = math.trunc %x : !floats
  %f4 = math.exp2 %y : !floats
  %f5 = math.log10 %y : !floats
  %f6 = math.fma %y, %y, %y : !floats
  %f7 = arith.sitofp %p : !bools to !floats
  %f8 = arith.uitofp %i : !ints to !floats
  %i0 = arith.floordivsi %i, %j : !ints
  %i1 = arith.ceildivsi %i, %j : !ints
  %i2 = arith.ceildivui %i, %j : !ints
  %i3 = arith.remui %i, %j : !ints
  %i4 = arith.maxui %i, %j : !ints
  %i5 = math.cttz %i : !ints
  %i6 = arith.extsi %p : !bools to !ints
  %i7 = arith.extui %p : !bools to !ints
  %b0 = arith.cmpf ueq, %x, %y : !floats
  %b1 = arith.cmpf ult, %x, %y : !floats
  %b2 = arith.cmpf ord, %x, %y : !floats
  %b3 = math.isinf %x : !floats
  %b4 = arith.trunci %i : !ints to !bools
  %b5 = arith.addi %p, %q : !bools
  %b6 = arith.cmpi slt, %p, %q : !bools
  %b7 = arith.cmpi ult, %p, %q : !bools
  %b8 = arith.cmpi ugt, %i, %j : !ints
  %floats = tensor.concat dim(0) %f0, %f1, %f2, %f3, %f4, %f5, %f6, %f7, %f8
      : (!floats, !floats, !floats, !floats, !floats, !floats, !floats, !floats, !floats) -> tensor<54xf32>
  %ints = tensor.concat dim(0) %i0, %i1, %i2, %i3, %i4, %i5, %i6, %i7
      : (!ints, !ints, !ints, !ints, !ints, !ints, !ints, !ints) -> tensor<48xi32>
  %bools = tensor.concat dim(0) %b0, %b1, %b2, %b3, %b4, %b5, %b6, %b7, %b8
      : (!bools, !bools, !bools, !bools, !bools, !bools, !bools, !bools, !bools) -> tensor<54xi1>

  %ones = arith.constant dense<1.0> : tensor<3xf32>
  %alternating = linalg.reduce ins(%long : tensor<3x100xf32>) outs(%ones : tensor<3xf32>) dimensions = [1]
      (%element: f32, %running: f32) {
        %next = arith.subf %element, %running : f32
        linalg.yield %next : f32
      }
  return %floats, %ints, %bools, %alternating : tensor<54xf32>, tensor<48xi32>, tensor<54xi1>, tensor<3xf32>
}
