//===- SpmdStageOps.td - The ops of a pipeline -------------*- tablegen -*-===//

#ifndef SPMD_DIALECT_SPMDSTAGEOPS_TD
#define SPMD_DIALECT_SPMDSTAGEOPS_TD

include "Spmd/Dialect/SpmdAttrs.td"
include "Spmd/Dialect/SpmdInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

// These stand only in a function that has `spmd.pipeline`, and mean what that
// schedule says.
class Spmd_StageOp<string mnemonic, list<Trait> traits = []>
    : Spmd_Op<mnemonic, traits # [NoMemoryEffect]> {
  let hasVerifier = 1;
}

class Spmd_StageBoundaryOp<string mnemonic> : Spmd_StageOp<mnemonic> {
  let arguments = (ins Spmd_Tensor:$input);
  let results = (outs Spmd_Tensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type($result)";
}

def Spmd_ToStageOp : Spmd_StageBoundaryOp<"to_stage"> {
  let summary = "Gives each pipeline stage its own row of a tensor";
  let description = [{
    The result, and all that is computed from it up to a `spmd.from_stages`, differs
    from stage to stage. No sharding of such a value names the axis of the stages.

    ```mlir
    spmd.mesh @m = <pp = 2>
    func.func @own(%a: tensor<2x8xf32>) -> tensor<2x8xf32> attributes {
        spmd.pipeline = #spmd.pipeline<version = 1, name = "forward", axis = "pp",
                                       layers = [1, 1], actions = ["F0 . .", ". . F0"]>} {
      %0 = spmd.to_stage %a : tensor<2x8xf32> -> tensor<8xf32>
      %1 = spmd.from_stages %0 : tensor<8xf32> -> tensor<2x8xf32>
      return %1 : tensor<2x8xf32>
    }
    ```
  }];
}

def Spmd_FromStagesOp : Spmd_StageBoundaryOp<"from_stages"> {
  let summary = "Stacks the tensors that the pipeline stages have";
  let description = [{
    Row s of the result is the input of stage s. This undoes `spmd.to_stage`.
  }];
}

def Spmd_ActionOp : Spmd_StageOp<"action"> {
  let summary = "Looks up what this device's stage does in a tick";
  let description = [{
    The operand is the counter of the function's loop over all ticks. The first nine
    fields are trip counts, and are 0 in a tick that does other work.

    | field | meaning |
    | --- | --- |
    | `embeds` | 1 before the forward pass of the first chunk. |
    | `forward_layers` | The layers to take forward. |
    | `ends_forward` | 1 after the forward pass of the last chunk, unless the stages share the loss. |
    | `computes_loss` | 1 before the backward pass of the last chunk, or with `ends_forward` if there is none. A shared loss has a tick of its own. |
    | `backward_layers` | The layers to take backward. |
    | `ends_backward` | 1 after the backward pass of the first chunk. |
    | `weight_layers` | The layers whose weights get their gradients, if that is done apart. |
    | `holds_output` | 1 after the tick of the last chunk's forward pass, if the stages share the loss. |
    | `holds_gradient` | 1 before the backward pass of the last chunk, if they do. |
    | `microbatch` | The number of the micro-batch. |
    | `loss_microbatch` | That of the micro-batch whose loss is computed. |
    | `first_layer` | The number of the chunk's first layer in the model. |
    | `weight_row` | Its number among the layers of this stage. |
    | `activation_row` | Where a ring buffer keeps its activations for the backward pass. |
    | `cotangent_row` | Where another keeps what the gradients of its weights need. |
    | `output_row` | Where a third keeps the last chunk's output for the loss. |
  }];
  let arguments = (ins Spmd_ActionField:$field, Index:$tick);
  let results = (outs Index:$result);
  let assemblyFormat = "$field `at` $tick attr-dict";
}

def Spmd_TransferOp : Spmd_StageOp<"transfer",
    [Spmd_CollectiveOpInterface, AllTypesMatch<["input", "result"]>]> {
  let summary = "Passes a tensor on to the next pipeline stage, or back to the one before";
  let description = [{
    A stage sends its input if it ran a pass in that direction in the tick before, and
    that pass goes on in another chunk. It also passes on the output or the gradient of a
    shared loss. Where nothing arrives, the result is unspecified. Only the two ends of a
    transfer wait for each other. It runs beside the ops that follow it, loops included,
    until its result is read.

    ```mlir
    spmd.mesh @m = <pp = 2>
    func.func @relay(%a: tensor<8xf32>) -> tensor<2x8xf32> attributes {
        spmd.pipeline = #spmd.pipeline<version = 1, name = "forward", axis = "pp",
                                       layers = [1, 1], actions = ["F0 . .", ". . F0"]>} {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c3 = arith.constant 3 : index
      %0 = scf.for %tick = %c0 to %c3 step %c1 iter_args(%x = %a) -> tensor<8xf32> {
        %layers = spmd.action forward_layers at %tick
        %received = spmd.transfer forward %x at %tick : tensor<8xf32>
        scf.yield %received : tensor<8xf32>
      }
      %1 = spmd.from_stages %0 : tensor<8xf32> -> tensor<2x8xf32>
      return %1 : tensor<2x8xf32>
    }
    ```
  }];
  let arguments = (ins Spmd_Tensor:$input, Index:$tick, UnitAttr:$backward);
  let results = (outs Spmd_Tensor:$result);
  let assemblyFormat = "(`backward` $backward^):(`forward`)? $input `at` $tick attr-dict `:` type($input)";
  let extraClassDeclaration = [{
    Phase getDirection() { return getBackward() ? Phase::Backward : Phase::Forward; }
    Axes getGroup(const Mesh &mesh);
    CollectiveKind getKind() { return CollectiveKind::Permute; }
    // It always has a call of its own, which always overlaps.
    bool getJoined() { return false; }
    void setJoined(bool) {}
    bool getAsync() { return true; }
    void setAsync(bool) {}
  }];
}

#endif // SPMD_DIALECT_SPMDSTAGEOPS_TD
