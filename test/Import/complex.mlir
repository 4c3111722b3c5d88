// RUN: %python %S/Inputs/show.py %s | FileCheck %s --match-full-lines

// Sums, products and movements of complex numbers need no XLA.

sdy.mesh @mesh = <["x"=2]>

// CHECK-LABEL: @main
// CHECK-NEXT: [-5, -9]
// CHECK-NEXT: [10, 8]
// CHECK-NEXT: 18
func.func @main() -> (tensor<2xf32>, tensor<2xf32>, tensor<f32>) {
  %whole = stablehlo.constant dense<[(1.0, 2.0), (3.0, 4.0)]> : tensor<2xcomplex<f32>>
  %z = sdy.sharding_constraint %whole <@mesh, [{"x"}]> : tensor<2xcomplex<f32>>
  %re = stablehlo.constant dense<[3.0, 0.2]> : tensor<2xf32>
  %im = stablehlo.constant dense<[4.0, 2.4]> : tensor<2xf32>
  %w = stablehlo.complex %re, %im : tensor<2xcomplex<f32>>
  %product = stablehlo.multiply %z, %w : tensor<2xcomplex<f32>>
  %0 = stablehlo.real %product : (tensor<2xcomplex<f32>>) -> tensor<2xf32>
  %1 = stablehlo.imag %product : (tensor<2xcomplex<f32>>) -> tensor<2xf32>
  %zero = stablehlo.constant dense<(0.0, 0.0)> : tensor<complex<f32>>
  %sum = stablehlo.reduce(%product init: %zero) applies stablehlo.add across dimensions = [0]
      : (tensor<2xcomplex<f32>>, tensor<complex<f32>>) -> tensor<complex<f32>>
  %2 = stablehlo.imag %sum : (tensor<complex<f32>>) -> tensor<f32>
  return %0, %1, %2 : tensor<2xf32>, tensor<2xf32>, tensor<f32>
}
