//===- Passes.td - The passes ------------------------------*- tablegen -*-===//

#ifndef SPMD_PASSES_TD
#define SPMD_PASSES_TD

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

class Spmd_PlanOption : Option<"plan", "plan", "PlanKind", "PlanKind::Minimize",
    "How to choose the shardings that the user left free",
    [{::llvm::cl::values(
        clEnumValN(PlanKind::Propagate, "propagate", "Spread the annotations"),
        clEnumValN(PlanKind::Minimize, "minimize", "Choose by cost"))}]>;

class Spmd_PartialSumsOption : Option<"partialSums", "partial-sums", "PartialSums", "PartialSums::Auto",
    "The type in which the terms of a split bf16 sum travel",
    [{::llvm::cl::values(
        clEnumValN(PartialSums::Auto, "auto", "bf16, unless the sum is widened next"),
        clEnumValN(PartialSums::F32, "f32", "Always f32"))}]>;

defvar Spmd_PlanningOptions = [
  Option<"cluster", "cluster", "std::string", "", "h100, a100, host, or a cluster file">,
  Option<"memoryBudget", "memory-budget", "std::string", "",
         "The most that a device may hold, as 40GiB; by default, the cluster's memory">,
  Spmd_MeshOption<>,
  Option<"devices", "devices", "int64_t", "0",
         "For a program with no mesh, how many devices to choose one for">,
  Option<"seconds", "seconds", "double", "0",
         "A deadline for each solve; without one, every machine gives the same plan">,
  Spmd_PartialSumsOption<>,
];

def SpmdPreparePass : Spmd_Pass<"spmd-prepare"> {
  let summary = "Brings a program into the form that planning expects";
  let description = [{
    Checks the limits, inlines calls, converts upstream's other dialects and
    its `shard` annotations, turns named linalg ops into generic ones
    and table reads into `spmd.gather`, folds splats, broadcasts and transposes
    into their users, and removes repeated and dead ops. Afterwards the module
    has one mesh. The passes below run it first where it has not run.
  }];
  let options = [Spmd_MeshOption<>];
}

def SpmdBalancePass : Spmd_Pass<"spmd-balance"> {
  let summary = "Reorders a sharded table so that all ranks get the same work";
  let description = [{
    Places the rows of the argument's sharded dimension by how often each is
    looked up, and copies the hottest to every shard. All tensors that share the
    dimension take the same order, and indices are remapped. Arguments and results
    record it in `spmd.order`, and stay in the user's order outside the program.
    It runs before planning, once for each table; see [balancing](balancing.md).
  }];
  let options = [
    Option<"argument", "argument", "int64_t", "-1", "The number of the table among the arguments">,
    Option<"counts", "counts", "std::string", "",
           "How often each row is used, as .npy, CSV or text">,
    Option<"cluster", "cluster", "std::string", "",
           "A cluster whose device speeds to follow; the module then records it">,
    Option<"entry", "entry", "std::string", "",
           "The function; by default main, or the only public one">,
    Option<"column", "column", "std::string", "",
           "The column of the counts, by its title or its number from 1">,
    Option<"indexColumn", "index-column", "std::string", "",
           "The column of the rows' indices, in the same way">,
  ];
}

def SpmdWidenAccumulatorsPass : Spmd_Pass<"spmd-widen-accumulators"> {
  let summary = "Computes narrow sums in f32, and rounds them in an op of their own";
  let description = [{
    The terms of such a sum then travel in f32 if it is split. Planning for more
    than one device starts with this.
  }];
  let options = [Spmd_PartialSumsOption<>];
}

def SpmdSplitProductsPass : Spmd_Pass<"spmd-split-products"> {
  let summary = "Moves slices and concatenations from a product's activations to its weights";
  let description = [{
    `slice(x @ w)` becomes `x @ slice(w)` where the weight is smaller, as in a
    fused QKV projection. `--spmd-minimize-reshards` tries this and the next two.
  }];
}

def SpmdHoistReductionsPass : Spmd_Pass<"spmd-hoist-reductions"> {
  let summary = "Moves loop-invariant products and reductions out of their loops";
}

def SpmdDuplicateExpansionsPass : Spmd_Pass<"spmd-duplicate-expansions"> {
  let summary = "Gives each user its own copy of a broadcast, or of a scatter into zeros";
  let description = [{
    Each copy can then have another sharding, and the large tensor never moves.
  }];
}

def SpmdPropagatePass : Spmd_Pass<"spmd-propagate"> {
  let summary = "Gives every value a sharding, starting from the annotations";
  let description = [{
    Shardings spread forward and backward to a fixed point, in time linear in
    the program. Afterwards every op has `spmd.sharding`, and a `spmd.reshard`
    stands wherever a use needs another sharding than its value has. Splats and
    iotas get none, since each user makes the part that it needs.
  }];
}

def SpmdMinimizeReshardsPass : Spmd_Pass<"spmd-minimize-reshards"> {
  let summary = "Gives every value the sharding that makes the step cheapest";
  let description = [{
    Chooses a strategy for every op, over the whole program and within the memory
    budget. What the user pinned stays pinned, and an earlier plan is replaced.
    The output has the form that `--spmd-propagate` gives, and is never modelled
    as slower than that. The cluster is the module's, or else `h100`.
  }];
  let options = Spmd_PlanningOptions;
}

