module {
  llvm.func @spmdStart(!llvm.ptr, i64, !llvm.ptr)
  llvm.func @spmdWait(!llvm.ptr, i64)
  llvm.func @spmdMultiply(!llvm.ptr, i64, !llvm.ptr, !llvm.ptr, !llvm.ptr)
  llvm.func internal @spmd.step.main(%arg0: !llvm.ptr, %arg1: i64, %arg2: !llvm.ptr, %arg3: !llvm.ptr) attributes {no_inline, optimize_none} {
    %0 = llvm.mlir.constant(3 : i64) : i64
    %1 = llvm.mlir.constant(4 : i64) : i64
    %2 = llvm.mlir.constant(0 : i64) : i64
    %3 = llvm.mlir.constant(1 : i64) : i64
    %4 = llvm.mlir.constant(2 : i64) : i64
    %5 = llvm.alloca %4 x !llvm.ptr {alignment = 8 : i64} : (i64) -> !llvm.ptr
    %6 = llvm.getelementptr inbounds %arg2[1] : (!llvm.ptr) -> !llvm.ptr, !llvm.ptr
    %7 = llvm.load %6 : !llvm.ptr -> !llvm.ptr
    llvm.call @spmd_kernel_0(%arg1, %7, %arg3) : (i64, !llvm.ptr, !llvm.ptr) -> ()
    %8 = llvm.getelementptr inbounds %arg2[4] : (!llvm.ptr) -> !llvm.ptr, !llvm.ptr
    %9 = llvm.load %8 : !llvm.ptr -> !llvm.ptr
    llvm.call @spmd_kernel_1(%arg1, %9, %arg3) : (i64, !llvm.ptr, !llvm.ptr) -> ()
    %10 = llvm.load %arg2 : !llvm.ptr -> !llvm.ptr
    %11 = llvm.getelementptr inbounds %arg3[1088] : (!llvm.ptr) -> !llvm.ptr, i8
    llvm.call @spmd_kernel_2(%arg1, %arg3, %10, %11) : (i64, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
    %12 = llvm.getelementptr inbounds %arg3[1088] : (!llvm.ptr) -> !llvm.ptr, i8
    %13 = llvm.getelementptr inbounds %arg3[1088] : (!llvm.ptr) -> !llvm.ptr, i8
    llvm.store %12, %5 : !llvm.ptr, !llvm.ptr
    %14 = llvm.getelementptr inbounds %5[1] : (!llvm.ptr) -> !llvm.ptr, !llvm.ptr
    llvm.store %13, %14 : !llvm.ptr, !llvm.ptr
    llvm.call @spmdStart(%arg0, %2, %5) : (!llvm.ptr, i64, !llvm.ptr) -> ()
    %15 = llvm.getelementptr inbounds %arg2[2] : (!llvm.ptr) -> !llvm.ptr, !llvm.ptr
    %16 = llvm.load %15 : !llvm.ptr -> !llvm.ptr
    %17 = llvm.getelementptr inbounds %arg3[512] : (!llvm.ptr) -> !llvm.ptr, i8
    llvm.store %16, %5 : !llvm.ptr, !llvm.ptr
    %18 = llvm.getelementptr inbounds %5[1] : (!llvm.ptr) -> !llvm.ptr, !llvm.ptr
    llvm.store %17, %18 : !llvm.ptr, !llvm.ptr
    llvm.call @spmdStart(%arg0, %3, %5) : (!llvm.ptr, i64, !llvm.ptr) -> ()
    llvm.call @spmdWait(%arg0, %2) : (!llvm.ptr, i64) -> ()
    %19 = llvm.getelementptr inbounds %arg3[1088] : (!llvm.ptr) -> !llvm.ptr, i8
    %20 = llvm.getelementptr inbounds %arg3[320] : (!llvm.ptr) -> !llvm.ptr, i8
    llvm.store %19, %5 : !llvm.ptr, !llvm.ptr
    %21 = llvm.getelementptr inbounds %5[1] : (!llvm.ptr) -> !llvm.ptr, !llvm.ptr
    llvm.store %20, %21 : !llvm.ptr, !llvm.ptr
    llvm.call @spmdStart(%arg0, %4, %5) : (!llvm.ptr, i64, !llvm.ptr) -> ()
    %22 = llvm.getelementptr inbounds %arg2[2] : (!llvm.ptr) -> !llvm.ptr, !llvm.ptr
    %23 = llvm.load %22 : !llvm.ptr -> !llvm.ptr
    %24 = llvm.getelementptr inbounds %arg3[896] : (!llvm.ptr) -> !llvm.ptr, i8
    llvm.call @spmd_kernel_3(%arg1, %arg3, %23, %24) : (i64, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
    %25 = llvm.getelementptr inbounds %arg3[896] : (!llvm.ptr) -> !llvm.ptr, i8
    llvm.store %25, %5 : !llvm.ptr, !llvm.ptr
    %26 = llvm.getelementptr inbounds %5[1] : (!llvm.ptr) -> !llvm.ptr, !llvm.ptr
    llvm.store %arg3, %26 : !llvm.ptr, !llvm.ptr
    llvm.call @spmdStart(%arg0, %0, %5) : (!llvm.ptr, i64, !llvm.ptr) -> ()
    %27 = llvm.getelementptr inbounds %arg2[2] : (!llvm.ptr) -> !llvm.ptr, !llvm.ptr
    %28 = llvm.load %27 : !llvm.ptr -> !llvm.ptr
    %29 = llvm.getelementptr inbounds %arg3[704] : (!llvm.ptr) -> !llvm.ptr, i8
    llvm.store %28, %5 : !llvm.ptr, !llvm.ptr
    %30 = llvm.getelementptr inbounds %5[1] : (!llvm.ptr) -> !llvm.ptr, !llvm.ptr
    llvm.store %29, %30 : !llvm.ptr, !llvm.ptr
    llvm.call @spmdStart(%arg0, %1, %5) : (!llvm.ptr, i64, !llvm.ptr) -> ()
    llvm.call @spmdWait(%arg0, %3) : (!llvm.ptr, i64) -> ()
    llvm.call @spmdWait(%arg0, %4) : (!llvm.ptr, i64) -> ()
    %31 = llvm.getelementptr inbounds %arg3[320] : (!llvm.ptr) -> !llvm.ptr, i8
    llvm.call @spmd_kernel_4(%arg1, %31) : (i64, !llvm.ptr) -> ()
    %32 = llvm.getelementptr inbounds %arg3[320] : (!llvm.ptr) -> !llvm.ptr, i8
    %33 = llvm.getelementptr inbounds %arg3[512] : (!llvm.ptr) -> !llvm.ptr, i8
    %34 = llvm.getelementptr inbounds %arg3[1088] : (!llvm.ptr) -> !llvm.ptr, i8
    llvm.call @spmdMultiply(%arg0, %2, %32, %33, %34) : (!llvm.ptr, i64, !llvm.ptr, !llvm.ptr, !llvm.ptr) -> ()
    llvm.call @spmdWait(%arg0, %0) : (!llvm.ptr, i64) -> ()
    llvm.call @spmdWait(%arg0, %1) : (!llvm.ptr, i64) -> ()
    llvm.return
  }
  llvm.mlir.global internal constant @spmd.manifest.main(dense<"0x0100000000000000B6010000000000000400000000000000C00400000000000003000000000000000700000000000000000000000000000002000000000000000C0000000000000008000000000000000200000000000000010000000000000002000000000000000100000000000000020000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000FFFFFFFFFFFFFFFF0000000000000000FFFFFFFFFFFFFFFF0100000000000000000000000000000000000000000000000300000000000000000000000000000002000000000000000600000000000000010000000000000002000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000FFFFFFFFFFFFFFFF0000000000000000FFFFFFFFFFFFFFFF01000000000000000000000000000000000000000000000007000000000000000000000000000000020000000000000008000000000000000A000000000000000200000000000000010000000000000001000000000000000100000000000000020000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000FFFFFFFFFFFFFFFF0000000000000000FFFFFFFFFFFFFFFF010000000000000000000000000000000000000000000000040000000000000007000000000000000000000000000000020000000000000006000000000000000A000000000000000200000000000000000000000000000000000000000000000100000000000000010000000000000001000000000000000200000000000000000000000000000000000000000000000000000000000000FFFFFFFFFFFFFFFF4004000000000000FFFFFFFFFFFFFFFF01000000000000000000000000000000000000000000000007000000000000000000000000000000020000000000000008000000000000000A000000000000000200000000000000000000000000000000000000000000000100000000000000010000000000000001000000000000000200000000000000000000000000000000000000000000000000000000000000FFFFFFFFFFFFFFFF0002000000000000FFFFFFFFFFFFFFFF01000000000000000000000000000000000000000000000007000000000000000000000000000000020000000000000007000000000000000A000000000000000200000000000000010000000000000001000000000000000100000000000000020000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000FFFFFFFFFFFFFFFFC002000000000000FFFFFFFFFFFFFFFF01000000000000000000000000000000000000000000000007000000000000000000000000000000020000000000000008000000000000000A0000000000000002000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000FFFFFFFFFFFFFFFF0000000000000000FFFFFFFFFFFFFFFF01000000000000000000000000000000000000000000000005000000000000000000000000000000010000000000000002000000000000000100000000000000020000000000000000000000000000000100000000000000070000000000000002000000000000000300000000000000080000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000010000000000000003000000000000000100000000000000010000000000000001000000000000000200000000000000000000000000000001000000000000000700000000000000000000000000000000000000000000000000000000000000040000000000000002000000000000000000000000000000020000000000000004000000000000000500000000000000000000000000000002000000000000000A00000000000000010000000000000000000000000000000200000000000000050000000000000001000000000000000100000000000000020000000000000004000000000000000500000000000000000000000000000002000000000000000A000000000000000100000000000000140000000000000002000000000000000500000000000000010000000000000002000000000000000000000000000000020000000000000004000000000000000500000000000000050000000000000002000000000000000A00000000000000010000000000000000000000000000000200000000000000050000000000000001000000000000000100000000000000020000000000000004000000000000000500000000000000050000000000000002000000000000000A000000000000000100000000000000140000000000000002000000000000000500000000000000010000000000000002000000000000000200000000000000020000000000000004000000000000000500000000000000000000000000000002000000000000000A00000000000000010000000000000000000000000000000200000000000000050000000000000001000000000000000300000000000000020000000000000004000000000000000500000000000000000000000000000002000000000000000A000000000000000100000000000000140000000000000002000000000000000500000000000000010000000000000002000000000000000200000000000000020000000000000004000000000000000500000000000000050000000000000002000000000000000A00000000000000010000000000000000000000000000000200000000000000050000000000000001000000000000000300000000000000020000000000000004000000000000000500000000000000050000000000000002000000000000000A000000000000000100000000000000140000000000000002000000000000000500000000000000010000000000000000000000000000000000000000000000010000000000000001000000000000000100000000000000010000000000000001000000000000000200000000000000000000000000000001000000000000000700000000000000020000000000000003000000000000000800000000000000020000000000000008000000000000000100000000000000020000000000000000000000000000001800000000000000000000000000000000000000000000000000000000000000010000000000000001000000000000000100000000000000010000000000000001000000000000000200000000000000000000000000000001000000000000000700000000000000020000000000000004000000000000000A0000000000000002000000000000000A000000000000000100000000000000020000000000000000000000000000002800000000000000000000000000000000000000000000000000000000000000010000000000000004000000000000000100000000000000010000000000000001000000000000000200000000000000000000000000000001000000000000000700000000000000000000000000000000000000000000000000000000000000040000000000000002000000000000000000000000000000020000000000000003000000000000000A000000000000000A0000000000000002000000000000000A000000000000000100000000000000000000000000000002000000000000000A0000000000000001000000000000000100000000000000020000000000000001000000000000000A00000000000000000000000000000002000000000000000A0000000000000001000000000000001E0000000000000002000000000000000A00000000000000010000000000000001000000000000000100000000000000020000000000000003000000000000000A000000000000000A0000000000000002000000000000000A000000000000000100000000000000000000000000000002000000000000000A00000000000000010000000000000002000000000000000200000000000000020000000000000003000000000000000A000000000000000A0000000000000002000000000000000A000000000000000100000000000000000000000000000002000000000000000A0000000000000001000000000000000300000000000000020000000000000001000000000000000A00000000000000000000000000000002000000000000000A0000000000000001000000000000001E0000000000000002000000000000000A00000000000000010000000000000001000000000000000300000000000000020000000000000003000000000000000A000000000000000A0000000000000002000000000000000A000000000000000100000000000000000000000000000002000000000000000A00000000000000010000000000000000000000000000000200000000000000010000000000000000000000000000000100000000000000010000000000000007000000000000000700000000000000060000000000000008000000000000000000000000000000050000000000000005000000000000000000000000000000010000000000000001000000000000000800000000000000010000000000000005000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000"> : tensor<438xi64>) {addr_space = 0 : i32} : !llvm.array<438 x i64>
  llvm.mlir.global internal constant @spmd.constants.main("") {addr_space = 0 : i32, alignment = 64 : i64}
  llvm.mlir.global external constant @spmd.program.main() {addr_space = 0 : i32} : !llvm.struct<(ptr, ptr, ptr, ptr)> {
    %0 = llvm.mlir.addressof @spmd.constants.main : !llvm.ptr
    %1 = llvm.mlir.addressof @spmd.step.main : !llvm.ptr
    %2 = llvm.mlir.zero : !llvm.struct<(ptr, ptr, ptr, ptr)>
    %3 = llvm.mlir.addressof @spmd.manifest.main : !llvm.ptr
    %4 = llvm.insertvalue %3, %2[0] : !llvm.struct<(ptr, ptr, ptr, ptr)> 
    %5 = llvm.insertvalue %1, %4[1] : !llvm.struct<(ptr, ptr, ptr, ptr)> 
    %6 = llvm.insertvalue %0, %5[2] : !llvm.struct<(ptr, ptr, ptr, ptr)> 
    llvm.return %6 : !llvm.struct<(ptr, ptr, ptr, ptr)>
  }
  llvm.func internal @spmd_kernel_0(%arg0: i64, %arg1: !llvm.ptr {llvm.align = 64 : i64, llvm.noalias}, %arg2: !llvm.ptr {llvm.align = 64 : i64, llvm.noalias}) attributes {no_inline, no_unwind} {
    %0 = llvm.mlir.constant(-1 : i32) : i32
    %1 = llvm.mlir.constant(12 : i32) : i32
    %2 = llvm.mlir.constant(2 : index) : i64
    %3 = llvm.mlir.constant(11 : i32) : i32
    %4 = llvm.mlir.constant(0 : i32) : i32
    %5 = llvm.mlir.constant(0 : index) : i64
    %6 = llvm.mlir.constant(6 : index) : i64
    %7 = llvm.mlir.constant(1 : index) : i64
    llvm.br ^bb1(%5 : i64)
  ^bb1(%8: i64):  // 2 preds: ^bb0, ^bb2
    %9 = llvm.icmp "slt" %8, %6 : i64
    llvm.cond_br %9, ^bb2, ^bb3
  ^bb2:  // pred: ^bb1
    %10 = llvm.getelementptr inbounds %arg1[%8] : (!llvm.ptr, i64) -> !llvm.ptr, i32
    %11 = llvm.load %10 : !llvm.ptr -> i32
    %12 = llvm.intr.smax(%11, %4) : (i32, i32) -> i32
    %13 = llvm.intr.smin(%12, %3) : (i32, i32) -> i32
    %14 = llvm.udiv %arg0, %2 : i64
    %15 = llvm.urem %14, %2 : i64
    %16 = llvm.mul %15, %6 : i64
    %17 = llvm.trunc %16 : i64 to i32
    %18 = llvm.icmp "ult" %13, %1 : i32
    %19 = llvm.sub %13, %17 : i32
    %20 = llvm.select %18, %19, %0 : i1, i32
    %21 = llvm.getelementptr inbounds %arg2[%8] : (!llvm.ptr, i64) -> !llvm.ptr, i32
    llvm.store %20, %21 : i32, !llvm.ptr
    %22 = llvm.add %8, %7 : i64
    llvm.br ^bb1(%22 : i64)
  ^bb3:  // pred: ^bb1
    llvm.return
  }
  llvm.func internal @spmd_kernel_1(%arg0: i64, %arg1: !llvm.ptr {llvm.align = 64 : i64, llvm.noalias}, %arg2: !llvm.ptr {llvm.align = 64 : i64, llvm.noalias}) attributes {no_inline, no_unwind} {
    %0 = llvm.mlir.constant(1 : index) : i64
    %1 = llvm.mlir.constant(6 : index) : i64
    %2 = llvm.mlir.constant(0 : index) : i64
    %3 = llvm.load %arg1 : !llvm.ptr -> i64
    llvm.br ^bb1(%2, %3 : i64, i64)
  ^bb1(%4: i64, %5: i64):  // 2 preds: ^bb0, ^bb2
    %6 = llvm.icmp "slt" %4, %1 : i64
    llvm.cond_br %6, ^bb2, ^bb3
  ^bb2:  // pred: ^bb1
    %7 = llvm.getelementptr inbounds %arg2[%4] : (!llvm.ptr, i64) -> !llvm.ptr, i32
    %8 = llvm.load %7 : !llvm.ptr -> i32
    %9 = llvm.freeze %8 : i32
    %10 = llvm.sext %9 : i32 to i64
    %11 = llvm.icmp "ult" %10, %1 : i64
    %12 = llvm.zext %11 : i1 to i64
    %13 = llvm.add %5, %12 : i64
    %14 = llvm.add %4, %0 : i64
    llvm.br ^bb1(%14, %13 : i64, i64)
  ^bb3:  // pred: ^bb1
    llvm.store %5, %arg1 : i64, !llvm.ptr
    llvm.return
  }
  llvm.func internal @spmd_kernel_2(%arg0: i64, %arg1: !llvm.ptr {llvm.align = 64 : i64, llvm.noalias}, %arg2: !llvm.ptr {llvm.align = 64 : i64, llvm.noalias}, %arg3: !llvm.ptr {llvm.align = 64 : i64, llvm.noalias}) attributes {no_inline, no_unwind} {
    %0 = llvm.mlir.constant(-0.000000e+00 : f32) : f32
    %1 = llvm.mlir.constant(6 : index) : i64
    %2 = llvm.mlir.constant(2 : index) : i64
    %3 = llvm.mlir.constant(8 : index) : i64
    %4 = llvm.mlir.constant(0 : index) : i64
    %5 = llvm.mlir.constant(3 : index) : i64
    %6 = llvm.mlir.constant(1 : index) : i64
    llvm.br ^bb1(%4 : i64)
  ^bb1(%7: i64):  // 2 preds: ^bb0, ^bb5
    %8 = llvm.icmp "slt" %7, %5 : i64
    llvm.cond_br %8, ^bb2, ^bb6
  ^bb2:  // pred: ^bb1
    llvm.br ^bb3(%4 : i64)
  ^bb3(%9: i64):  // 2 preds: ^bb2, ^bb4
    %10 = llvm.icmp "slt" %9, %3 : i64
    llvm.cond_br %10, ^bb4, ^bb5
  ^bb4:  // pred: ^bb3
    %11 = llvm.urem %arg0, %2 : i64
    %12 = llvm.mul %11, %5 overflow<nsw> : i64
    %13 = llvm.add %7, %12 : i64
    %14 = llvm.getelementptr inbounds %arg1[%13] : (!llvm.ptr, i64) -> !llvm.ptr, i32
    %15 = llvm.load %14 : !llvm.ptr -> i32
    %16 = llvm.freeze %15 : i32
    %17 = llvm.sext %16 : i32 to i64
    %18 = llvm.icmp "ult" %17, %1 : i64
    %19 = llvm.select %18, %17, %4 : i1, i64
    %20 = llvm.mul %19, %3 overflow<nsw> : i64
    %21 = llvm.add %20, %9 : i64
    %22 = llvm.getelementptr inbounds %arg2[%21] : (!llvm.ptr, i64) -> !llvm.ptr, f32
    %23 = llvm.load %22 : !llvm.ptr -> f32
    %24 = llvm.select %18, %23, %0 : i1, f32
    %25 = llvm.mul %7, %3 overflow<nsw> : i64
    %26 = llvm.add %25, %9 : i64
    %27 = llvm.getelementptr inbounds %arg3[%26] : (!llvm.ptr, i64) -> !llvm.ptr, f32
    llvm.store %24, %27 : f32, !llvm.ptr
    %28 = llvm.add %9, %6 : i64
    llvm.br ^bb3(%28 : i64)
  ^bb5:  // pred: ^bb3
    %29 = llvm.add %7, %6 : i64
    llvm.br ^bb1(%29 : i64)
  ^bb6:  // pred: ^bb1
    llvm.return
  }
  llvm.func internal @spmd_kernel_3(%arg0: i64, %arg1: !llvm.ptr {llvm.align = 64 : i64, llvm.noalias}, %arg2: !llvm.ptr {llvm.align = 64 : i64, llvm.noalias}, %arg3: !llvm.ptr {llvm.align = 64 : i64, llvm.noalias}) attributes {no_inline, no_unwind} {
    %0 = llvm.mlir.constant(0 : index) : i64
    %1 = llvm.mlir.constant(1 : index) : i64
    %2 = llvm.mlir.constant(10 : index) : i64
    %3 = llvm.mlir.constant(4 : index) : i64
    llvm.br ^bb1(%0 : i64)
  ^bb1(%4: i64):  // 2 preds: ^bb0, ^bb17
    %5 = llvm.icmp "slt" %4, %3 : i64
    llvm.cond_br %5, ^bb2, ^bb18
  ^bb2:  // pred: ^bb1
    llvm.br ^bb3(%0 : i64)
  ^bb3(%6: i64):  // 2 preds: ^bb2, ^bb4
    %7 = llvm.icmp "slt" %6, %2 : i64
    llvm.cond_br %7, ^bb4, ^bb5
  ^bb4:  // pred: ^bb3
    %8 = llvm.mul %4, %2 overflow<nsw> : i64
    %9 = llvm.add %8, %6 : i64
    %10 = llvm.getelementptr inbounds %arg2[%9] : (!llvm.ptr, i64) -> !llvm.ptr, f32
    %11 = llvm.load %10 : !llvm.ptr -> f32
    %12 = llvm.getelementptr inbounds %arg1[%6] : (!llvm.ptr, i64) -> !llvm.ptr, i64
    llvm.store %11, %12 : f32, !llvm.ptr
    %13 = llvm.add %6, %1 : i64
    llvm.br ^bb3(%13 : i64)
  ^bb5:  // pred: ^bb3
    llvm.br ^bb6(%0, %0, %2 : i64, i64, i64)
  ^bb6(%14: i64, %15: i64, %16: i64):  // 2 preds: ^bb5, ^bb13
    %17 = llvm.icmp "slt" %14, %3 : i64
    llvm.cond_br %17, ^bb7, ^bb14
  ^bb7:  // pred: ^bb6
    %18 = llvm.shl %1, %14 : i64
    %19 = llvm.add %18, %18 : i64
    llvm.br ^bb8(%0 : i64)
  ^bb8(%20: i64):  // 2 preds: ^bb7, ^bb12
    %21 = llvm.icmp "slt" %20, %2 : i64
    llvm.cond_br %21, ^bb9, ^bb13
  ^bb9:  // pred: ^bb8
    %22 = llvm.add %20, %18 : i64
    %23 = llvm.intr.smin(%22, %2) : (i64, i64) -> i64
    %24 = llvm.add %23, %18 : i64
    %25 = llvm.intr.smin(%24, %2) : (i64, i64) -> i64
    %26 = llvm.sub %25, %1 : i64
    llvm.br ^bb10(%20, %20, %23 : i64, i64, i64)
  ^bb10(%27: i64, %28: i64, %29: i64):  // 2 preds: ^bb9, ^bb11
    %30 = llvm.icmp "slt" %27, %25 : i64
    llvm.cond_br %30, ^bb11, ^bb12
  ^bb11:  // pred: ^bb10
    %31 = llvm.intr.smin(%28, %26) : (i64, i64) -> i64
    %32 = llvm.add %15, %31 : i64
    %33 = llvm.getelementptr inbounds %arg1[%32] : (!llvm.ptr, i64) -> !llvm.ptr, i64
    %34 = llvm.load %33 : !llvm.ptr -> f32
    %35 = llvm.intr.smin(%29, %26) : (i64, i64) -> i64
    %36 = llvm.add %15, %35 : i64
    %37 = llvm.getelementptr inbounds %arg1[%36] : (!llvm.ptr, i64) -> !llvm.ptr, i64
    %38 = llvm.load %37 : !llvm.ptr -> f32
    %39 = llvm.icmp "sge" %28, %23 : i64
    %40 = llvm.icmp "slt" %29, %25 : i64
    %41 = llvm.fcmp "olt" %38, %34 : f32
    %42 = llvm.and %40, %41 : i1
    %43 = llvm.or %39, %42 : i1
    %44 = llvm.select %43, %38, %34 : i1, f32
    %45 = llvm.add %16, %27 : i64
    %46 = llvm.getelementptr inbounds %arg1[%45] : (!llvm.ptr, i64) -> !llvm.ptr, i64
    llvm.store %44, %46 : f32, !llvm.ptr
    %47 = llvm.select %43, %1, %0 : i1, i64
    %48 = llvm.sub %1, %47 : i64
    %49 = llvm.add %28, %48 : i64
    %50 = llvm.add %29, %47 : i64
    %51 = llvm.add %27, %1 : i64
    llvm.br ^bb10(%51, %49, %50 : i64, i64, i64)
  ^bb12:  // pred: ^bb10
    %52 = llvm.add %20, %19 : i64
    llvm.br ^bb8(%52 : i64)
  ^bb13:  // pred: ^bb8
    %53 = llvm.add %14, %1 : i64
    llvm.br ^bb6(%53, %16, %15 : i64, i64, i64)
  ^bb14:  // pred: ^bb6
    llvm.br ^bb15(%0 : i64)
  ^bb15(%54: i64):  // 2 preds: ^bb14, ^bb16
    %55 = llvm.icmp "slt" %54, %2 : i64
    llvm.cond_br %55, ^bb16, ^bb17
  ^bb16:  // pred: ^bb15
    %56 = llvm.add %15, %54 : i64
    %57 = llvm.getelementptr inbounds %arg1[%56] : (!llvm.ptr, i64) -> !llvm.ptr, i64
    %58 = llvm.load %57 : !llvm.ptr -> f32
    %59 = llvm.mul %4, %2 overflow<nsw> : i64
    %60 = llvm.add %59, %54 : i64
    %61 = llvm.getelementptr inbounds %arg3[%60] : (!llvm.ptr, i64) -> !llvm.ptr, f32
    llvm.store %58, %61 : f32, !llvm.ptr
    %62 = llvm.add %54, %1 : i64
    llvm.br ^bb15(%62 : i64)
  ^bb17:  // pred: ^bb15
    %63 = llvm.add %4, %1 : i64
    llvm.br ^bb1(%63 : i64)
  ^bb18:  // pred: ^bb1
    llvm.return
  }
  llvm.func internal @spmd_kernel_4(%arg0: i64, %arg1: !llvm.ptr {llvm.align = 64 : i64, llvm.noalias}) attributes {no_inline, no_unwind} {
    %0 = llvm.mlir.constant(1.19825836E-6 : f32) : f32
    %1 = llvm.mlir.constant(1.18534706E-4 : f32) : f32
    %2 = llvm.mlir.constant(0.00226843474 : f32) : f32
    %3 = llvm.mlir.constant(0.00489352504 : f32) : f32
    %4 = llvm.mlir.constant(-2.76076837E-16 : f32) : f32
    %5 = llvm.mlir.constant(2.00018794E-13 : f32) : f32
    %6 = llvm.mlir.constant(-8.60467184E-11 : f32) : f32
    %7 = llvm.mlir.constant(5.12229725E-8 : f32) : f32
    %8 = llvm.mlir.constant(1.48572235E-5 : f32) : f32
    %9 = llvm.mlir.constant(6.37261954E-4 : f32) : f32
    %10 = llvm.mlir.constant(0.00489352457 : f32) : f32
    %11 = llvm.mlir.constant(4.000000e-04 : f32) : f32
    %12 = llvm.mlir.constant(7.99881172 : f32) : f32
    %13 = llvm.mlir.constant(-7.99881172 : f32) : f32
    %14 = llvm.mlir.constant(8 : index) : i64
    %15 = llvm.mlir.constant(0 : index) : i64
    %16 = llvm.mlir.constant(6 : index) : i64
    %17 = llvm.mlir.constant(1 : index) : i64
    llvm.br ^bb1(%15 : i64)
  ^bb1(%18: i64):  // 2 preds: ^bb0, ^bb5
    %19 = llvm.icmp "slt" %18, %16 : i64
    llvm.cond_br %19, ^bb2, ^bb6
  ^bb2:  // pred: ^bb1
    llvm.br ^bb3(%15 : i64)
  ^bb3(%20: i64):  // 2 preds: ^bb2, ^bb4
    %21 = llvm.icmp "slt" %20, %14 : i64
    llvm.cond_br %21, ^bb4, ^bb5
  ^bb4:  // pred: ^bb3
    %22 = llvm.mul %18, %14 overflow<nsw> : i64
    %23 = llvm.add %22, %20 : i64
    %24 = llvm.getelementptr inbounds %arg1[%23] : (!llvm.ptr, i64) -> !llvm.ptr, f32
    %25 = llvm.load %24 : !llvm.ptr -> f32
    %26 = llvm.fcmp "ult" %25, %12 : f32
    %27 = llvm.select %26, %25, %12 : i1, f32
    %28 = llvm.fcmp "ugt" %27, %13 : f32
    %29 = llvm.select %28, %27, %13 : i1, f32
    %30 = llvm.intr.fabs(%25) : (f32) -> f32
    %31 = llvm.fcmp "olt" %30, %11 : f32
    %32 = llvm.fmul %29, %29 : f32
    %33 = llvm.intr.fma(%32, %4, %5) : (f32, f32, f32) -> f32
    %34 = llvm.intr.fma(%32, %33, %6) : (f32, f32, f32) -> f32
    %35 = llvm.intr.fma(%32, %34, %7) : (f32, f32, f32) -> f32
    %36 = llvm.intr.fma(%32, %35, %8) : (f32, f32, f32) -> f32
    %37 = llvm.intr.fma(%32, %36, %9) : (f32, f32, f32) -> f32
    %38 = llvm.intr.fma(%32, %37, %10) : (f32, f32, f32) -> f32
    %39 = llvm.fmul %29, %38 : f32
    %40 = llvm.intr.fma(%32, %0, %1) : (f32, f32, f32) -> f32
    %41 = llvm.intr.fma(%32, %40, %2) : (f32, f32, f32) -> f32
    %42 = llvm.intr.fma(%32, %41, %3) : (f32, f32, f32) -> f32
    %43 = llvm.fdiv %39, %42 : f32
    %44 = llvm.select %31, %29, %43 : i1, f32
    %45 = llvm.mul %18, %14 overflow<nsw> : i64
    %46 = llvm.add %45, %20 : i64
    %47 = llvm.getelementptr inbounds %arg1[%46] : (!llvm.ptr, i64) -> !llvm.ptr, f32
    llvm.store %44, %47 : f32, !llvm.ptr
    %48 = llvm.add %20, %17 : i64
    llvm.br ^bb3(%48 : i64)
  ^bb5:  // pred: ^bb3
    %49 = llvm.add %18, %17 : i64
    llvm.br ^bb1(%49 : i64)
  ^bb6:  // pred: ^bb1
    llvm.return
  }
}

