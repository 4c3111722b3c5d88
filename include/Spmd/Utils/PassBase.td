//===- PassBase.td - What the passes have in common ---------*- tablegen -*-===//

#ifndef SPMD_UTILS_PASSBASE_TD
#define SPMD_UTILS_PASSBASE_TD

include "mlir/Pass/PassBase.td"

class Spmd_Pass<string name> : Pass<name, "ModuleOp"> {
  list<string> programDialects = [
    "arith::ArithDialect", "linalg::LinalgDialect", "math::MathDialect",
    "scf::SCFDialect", "spmd::SpmdDialect", "tensor::TensorDialect"];
  let dependentDialects = programDialects;
}

class Spmd_MeshOption : ListOption<"mesh", "mesh", "std::string",
    "For a program with no mesh, its axes, as dp:2,tp:4">;

class Spmd_GathersOption : Option<"gathers", "gathers", "GatherPolicy",
    "GatherPolicy::Remark",
    "What to do when an op that cannot be split has to gather a tensor",
    [{::llvm::cl::values(
        clEnumValN(GatherPolicy::Ignore, "ignore", "Say nothing"),
        clEnumValN(GatherPolicy::Remark, "remark", "Emit a remark"),
        clEnumValN(GatherPolicy::Error, "error", "Fail"))}]>;

class Spmd_KeepWholeOption : Option<"keepWhole", "keep-whole", "bool", "false",
    "Keep the planned program in a nested module, for the advice and comparisons of a later report">;

class Spmd_PlanOption : Option<"plan", "plan", "PlanKind", "PlanKind::Minimize",
    "How to choose the shardings that the user left free",
    [{::llvm::cl::values(
        clEnumValN(PlanKind::Propagate, "propagate", "Propagate the annotations"),
        clEnumValN(PlanKind::Minimize, "minimize", "Choose by cost"))}]>;

class Spmd_PartialSumsOption : Option<"partialSums", "partial-sums", "PartialSums", "PartialSums::Auto",
    "The type in which the terms of a split bf16 sum travel",
    [{::llvm::cl::values(
        clEnumValN(PartialSums::Auto, "auto", "bf16, unless the sum is widened next"),
        clEnumValN(PartialSums::F32, "f32", "Always f32"))}]>;

class Spmd_RecomputeOption : Option<"recompute", "recompute", "RecomputePolicy", "RecomputePolicy::Auto",
    "Whether the backward pass may compute matmuls again",
    [{::llvm::cl::values(
        clEnumValN(RecomputePolicy::Auto, "auto", "Where the memory budget needs it"),
        clEnumValN(RecomputePolicy::None, "none", "Only attention scores and the like"))}]>;

defvar Spmd_PlanningOptions = [
  Option<"cluster", "cluster", "std::string", "", "h100, h200, b200, a100, tpu-v5p, host, or a cluster file">,
  Option<"memoryBudget", "memory-budget", "std::string", "",
         "The most that a device may hold, as 40GiB; by default, the cluster's memory">,
  Spmd_MeshOption<>,
  Option<"devices", "devices", "int64_t", "0",
         "For a program with no mesh, how many devices to choose one for">,
  Option<"seconds", "seconds", "double", "0",
         "A deadline for each solve; without one, every machine gives the same plan">,
  Spmd_PartialSumsOption<>,
  Option<"microbatches", "microbatches", "std::string", [{"auto"}],
         "Into how many parts to split the batch in time, or auto">,
  Spmd_RecomputeOption<>,
  Option<"stages", "stages", "std::string", [{"auto"}],
         "With devices=, the number of pipeline stages, or auto">,
  Option<"stageAxis", "stage-axis", "std::string", "", "The axis of the mesh that holds pipeline stages">,
  Option<"interleave", "interleave", "std::string", [{"auto"}],
         "How many chunks of layers each stage has, or auto">,
  Option<"schedule", "schedule", "SchedulePolicy", "SchedulePolicy::Auto", "The order in which stages work",
         [{::llvm::cl::values(
           clEnumValN(SchedulePolicy::Auto, "auto", "The fastest; 1f1b if interleave= is a number"),
           clEnumValN(SchedulePolicy::OneForwardOneBackward, "1f1b", "One forward pass, then one backward pass"),
           clEnumValN(SchedulePolicy::Interleaved, "interleaved", "The same, with a pass's time for each send"),
           clEnumValN(SchedulePolicy::SharedLoss, "shared-loss", "Interleaved, and all stages compute the loss"),
           clEnumValN(SchedulePolicy::ZeroBubble, "zero-bubble", "Fill the bubble with the gradients of weights"),
           clEnumValN(SchedulePolicy::GPipe, "gpipe", "All forward passes first"))}]>,
  Option<"skew", "skew", "double", "0",
         "How many times its even share of routed tokens the busiest device gets; by default, 1">,
  Option<"engine", "engine", "Engine", "Engine::Runtime", "What will run the plan",
         [{::llvm::cl::values(
           clEnumValN(Engine::Runtime, "runtime", "Our own runtime"),
           clEnumValN(Engine::Xla, "xla", "XLA, after --spmd-to-stablehlo"))}]>,
];

#endif // SPMD_UTILS_PASSBASE_TD
