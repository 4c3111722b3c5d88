//===- Passes.td - The export for XLA ----------------------*- tablegen -*-===//

#ifndef SPMD_EXPORT_PASSES_TD
#define SPMD_EXPORT_PASSES_TD

include "mlir/Pass/PassBase.td"

def SpmdToStableHloPass : Pass<"spmd-to-stablehlo", "ModuleOp"> {
  let summary = "Turns a per-device program into a module that XLA compiles as it is";
  let description = [{
    The module has global arguments and results with their `sdy` shardings. One
    `sdy.manual_computation` holds the local ops and the collectives, so XLA has nothing
    to decide about sharding. Device d of the mesh is partition d. The ops are printed
    in MLIR's generic form, and `--mlir-print-debuginfo` keeps their source locations.

    Plan with `engine=xla`, so that the report and the plan allow for XLA. See
    [running on XLA](xla.md#exporting-a-module).
  }];
  let options = [
    Option<"cudnn", "cudnn", "bool", "false",
           "Call cuDNN for the attention that it takes, which needs an NVIDIA GPU of compute capability 8.0 or more">,
    Option<"cpu", "cpu", "bool", "false",
           "For CPU devices, where XLA lacks some kernels: widen the bf16 operands of a product in f32 first, and use no ragged ops">,
    Option<"gloo", "gloo", "bool", "false",
           "For CPU devices under jax.distributed: send each reduce-scatter as an all-to-all, since gloo's own can give wrong sums">,
  ];
}

#endif // SPMD_EXPORT_PASSES_TD