def SpmdInsertCollectivesPass : Spmd_Pass<"spmd-insert-collectives"> {
  let summary = "Turns a planned program into the per-device program";
  let description = [{
    Every tensor becomes one device's block of it, and every reshard the
    cheapest sequence of collectives. Arguments and results keep their whole
    types and their shardings as attributes. A program with no plan is
    propagated first.
  }];
  let options = [Spmd_GathersOption<>];
}

def SpmdOrderForMemoryPass : Spmd_Pass<"spmd-order-for-memory"> {
  let summary = "Reorders a per-device program so that buffers are freed early";
  let description = [{
    `--spmd-insert-collectives` ends with this, and for a plan that was chosen by
    cost, with the next pass too.
  }];
}

def SpmdCombineCollectivesPass : Spmd_Pass<"spmd-combine-collectives"> {
  let summary = "Lets nearby collectives of one kind and group share a call";
  let description = [{
    This is gradient bucketing, for any collective. It stops once latency is a
    negligible part of a call, on the module's cluster or else on `h100`.
  }];
  let options = [
    Option<"maxBytes", "max-bytes", "int64_t", "1 << 30",
           "The most that a call may hold, unless it is an all-reduce, which works in place">,
  ];
}

def SpmdPrintSchedulePass : Spmd_Pass<"spmd-print-schedule"> {
  let summary = "Prints the kernels and calls of a per-device program, with their buffers";
  let description = [{
    The lines go to the standard error. They are for reading, and their form may change.
  }];
}

def SpmdOverlapPass : Spmd_Pass<"spmd-overlap"> {
  let summary = "Hides communication behind compute";
  let description = [{
    Reorders a per-device program so that collectives start early and are waited
    for late, and marks them `async`. Where a product has to wait for a
    collective, or the reverse, both are cut into pieces that take turns. The
    program is changed only if its modelled step gets shorter within the memory
    budget of its plan. A program that is not partitioned yet goes through
    `--spmd-insert-collectives` first.
  }];
  let options = [
    Option<"cluster", "cluster", "std::string", "",
           "A preset or a cluster file; by default the module's, or else h100">,
  ];
}

def SpmdPipelinePass : Spmd_Pass<"spmd-pipeline"> {
  let summary = "Plans a program and partitions it";
  let description = [{
    Runs `--spmd-prepare`, one of the two planning passes,
    `--spmd-insert-collectives` and `--spmd-overlap`, each of which
    `--mlir-print-ir-after-all` and `--mlir-timing` show.
    It gives the per-device program, which records its global shapes, its shardings
    and its cluster. With no cluster, `plan=propagate` prices reshards in bytes,
    and nothing overlaps.
  }];
  let options = [
    Spmd_PlanOption<>,
    Option<"overlap", "overlap", "Switch", "Switch::On",
           "Whether to end with --spmd-overlap",
           [{::llvm::cl::values(clEnumValN(Switch::On, "on", "Yes"),
                                clEnumValN(Switch::Off, "off", "No"))}]>,
    Spmd_GathersOption<>,
  ] # Spmd_PlanningOptions;
}

def SpmdLowerPass : Spmd_Pass<"spmd-lower"> {
  let summary = "Lowers a program to the LLVM dialect and calls of the runtime";
  let description = [{
    Each public function becomes a step function and a manifest. Elementwise ops
    are fused into the loops that use them, each contraction is one call of
    BLAS, and all temporaries share one arena. For `cuda`, the loops become PTX
    kernels, which the module holds as text. A program that is not partitioned
    yet goes through `--spmd-insert-collectives` first.
  }];
  let options = [
    Option<"target", "target", "std::string", [{"cpu"}], "What to compile for: cpu or cuda">,
  ];
}

def SpmdReportPass : Spmd_Pass<"spmd-report"> {
  let summary = "Explains what one device sends, multiplies and holds";
  let description = [{
    Gives each collective with its source, phase and reason, the totals, and
    advice. It can also compare strategies and sweep the cluster; see
    [the report](report.md). The figures come from the steps that lowering emits.
    Times are modelled, on `cluster`, or else the module's, or else `h100`.

    A program with no plan goes through `--spmd-pipeline` first, with the options
    from `plan` on.
  }];
  let options = [
    Option<"format", "format", "ReportFormat", "ReportFormat::Text", "The format",
           [{::llvm::cl::values(
               clEnumValN(ReportFormat::Text, "text", "Tables"),
               clEnumValN(ReportFormat::Json, "json", "JSON"),
               clEnumValN(ReportFormat::Html, "html", "One page, with pictures"))}]>,
    Option<"file", "file", "std::string", [{"-"}], "Where to write it">,
    Option<"entry", "entry", "std::string", "",
           "The function; by default main, or the only public one">,
    ListOption<"why", "why", "std::string",
               "Values whose shardings to explain: a name, arg0, result0, FILE:LINE or all">,
    Option<"compare", "compare", "bool", "false",
           "Compile the program under six strategies, and recommend one">,
    ListOption<"sweep", "sweep", "std::string",
               "What to vary: devices (from 2 to 4,096), bandwidth, or both">,
    Option<"advice", "advice", "AdvicePolicy", "AdvicePolicy::Auto",
           "Which changes to try when communication takes over a third of the time of compute",
           [{::llvm::cl::values(
               clEnumValN(AdvicePolicy::Auto, "auto", "For a large program, only quick ones"),
               clEnumValN(AdvicePolicy::Full, "full", "All"),
               clEnumValN(AdvicePolicy::Off, "off", "None"))}]>,
    Spmd_PlanOption<>,
  ] # Spmd_PlanningOptions;
}

#endif // SPMD_PASSES_TD
