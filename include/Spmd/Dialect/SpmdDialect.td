//===- SpmdDialect.td - The spmd dialect -------------------*- tablegen -*-===//

#ifndef SPMD_DIALECT_SPMDDIALECT_TD
#define SPMD_DIALECT_SPMDDIALECT_TD

include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"

def Spmd_Dialect : Dialect {
  let name = "spmd";
  let cppNamespace = "::mlir::spmd";
  let summary = "Shardings of tensors over a mesh of devices, and collectives";
  let description = [{
    Programs are upstream `func`, `linalg`, `tensor` and `scf` on statically
    shaped tensors. This dialect adds three groups of ops to them: annotations
    of the whole program (`mesh`, `constraint`, `reshard`); tensor ops that
    linalg cannot express analyzably (`gather`, `scatter`, `reduce`, `scan`,
    `sort`, and those of attention and of experts); and the ops of the per-device program (the collectives, `slice`,
    `coordinate`).

    It also defines these attributes on other ops:

    | attribute | on | meaning |
    | --- | --- | --- |
    | `spmd.sharding` | an argument or result | Its sharding. |
    | `spmd.sharding` | an op | An array with the sharding of each result. |
    | `spmd.strategy` | an op | How the plan splits it. Without one that fits the op, that is inferred from the shardings. |
    | `spmd.annotation` | an argument or result | What the user wrote, where the plan has since completed it. |
    | `spmd.unsigned` | an argument or result | Its integers are unsigned in files. |
    | `tf.aliasing_output` | an argument | The result that replaces it, in its memory and with its sharding. |
    | `spmd.tied_result` | an argument | A result that has its sharding but not its memory, as a gradient does. |
    | `spmd.name` | an argument | What reports call it. |
    | `spmd.order` | an argument or result | The order in which the program holds a balanced dimension. |
    | `spmd.load` | an argument, a gather or a scatter | Each device's share of the lookups. |
    | `spmd.keeps_order` | a gather or a scatter | It only serves a row order or a loop in time, so `lookups` leaves it out. |
    | `spmd.full_precision` | a product | Its inputs are never rounded to TF32. |
    | `spmd.commutative` | a reduce or a scan | Its body may take the elements in any order. |
    | `spmd.on_xla` | a function | It is planned for [XLA as its engine](xla.md). |
    | `spmd.copies_results` | a function | Its caller keeps a copy of each result that replaces no argument, and `peak_bytes` counts those. |
    | `spmd.skew` | a function | How many times its even share of the tokens the busiest device is expected to get, where they are [routed](experts.md). |
    | `spmd.rare` | a loop | It is expected not to run, and so has no price. |
    | `spmd.phase` | an op, a call or a function | `"forward"` or `"backward"`, for all the ops in it. |
    | `spmd.origin` | an op | Where it comes from in the user's program. |
    | `spmd.reason` | a collective, or a function | Why it is needed, or why some of its work is outside its loop over micro-batches, as a sentence. |
    | `spmd.planned` | a function | Every value has a sharding. |
    | `spmd.memory_budget` | a function | The bytes a device for which its plan was chosen by cost. Later passes keep within them. |
    | `spmd.microbatches` | a function | It has been split in time, into a loop over this many micro-batches. |
    | `spmd.accumulates` | an addition or a scatter | It adds the term of one micro-batch to a sum, and that term need not be rounded first. |
    | `spmd.pipeline` | a function | It runs in [pipeline stages](pipelines.md), by this schedule. |
    | `spmd.layouts` | a function | The layouts that the planner compiled, with the chosen one first. |
    | `spmd.overlapped` | a function | Its communication has been hidden behind compute as far as that pays, so a report does the same to what it compares it with. |
    | `spmd.recomputed` | a matmul | It computes a value of the forward pass again. |
    | `spmd.model_flops` | a function | In a per-device program, the FLOPs of the matmuls of the whole program, without those that are recomputed. |
    | `spmd.summary` | a function | In a per-device program, its plan as the [report](report.md#the-overview) words it. |
    | `spmd.cost` | a function | The modelled cost of that plan. |
    | `spmd.inlined` | an op | In a per-device program, it is computed inside each kernel that uses it. |
    | `spmd.group` | an op | In a per-device program, its result is stored. Neighbours with the same number are computed by one kernel. |
    | `spmd.per_device` | a function | It is the per-device program; the value is the format version. |
    | `spmd.global` | an argument or result | In a per-device program, the type of the whole tensor. |
    | `spmd.index_bound` | a function | In a per-device program, the fewest rows of a whole table that it looks up. Random indices stay below it. |
    | `spmd.id` | an op | Which op of the whole program this is, or is a shard of. |
    | `spmd.cluster` | a module | The cluster that prices plans. |

    A nested module called `@spmd.whole` holds the planned program that a
    per-device program came from, if `keep-whole` asked for it.
  }];
  let dependentDialects = ["arith::ArithDialect"];
  let useDefaultAttributePrinterParser = 0;
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;
  let extraClassDeclaration = [{
    Attribute parseAttribute(DialectAsmParser &, Type) const override;
    void printAttribute(Attribute, DialectAsmPrinter &) const override;

  private:
    void registerAttributes();

  public:
  }];
}

class Spmd_Op<string mnemonic, list<Trait> traits = []>
    : Op<Spmd_Dialect, mnemonic, traits>;

def Spmd_Tensor : StaticShapeTensorOf<[AnySignlessIntegerOrIndex, AnyFloat]>;

#endif // SPMD_DIALECT_SPMDDIALECT_TD
