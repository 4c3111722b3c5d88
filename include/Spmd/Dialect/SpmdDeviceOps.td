//===- SpmdDeviceOps.td - Ops of the per-device program ----*- tablegen -*-===//

#ifndef SPMD_DIALECT_SPMDDEVICEOPS_TD
#define SPMD_DIALECT_SPMDDEVICEOPS_TD

include "Spmd/Dialect/SpmdAttrs.td"
include "Spmd/Dialect/SpmdInterfaces.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

// Collectives have no memory effect: every device runs the same program, so
// all of them drop or merge the same ones.
class Spmd_DeviceOp<string mnemonic, list<Trait> traits = []>
    : Spmd_Op<mnemonic, traits # [NoMemoryEffect,
                                  DeclareOpInterfaceMethods<SymbolUserOpInterface>]>;

class Spmd_CollectiveOp<string mnemonic, string kind, list<Trait> traits = []>
    : Spmd_DeviceOp<mnemonic, traits # [Spmd_CollectiveOpInterface]> {
  let results = (outs Spmd_Tensor:$result);
  let extraClassDeclaration = [{
    Axes getGroup(const Mesh &mesh);
    CollectiveKind getKind() { return CollectiveKind::}] # kind # "; }";
}

def Spmd_CoordinateOp : Spmd_DeviceOp<"coordinate", [AlwaysSpeculatable]> {
  let summary = "This device's position over some axes";
  let description = [{
    ```mlir
    spmd.mesh @m = <x = 2, y = 4>
    func.func @where() -> index {
      %0 = spmd.coordinate @m {y, x}  // 2 * y + x
      return %0 : index
    }
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$mesh, Spmd_AxesAttr:$axes);
  let results = (outs Index:$result);
  let assemblyFormat = "$mesh `` $axes attr-dict";
}

def Spmd_SliceOp : Spmd_DeviceOp<"slice", [AlwaysSpeculatable]> {
  let summary = "Keeps this device's block of a tensor, without communication";
  let description = [{
    Each dimension is split over its axes. Where a block runs past the end, the
    rest of it is padding, whose value is unspecified.

    ```mlir
    spmd.mesh @m = <x = 2>
    func.func @mine(%a: tensor<5x8xf32>) -> tensor<3x8xf32> {
      %0 = spmd.slice %a @m [{x}, {} ] : tensor<5x8xf32> -> tensor<3x8xf32>
      return %0 : tensor<3x8xf32>
    }
    ```
  }];
  let arguments = (ins Spmd_Tensor:$input, FlatSymbolRefAttr:$mesh, Spmd_AxesArrayAttr:$dims);
  let results = (outs Spmd_Tensor:$result);
  let assemblyFormat = [{
    $input $mesh custom<Dims>($dims) attr-dict `:` type($input) `->` type($result)
  }];
}

def Spmd_AllReduceOp : Spmd_CollectiveOp<"all_reduce", "AllReduce",
    [AllTypesMatch<["input", "result"]>]> {
  let summary = "Combines the tensors of a group, and gives each member the result";
  let description = [{
    A group is the devices that differ only along the given axes. All members
    get the same bits.

    Any collective may be marked `joined`. It then shares one call with the op
    before it, provided that is a collective of the same kind, group and
    combiner, and no result of the call is needed by it.

    A call whose first op is marked `async` starts where it stands, and is waited
    for where a result of it is first read, or else before the next loop or
    branch, or at the end of its block.

    ```mlir
    spmd.mesh @m = <x = 2>
    func.func @total(%a: tensor<8xf32>) -> tensor<8xf32> {
      %0 = spmd.all_reduce sum %a @m {x} : tensor<8xf32>
      return %0 : tensor<8xf32>
    }
    ```
  }];
  let arguments = (ins Spmd_Tensor:$input, FlatSymbolRefAttr:$mesh, Spmd_AxesAttr:$axes,
                       Spmd_Combiner:$combiner, UnitAttr:$joined, UnitAttr:$async);
  let assemblyFormat = [{
    $combiner $input $mesh `` $axes (`joined` $joined^)?
    (`async` $async^)? attr-dict `:` type($input)
  }];
}

def Spmd_AllGatherOp : Spmd_CollectiveOp<"all_gather", "AllGather"> {
  let summary = "Concatenates the tensors of a group";
  let description = [{
    Each dimension grows by the size of its axes.

    ```mlir
    spmd.mesh @m = <x = 2, y = 4>
    func.func @whole(%a: tensor<4x2xf32>) -> tensor<8x8xf32> {
      %0 = spmd.all_gather %a @m [{x}, {y} ] : tensor<4x2xf32> -> tensor<8x8xf32>
      return %0 : tensor<8x8xf32>
    }
    ```
  }];
  let arguments = (ins Spmd_Tensor:$input, FlatSymbolRefAttr:$mesh, Spmd_AxesArrayAttr:$dims,
                       UnitAttr:$joined, UnitAttr:$async);
  let assemblyFormat = [{
    $input $mesh custom<Dims>($dims) (`joined` $joined^)?
    (`async` $async^)? attr-dict `:` type($input) `->` type($result)
  }];
}

def Spmd_ReduceScatterOp : Spmd_CollectiveOp<"reduce_scatter", "ReduceScatter"> {
  let summary = "Combines the tensors of a group, and gives each member a block";
  let description = [{
    Each dimension shrinks by the size of its axes, which must divide it.

    ```mlir
    spmd.mesh @m = <x = 2>
    func.func @share(%a: tensor<8x8xf32>) -> tensor<4x8xf32> {
      %0 = spmd.reduce_scatter sum %a @m [{x}, {} ] : tensor<8x8xf32> -> tensor<4x8xf32>
      return %0 : tensor<4x8xf32>
    }
    ```
  }];
  let arguments = (ins Spmd_Tensor:$input, FlatSymbolRefAttr:$mesh, Spmd_AxesArrayAttr:$dims,
                       Spmd_Combiner:$combiner, UnitAttr:$joined, UnitAttr:$async);
  let assemblyFormat = [{
    $combiner $input $mesh custom<Dims>($dims) (`joined` $joined^)?
    (`async` $async^)? attr-dict `:` type($input) `->` type($result)
  }];
}

class Spmd_ExchangeOp<string mnemonic, string kind> : Spmd_CollectiveOp<mnemonic, kind, [
    Spmd_ExchangeOpInterface, AllTypesMatch<["dest", "result"]>]> {
  let arguments = (ins Spmd_Tensor:$dest, Variadic<Spmd_Tensor>:$sources,
                       FlatSymbolRefAttr:$mesh, Spmd_RoutesAttr:$routes,
                       UnitAttr:$joined, UnitAttr:$async);
  let assemblyFormat = [{
    $sources `into` $dest $mesh custom<Routes>($routes) (`joined` $joined^)?
    (`async` $async^)? attr-dict `:` type($sources) `->` type($dest)
  }];
}

def Spmd_AllToAllOp : Spmd_ExchangeOp<"all_to_all", "AllToAll"> {
  let summary = "Moves elements to the devices that need them, in one call";
  let description = [{
    Each source has a route for each dimension, which says which of its elements
    go where in the result. Elements that nothing reaches keep the value of
    `dest`. Pieces may be unequal, and what stays on a device is not sent.

    ```mlir
    spmd.mesh @m = <x = 2>
    func.func @rows_to_columns(%a: tensor<4x8xf32>) -> tensor<8x4xf32> {
      %empty = tensor.empty() : tensor<8x4xf32>
      %0 = spmd.all_to_all %a into %empty @m
          [<count = 8, from = {x}, to = {}>, <count = 8, from = {}, to = {x}>]
          : tensor<4x8xf32> -> tensor<8x4xf32>
      return %0 : tensor<8x4xf32>
    }
    ```
  }];
}

def Spmd_CollectivePermuteOp : Spmd_ExchangeOp<"collective_permute", "Permute"> {
  let summary = "Moves elements between pairs of devices";
  let description = [{
    It has the result of `spmd.all_to_all`, but takes rounds in each of which a
    device sends to one peer and receives from one. Moving whole shards takes
    one round, and the halos here take two.

    ```mlir
    spmd.mesh @m = <x = 4>
    func.func @halos(%a: tensor<4xf32>, %zeros: tensor<6xf32>) -> tensor<6xf32> {
      %0 = spmd.collective_permute %a into %zeros @m
          [<count = 16, from = {x}, to = {x}, toStart = 1, advance = 4>]
          : tensor<4xf32> -> tensor<6xf32>
      return %0 : tensor<6xf32>
    }
    ```
  }];
}

def Spmd_RaggedAllToAllOp : Spmd_CollectiveOp<"ragged_all_to_all", "AllToAll",
    [AllTypesMatch<["dest", "result"]>, AllTypesMatch<["sends", "receives"]>]> {
  let summary = "Sends each member of a group a run of rows whose length is data";
  let description = [{
    Members are numbered by their coordinate over the axes. This device sends member i its
    rows from `sends[0, i]` up to `sends[1, i]`. What member i sends to it replaces the rows of
    `dest` from `receives[0, i]` up to `receives[1, i]`, which must be as many.
    `expected_rows` is how many the cost model expects the busiest member to move.

    ```mlir
    spmd.mesh @m = <x = 2>
    func.func @route(%rows: tensor<4x8xf32>, %slots: tensor<6x8xf32>,
                     %sends: tensor<2x2xi32>, %receives: tensor<2x2xi32>) -> tensor<6x8xf32> {
      %0 = spmd.ragged_all_to_all %rows[%sends] into %slots[%receives] @m {x}
          {expected_rows = 4} : tensor<4x8xf32>, tensor<2x2xi32> -> tensor<6x8xf32>
      return %0 : tensor<6x8xf32>
    }
    ```
  }];
  let arguments = (ins Spmd_Tensor:$input, StaticShapeTensorOf<[I32]>:$sends,
                       StaticShapeTensorOf<[I32]>:$receives, Spmd_Tensor:$dest,
                       FlatSymbolRefAttr:$mesh, Spmd_AxesAttr:$axes,
                       ConfinedAttr<I64Attr, [IntNonNegative]>:$expected_rows,
                       UnitAttr:$joined, UnitAttr:$async);
  let assemblyFormat = [{
    $input `[` $sends `]` `into` $dest `[` $receives `]` $mesh `` $axes (`async` $async^)?
    attr-dict `:` type($input) `,` type($sends) `->` type($dest)
  }];
}

#endif // SPMD_DIALECT_SPMDDEVICEOPS_TD
