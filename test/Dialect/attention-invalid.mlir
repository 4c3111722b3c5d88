// RUN: shard-opt %s --split-input-file --verify-diagnostics

#query = affine_map<(q, k, d, e) -> (q, d)>
#key = affine_map<(q, k, d, e) -> (k, d)>
#value = affine_map<(q, k, d, e) -> (k, e)>
#output = affine_map<(q, k, d, e) -> (q, e)>
#row = affine_map<(q, k, d, e) -> (q)>
!t = tensor<8x4xf32>
!r = tensor<8xf32>

func.func @key_is_indexed_by_queries(%x: !t) {
  // expected-error @below {{cannot index the key by}}
  %0:3 = spmd.attention %x, %x, %x maps [#query, #query, #value, #output, #row, #row] : (!t, !t, !t) -> (!t, !r, !r)
  return
}

func.func @narrow_sum(%x: !t) {
  // expected-error @below {{expected the sum to be 'tensor<8xf32>', not 'tensor<8xbf16>'}}
  %0:3 = spmd.attention %x, %x, %x maps [#query, #key, #value, #output, #row, #row] : (!t, !t, !t) -> (!t, !r, tensor<8xbf16>)
  return
}

func.func @missing_map(%x: !t) {
  // expected-error @below {{expected a map for each operand and each result}}
  %0:3 = spmd.attention %x, %x, %x maps [#query, #key, #value, #output, #row] : (!t, !t, !t) -> (!t, !r, !r)
  return
}

func.func @weak_fill(%x: !t) {
  // expected-error @below {{a 'fill' of at most -10000}}
  %0:3 = spmd.attention %x, %x, %x maps [#query, #key, #value, #output, #row, #row] {fill = -1.0} : (!t, !t, !t) -> (!t, !r, !r)
  return
}

func.func @short_backward(%x: !t) {
  // expected-error @below {{expected 'backward' to have the output, the maximum}}
  %0:3 = spmd.attention %x, %x, %x backward(%x) maps [#query] : (!t, !t, !t, !t) -> (!t, !t, !t)
  return
}
