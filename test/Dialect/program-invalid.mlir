// RUN: shard-opt %s -split-input-file -verify-diagnostics --spmd-report

// expected-error @below {{has a dynamic shape, which is not supported; export the program for fixed sizes}}
func.func @dynamic(%a: tensor<?xf32>) {
  return
}

// -----

// expected-error @below {{a tensor has rank 17; the limit is 16}}
func.func @high_rank(%a: tensor<1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1xf32>) {
  return
}

// -----

// expected-error @below {{the tensors of @many pass the limit of 2^62 bytes in all}}
func.func @many(%a: tensor<536870912x536870912xf64>, %b: tensor<536870912x536870912xf64>,
                %c: tensor<536870912x536870912xf64>) {
  return
}

// -----

// expected-error @below {{passes the limit of 2^58 elements}}
func.func @huge(%a: tensor<536870912x536870913xf32>) {
  return
}

// -----

// expected-error @below {{has an encoding, which is not supported; use a dense tensor}}
func.func @encoded(%a: tensor<8xf32, "sparse">) {
  return
}

// -----

// expected-error @below {{complex numbers are not supported; compute the real and imaginary parts as two tensors}}
func.func @complex(%a: tensor<8xcomplex<f32>>) {
  return
}

// -----

// expected-error @below {{type 'i2' is not supported; use tensors of f8E4M3FN, f8E5M2, f16, bf16, f32, f64, or integers of 1, 4, 8, 16, 32 or 64 bits}}
func.func @narrow(%a: tensor<8xi2>) {
  return
}

// -----

// expected-error @below {{@recursive is recursive, which is not supported; use a loop}}
func.func @recursive() {
  call @recursive() : () -> ()
  return
}

// -----

// expected-error @below {{@branching needs a body of one block that ends in 'return'; use 'scf' for loops and branches}}
func.func @branching() {
  cf.br ^next
^next:
  return
}

// -----

// expected-error @below {{there is no function @main; name one of these as the entry: first, second}}
module {
  func.func @first() {
    return
  }
  func.func @second() {
    return
  }
}

// -----

// expected-error @below {{the module has no public function}}
module {
}
