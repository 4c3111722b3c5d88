// RUN: shard-opt %s --split-input-file --verify-diagnostics --spmd-to-mpi

// expected-error @below {{@main is not a per-device program; run --spmd-pipeline first}}
func.func @main() { return }

// -----

// expected-error @below {{expected a per-device program on one mesh}}
module {
  func.func @main() attributes {spmd.per_device = 1} { return }
}

// -----

spmd.mesh @m = <x = 2>
func.func @main() attributes {spmd.per_device = 1} {
  %a = tensor.empty() : tensor<4xf32>
  // expected-error @below {{'spmd.barrier' has no place in a per-device program}}
  %0 = spmd.barrier %a : tensor<4xf32>
  return
}

// -----

spmd.mesh @m = <x = 2>
func.func @main() attributes {spmd.per_device = 1} {
  %a = tensor.empty() : tensor<536870912xf32>
  // expected-error @below {{sends 2147483648 bytes in one message; MPI takes at most 2147483647}}
  %0 = spmd.all_gather %a @m [{x}] : tensor<536870912xf32> -> tensor<1073741824xf32>
  return
}

// -----

spmd.mesh @m = <x = 1024>
func.func @main() attributes {spmd.per_device = 1} {
  %a = tensor.empty() : tensor<1xf32>
  // expected-error @below {{joins up to 1048576 pairs of devices; the conversion to MPI takes at most 262144}}
  %0 = spmd.all_gather %a @m [{x}] : tensor<1xf32> -> tensor<1024xf32>
  return
}
