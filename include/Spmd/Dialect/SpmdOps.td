//===- SpmdOps.td - Annotations, and all other ops ---------*- tablegen -*-===//

#ifndef SPMD_DIALECT_SPMDOPS_TD
#define SPMD_DIALECT_SPMDOPS_TD

include "Spmd/Dialect/SpmdAttrs.td"
include "Spmd/Dialect/SpmdDeviceOps.td"
include "Spmd/Dialect/SpmdExpertOps.td"
include "Spmd/Dialect/SpmdStageOps.td"
include "Spmd/Dialect/SpmdTensorOps.td"

def Spmd_MeshOp : Spmd_Op<"mesh", [Symbol, HasParent<"ModuleOp">]> {
  let summary = "Declares a mesh of devices";
  let description = [{
    ```mlir
    spmd.mesh @m = <dp = 2, tp = 4>
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, Spmd_MeshAttr:$axes);
  let assemblyFormat = "$sym_name `=` $axes attr-dict";
}

class Spmd_AnnotationOp<string mnemonic> : Spmd_Op<mnemonic, [
    Pure, AllTypesMatch<["input", "result"]>,
    DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let arguments = (ins Spmd_Tensor:$input, Spmd_ShardingAttr:$sharding);
  let results = (outs Spmd_Tensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `to` qualified($sharding)";
}

def Spmd_ConstraintOp : Spmd_AnnotationOp<"constraint"> {
  let summary = "Pins the sharding of an intermediate value";
  let description = [{
    The result is the input, with the given sharding. If the result is unused,
    the constraint applies to the later uses of the input.

    ```mlir
    spmd.mesh @m = <x = 2>
    func.func @pin(%a: tensor<8x8xf32>) -> tensor<8x8xf32> {
      %0 = spmd.constraint %a : tensor<8x8xf32> to #spmd.row<@m, x>
      return %0 : tensor<8x8xf32>
    }
    ```
  }];
}

def Spmd_ReshardOp : Spmd_AnnotationOp<"reshard"> {
  let summary = "Changes the sharding of a value";
  let description = [{
    Planning leaves one wherever a use needs another sharding than its value
    has. In a program that is not planned yet, it acts as a constraint.

    ```mlir
    spmd.mesh @m = <x = 2>
    func.func @move(%a: tensor<8x8xf32> {spmd.sharding = #spmd.row<@m, x>}) -> tensor<8x8xf32> {
      %0 = spmd.reshard %a : tensor<8x8xf32> to #spmd.column<@m, x>
      return %0 : tensor<8x8xf32>
    }
    ```
  }];
}

def Spmd_ShardingGroupOp : Spmd_Op<"sharding_group", [Pure,
    AllTypesMatch<["first", "firstResult"]>, AllTypesMatch<["second", "secondResult"]>,
    AllShapesMatch<["first", "second"]>]> {
  let summary = "Gives two values of one shape the same sharding";
  let description = [{
    Each result is its input. A sharding that reaches either input spreads to the
    other, and both results have it.

    ```mlir
    func.func @alike(%a: tensor<8xf32>, %b: tensor<8xi32>) -> tensor<8xi32> {
      %0:2 = spmd.sharding_group %a, %b : tensor<8xf32>, tensor<8xi32>
      return %0#1 : tensor<8xi32>
    }
    ```
  }];
  let arguments = (ins Spmd_Tensor:$first, Spmd_Tensor:$second);
  let results = (outs Spmd_Tensor:$firstResult, Spmd_Tensor:$secondResult);
  let assemblyFormat = "$first `,` $second attr-dict `:` type($first) `,` type($second)";
}

def Spmd_BarrierOp : Spmd_Op<"barrier", [Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = "Hides where a value came from";
  let description = [{
    The result is the input, but work on one is not merged with the same work on
    the other. That keeps a deliberate recomputation.

    ```mlir
    func.func @again(%a: tensor<8xf32>) -> tensor<8xf32> {
      %0 = spmd.barrier %a : tensor<8xf32>
      return %0 : tensor<8xf32>
    }
    ```
  }];
  let arguments = (ins Spmd_Tensor:$input);
  let results = (outs Spmd_Tensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($input)";
}

#endif // SPMD_DIALECT_SPMDOPS_TD
