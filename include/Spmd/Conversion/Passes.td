//===- Passes.td - Conversions to other dialects -----------*- tablegen -*-===//

#ifndef SPMD_CONVERSION_PASSES_TD
#define SPMD_CONVERSION_PASSES_TD

include "mlir/Pass/PassBase.td"

def SpmdToMpiPass : Pass<"spmd-to-mpi", "ModuleOp"> {
  let summary = "Turns a per-device program into upstream dialects and MPI";
  let description = [{
    Collectives become `mpi.send` and `mpi.recv`, and every other `spmd` op becomes
    `linalg`, `tensor` and `scf`. Nothing of `spmd` is left, not even the shardings
    of arguments, so stock MLIR can compile the result. Device d is rank d of
    `MPI_COMM_WORLD`; the caller initializes MPI, with a rank for each device.

    Every call blocks, so `joined` and `async` have no effect. See
    [embedding](embedding.md#lowering-the-collectives) for the limits.
  }];
  let dependentDialects = [
    "arith::ArithDialect", "linalg::LinalgDialect", "memref::MemRefDialect",
    "mpi::MPIDialect", "scf::SCFDialect", "tensor::TensorDialect"];
}

#endif // SPMD_CONVERSION_PASSES_TD
