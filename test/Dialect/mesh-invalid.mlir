// RUN: shard-opt %s -split-input-file -verify-diagnostics

// expected-error @below {{the mesh has two axes named "x"}}
spmd.mesh @repeated = <x = 2, x = 2>

// -----

// expected-error @below {{axis "y" has size 0; expected at least 1}}
spmd.mesh @empty = <x = 2, y = 0>

// -----

// expected-error @below {{axis "x" has size -2; expected at least 1}}
spmd.mesh @negative = <x = -2>

// -----

// expected-error @below {{axis "y" takes the mesh past the limit of 65536 devices}}
spmd.mesh @large = <x = 256, y = 257>

// -----

// expected-error @below {{axis "y" takes the mesh past the limit of 65536 devices}}
spmd.mesh @overflowing = <x = 4, y = 4611686018427387904>

// -----

// expected-error @below {{the mesh has 17 axes; the limit is 16}}
spmd.mesh @many = <a = 1, b = 1, c = 1, d = 1, e = 1, f = 1, g = 1, h = 1, i = 1,
                   j = 1, k = 1, l = 1, m = 1, n = 1, o = 1, p = 1, q = 1>

// -----

// expected-error @below {{expected '='}}
spmd.mesh @no_size = <x, y>

// -----

func.func @nested() {
  // expected-error @below {{expects parent op 'builtin.module'}}
  spmd.mesh @m = <x = 2>
  return
}

// -----

func.func private @user_comes_first(tensor<8xf32> {spmd.sharding = #spmd.row<@m, x>})
// expected-error @below {{requires attribute 'axes'}}
"spmd.mesh"() <{sym_name = "m"}> : () -> ()
