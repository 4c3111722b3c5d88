//===- Passes.td - The passes ------------------------------*- tablegen -*-===//

#ifndef SPMD_PASSES_TD
#define SPMD_PASSES_TD

include "Spmd/Utils/PassBase.td"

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

def SpmdMergeDuplicatesPass : Spmd_Pass<"spmd-merge-duplicates"> {
  let summary = "Merges the copies of an op that a plan has left alike";
  let description = [{
    This undoes `--spmd-duplicate-expansions` where it gained nothing. Unlike
    `--cse`, it keeps a plan's repeated reshards, which save memory.
  }];
}

def SpmdFindAttentionPass : Spmd_Pass<"spmd-find-attention"> {
  let summary = "Replaces softmax attention and its gradient by `spmd.attention`";
  let description = [{
    It compares the formulas that the ops compute, so their order and form do not
    matter. A remark says what was found, and why a likely one was not. The passes
    that plan run it first. See [attention](memory.md#attention).
  }];
}

def SpmdLocalizePass : Spmd_Pass<"spmd-localize"> {
  let summary = "Rewrites the spellings that hide which elements depend on which";
  let description = [{
    It takes the sort by expert out of a mixture of experts, turns lookups at known
    indices into slices and batch dimensions, keeps only the end of a sort that is read,
    and undoes reshapes that merge dimensions for a while. It gives a loop that indexes its
    weights the form of a scan, concatenates the gradients of slices, and finishes the metrics
    of layers after their loop. The passes that plan run it first.
    See [traffic that is avoided](planning.md#traffic-that-is-avoided).
  }];
}

def SpmdDispatchRowsPass : Spmd_Pass<"spmd-dispatch-rows"> {
  let summary = "Keeps routed tokens with their experts from one matmul to the next";
  let description = [{
    It puts `spmd.dispatch` and `spmd.combine` around the work of the experts, where the
    fewest bytes cross. The passes that plan run it after any split in time.
  }];
}

def SpmdStackMatricesPass : Spmd_Pass<"spmd-stack-matrices"> {
  let summary = "Runs the same chain of matmuls on independent matrices as one batch";
  let description = [{
    Each matrix can then go to one device, as suits the Muon optimizer.
    `--spmd-minimize-reshards` does this.
  }];
}

def SpmdSplitBatchPass : Spmd_Pass<"spmd-split-batch"> {
  let summary = "Runs a step in micro-batches, with gradient accumulation";
  let description = [{
    It finds the batch dimension, and moves all the ops that it can into one loop
    over parts of it. Narrow sums accumulate in f32. See
    [fitting in memory](memory.md).
  }];
  let options = [Option<"count", "count", "int64_t", "2", "The number of micro-batches">];
}

def SpmdRollLayersPass : Spmd_Pass<"spmd-roll-layers"> {
  let summary = "Turns layers that are written out one after another into loops";
  let description = [{
    It finds the longest run of layers that are alike, and leaves what `scan` would have:
    a loop over stacked weights for the forward pass, and one for the backward pass. The
    planner does so for [pipeline stages](pipelines.md), and to search a large model quickly.
  }];
}

def SpmdChunkTemporariesPass : Spmd_Pass<"spmd-chunk-temporaries"> {
  let summary = "Computes large temporaries, such as logits and attention scores, a chunk at a time";
  let options = [
    Option<"maxBytes", "max-bytes", "int64_t", "1 << 30", "The size above which a temporary is split">,
  ];
}

def SpmdRecomputePass : Spmd_Pass<"spmd-recompute"> {
  let summary = "Has the backward pass compute activations again instead of keeping them";
  let description = [{
    This is rematerialization, or activation checkpointing. Times are those of the
    module's cluster, or else of `h100`.
  }];
  let options = [
    Option<"keep", "keep", "double", "1",
           "Of the bytes that are quicker to keep than to compute again, the share to keep">,
    Spmd_RecomputeOption<>,
  ];
}

def SpmdPropagatePass : Spmd_Pass<"spmd-propagate"> {
  let summary = "Gives every value a sharding, starting from the annotations";
  let description = [{
    Shardings propagate forward and backward to a fixed point, in time linear in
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
    as slower than that. The cluster is the module's, or else `h100`. Where the
    budget needs it, the pass also chooses micro-batches, recomputation and chunks.
  }];
  let options = !listconcat(Spmd_PlanningOptions, [Spmd_KeepWholeOption<>]);
}

def SpmdInsertCollectivesPass : Spmd_Pass<"spmd-insert-collectives"> {
  let summary = "Turns a planned program into the per-device program";
  let description = [{
    Every tensor becomes one device's block of it, and every reshard the
    cheapest sequence of collectives. Arguments and results keep their whole
    types and their shardings as attributes. A program with no plan is
    propagated first.
  }];
  let options = [Spmd_GathersOption<>, Spmd_KeepWholeOption<>];
}

def SpmdFoldExchangesPass : Spmd_Pass<"spmd-fold-exchanges"> {
  let summary = "Composes all-to-alls and permutes that feed one another";
  let description = [{
    An exchange then fetches from the sources of the one before it, where that
    costs no more, and never sends a splat. `--spmd-insert-collectives` does this too.
  }];
}

def SpmdFusePass : Spmd_Pass<"spmd-fuse"> {
  let summary = "Decides which ops of a per-device program share a kernel";
  let description = [{
    Each elementwise op and view gets `spmd.inlined`, or else the `spmd.group` of
    the kernel that stores it. An op that is marked as inlined or stored stays so.
    `--spmd-insert-collectives` does this too, and later passes read the marks.
  }];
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

def SpmdFormRingAttentionPass : Spmd_Pass<"spmd-form-ring-attention"> {
  let summary = "Passes attention's keys and values round a ring, in place of gathering them";
  let description = [{
    It applies where a sequence is split evenly over at most 32 devices, and every
    operand that has keys is gathered over them. `--spmd-overlap` tries this, and
    keeps it if it pays.
  }];
}

def SpmdFormCollectiveMatmulsPass : Spmd_Pass<"spmd-form-collective-matmuls"> {
  let summary = "Cuts a matmul and the collectives next to it into pieces that can overlap";
  let description = [{
    It cuts wherever the module's cluster, or else `h100`, promises a gain.
    `--spmd-overlap` tries this and the next pass, and keeps them if they pay.
  }];
}

def SpmdHideLatencyPass : Spmd_Pass<"spmd-hide-latency"> {
  let summary = "Starts collectives early, marks them async, and waits for them late";
}

def SpmdOverlapPass : Spmd_Pass<"spmd-overlap"> {
  let summary = "Hides communication behind compute";
  let description = [{
    Reorders a per-device program so that collectives start early and are waited
    for late, and marks them `async`. Where a product has to wait for a
    collective, or the reverse, both are cut into pieces that alternate. The
    program is changed only if its modelled step gets shorter within the memory
    budget of its plan. A program that is not partitioned yet goes through
    `--spmd-insert-collectives` first.
  }];
  let options = [
    Option<"cluster", "cluster", "std::string", "",
           "A preset or a cluster file; by default the module's, or else h100">,
    Spmd_KeepWholeOption<>,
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
  ] # Spmd_PlanningOptions # [Spmd_KeepWholeOption<>];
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

#endif // SPMD_PASSES_TD
