// RUN: shard-opt %s --spmd-print-schedule -o /dev/null 2>&1 | grep -v 'count row\|scalar' | FileCheck %s
// RUN: for entry in layers some_rows reads_own_row delay_line; do \
// RUN:   shard-run %s --check --entry=$entry || exit 1; \
// RUN:   %if cuda %{ %fake-gpu FAKE_GPU_ASSEMBLE=1 shard-run %s --check --entry=$entry --backend=cuda || exit 1; %} done
// RUN: shard-run %s --entry=layers --stats=- | FileCheck %s --check-prefix=COUNTED

// A row of 132 bytes is less aligned than a buffer.
!stack = tensor<4x3x11xf32>
!row = tensor<1x3x11xf32>
!matrix = tensor<3x11xf32>
!index = tensor<i32>

// The product reads and writes rows in place, and the zeros are never stored.
// CHECK-LABEL: @layers
// CHECK-NEXT:    evaluate scf.for, writes [[COUNTER:arena\+[0-9]+]]
// CHECK-NEXT:    enter
// CHECK-NEXT:    gemm {{.*}}, reads arg0[row] arg1, writes arena+{{[0-9]+}}[row]
// CHECK-NEXT:    evaluate {{.*}}, writes [[COUNTER]]
// CHECK-NEXT:    leave
// COUNTED: "lookups":[8]
func.func @layers(%xs: !stack, %w: tensor<11x11xf32>) -> !stack {
  %zero = stablehlo.constant dense<0> : !index
  %one = stablehlo.constant dense<1> : !index
  %end = stablehlo.constant dense<4> : !index
  %zeros = stablehlo.constant dense<0.0> : !stack
  %loop:2 = stablehlo.while(%i = %zero, %ys = %zeros) : !index, !stack
  cond {
    %more = stablehlo.compare LT, %i, %end : (!index, !index) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %0 = stablehlo.dynamic_slice %xs, %i, %zero, %zero, sizes = [1, 3, 11] : (!stack, !index, !index, !index) -> !row
    %1 = stablehlo.reshape %0 : (!row) -> !matrix
    %2 = stablehlo.dot %1, %w : (!matrix, tensor<11x11xf32>) -> !matrix
    %3 = stablehlo.broadcast_in_dim %2, dims = [1, 2] : (!matrix) -> !row
    %4 = stablehlo.dynamic_update_slice %ys, %3, %i, %zero, %zero : (!stack, !row, !index, !index, !index) -> !stack
    %next = stablehlo.add %i, %one : !index
    stablehlo.return %next, %4 : !index, !stack
  }
  return %loop#1 : !stack
}

// The last row keeps its first value.
// CHECK-LABEL: @some_rows
// CHECK:         evaluate scf.for, reads arg0
// CHECK:         evaluate spmd.scatter, {{.*}}reads arg0[row], writes arena+{{[0-9]+}}[row]
func.func @some_rows(%xs: !stack) -> !stack {
  %zero = stablehlo.constant dense<0> : !index
  %one = stablehlo.constant dense<1> : !index
  %end = stablehlo.constant dense<3> : !index
  %loop:2 = stablehlo.while(%i = %zero, %ys = %xs) : !index, !stack
  cond {
    %more = stablehlo.compare LT, %i, %end : (!index, !index) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %next = stablehlo.add %i, %one : !index
    %0 = stablehlo.dynamic_slice %xs, %next, %zero, %zero, sizes = [1, 3, 11] : (!stack, !index, !index, !index) -> !row
    %1 = stablehlo.negate %0 : !row
    %2 = stablehlo.dynamic_update_slice %ys, %1, %i, %zero, %zero : (!stack, !row, !index, !index, !index) -> !stack
    stablehlo.return %next, %2 : !index, !stack
  }
  return %loop#1 : !stack
}

// Updating the stack in place would change the row while it is still read.
func.func @reads_own_row(%xs: !stack) -> !stack {
  %zero = stablehlo.constant dense<0> : !index
  %one = stablehlo.constant dense<1> : !index
  %end = stablehlo.constant dense<4> : !index
  %loop:2 = stablehlo.while(%i = %zero, %ys = %xs) : !index, !stack
  cond {
    %more = stablehlo.compare LT, %i, %end : (!index, !index) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %0 = stablehlo.dynamic_slice %ys, %i, %zero, %zero, sizes = [1, 3, 11] : (!stack, !index, !index, !index) -> !row
    %1 = stablehlo.broadcast_in_dim %0, dims = [0, 1, 2] : (!row) -> !stack
    %2 = stablehlo.add %ys, %1 : !stack
    %next = stablehlo.add %i, %one : !index
    stablehlo.return %next, %2 : !index, !stack
  }
  return %loop#1 : !stack
}

// The old row is copied, so that the stack need not be.
// CHECK-LABEL: @delay_line
// CHECK:         enter
// CHECK-NEXT:    evaluate {{.*}}reads [[STACK:arena\+[0-9]+]][row], writes
// CHECK-NEXT:    evaluate spmd.scatter, {{.*}}writes [[STACK]][row]
// CHECK-NOT:     reads [[STACK]],
// CHECK:         leave
func.func @delay_line(%xs: !stack, %h0: !matrix) -> (!stack, !matrix) {
  %zero = stablehlo.constant dense<0> : !index
  %one = stablehlo.constant dense<1> : !index
  %end = stablehlo.constant dense<4> : !index
  %loop:3 = stablehlo.while(%i = %zero, %ys = %xs, %h = %h0) : !index, !stack, !matrix
  cond {
    %more = stablehlo.compare LT, %i, %end : (!index, !index) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %0 = stablehlo.dynamic_slice %ys, %i, %zero, %zero, sizes = [1, 3, 11] : (!stack, !index, !index, !index) -> !row
    %old = stablehlo.reshape %0 : (!row) -> !matrix
    %1 = stablehlo.broadcast_in_dim %h, dims = [1, 2] : (!matrix) -> !row
    %2 = stablehlo.dynamic_update_slice %ys, %1, %i, %zero, %zero : (!stack, !row, !index, !index, !index) -> !stack
    %next = stablehlo.add %i, %one : !index
    stablehlo.return %next, %2, %old : !index, !stack, !matrix
  }
  return %loop#1, %loop#2 : !stack, !matrix
}
