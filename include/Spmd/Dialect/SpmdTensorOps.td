//===- SpmdTensorOps.td - What linalg cannot say -----------*- tablegen -*-===//

#ifndef SPMD_DIALECT_SPMDTENSOROPS_TD
#define SPMD_DIALECT_SPMDTENSOROPS_TD

include "Spmd/Dialect/SpmdAttrs.td"
include "Spmd/Dialect/SpmdInterfaces.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Spmd_GatherOp : Spmd_Op<"gather", [Pure, Spmd_LookupOpInterface]> {
  let summary = "Reads a table at computed indices";
  let extraClassDeclaration = "ValueRange getRows() { return (*this)->getResults(); }";
  let description = [{
    The maps take a position in the result to a position in each operand. In the
    table's map, symbol k stands for the element of index operand k; every other
    map result is a dimension. An index outside the table gives zero.

    ```mlir
    func.func @embed(%table: tensor<100x8xf32>, %ids: tensor<5xi32>) -> tensor<5x8xf32> {
      %0 = spmd.gather %table[%ids]
          maps [affine_map<(n, d)[id] -> (id, d)>, affine_map<(n, d) -> (n)>]
          : (tensor<100x8xf32>, tensor<5xi32>) -> tensor<5x8xf32>
      return %0 : tensor<5x8xf32>
    }
    ```
  }];
  let arguments = (ins Spmd_Tensor:$table, Variadic<Spmd_Tensor>:$indices,
                       AffineMapArrayAttr:$maps);
  let results = (outs Spmd_Tensor:$result);
  let assemblyFormat = [{
    $table `[` $indices `]` `maps` $maps attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

class Spmd_OpWithBody<string mnemonic, list<Trait> traits = []>
    : Spmd_Op<mnemonic, traits # [Pure, SingleBlock]> {
  let results = (outs Variadic<Spmd_Tensor>:$results);
  let regions = (region SizedRegion<1>:$region);
  let hasRegionVerifier = 1;
}

def Spmd_ScatterOp : Spmd_OpWithBody<"scatter", [AttrSizedOperandSegments, Spmd_LookupOpInterface]> {
  let summary = "Updates tables at computed indices";
  let extraClassDeclaration = "ValueRange getRows() { return getUpdates(); }";
  let description = [{
    The maps are as for `spmd.gather`, from a position in the updates. The body
    takes the old elements, then the updates, and yields the new elements.
    Updates apply in row-major order, and one outside the table is dropped.

    ```mlir
    func.func @add_rows(%table: tensor<100x8xf32>, %ids: tensor<5xi32>, %rows: tensor<5x8xf32>)
        -> tensor<100x8xf32> {
      %0 = spmd.scatter %rows into %table[%ids]
          maps [affine_map<(n, d)[id] -> (id, d)>, affine_map<(n, d) -> (n)>] {
      ^bb0(%old: f32, %update: f32):
        %sum = arith.addf %old, %update : f32
        spmd.yield %sum : f32
      } : (tensor<100x8xf32>, tensor<5xi32>, tensor<5x8xf32>) -> tensor<100x8xf32>
      return %0 : tensor<100x8xf32>
    }
    ```
  }];
  let arguments = (ins Variadic<Spmd_Tensor>:$tables, Variadic<Spmd_Tensor>:$indices,
                       Variadic<Spmd_Tensor>:$updates, AffineMapArrayAttr:$maps);
  let assemblyFormat = [{
    $updates `into` $tables `[` $indices `]` `maps` $maps $region attr-dict
    `:` functional-type(operands, results)
  }];
}

def Spmd_ReduceOp : Spmd_OpWithBody<"reduce", [SameVariadicOperandSize]> {
  let summary = "Reduces several tensors together";
  let description = [{
    Unlike a linalg reduction, the body promises to be associative, and the
    initial values to be neutral, so a reduced dimension may be sharded whatever
    the body does. The body takes one element of each input, then a later one.

    ```mlir
    func.func @xor(%a: tensor<4x8xi32>, %zero: tensor<i32>) -> tensor<4xi32> {
      %0 = spmd.reduce %a init %zero dims [1] {
      ^bb0(%x: i32, %y: i32):
        %z = arith.xori %x, %y : i32
        spmd.yield %z : i32
      } : (tensor<4x8xi32>, tensor<i32>) -> tensor<4xi32>
      return %0 : tensor<4xi32>
    }
    ```
  }];
  let arguments = (ins Variadic<Spmd_Tensor>:$inputs, Variadic<Spmd_Tensor>:$inits,
                       DenseI64ArrayAttr:$dims);
  let assemblyFormat = [{
    $inputs `init` $inits `dims` $dims $region attr-dict `:` functional-type(operands, results)
  }];
}

def Spmd_ScanOp : Spmd_OpWithBody<"scan", [SameVariadicOperandSize]> {
  let summary = "A running reduction along one dimension";
  let description = [{
    Element i of a result combines the initial value with elements 0 to i, or
    with `reverse`, the last to i. The body and the initial values are as for
    `spmd.reduce`.

    ```mlir
    func.func @running_sum(%a: tensor<8xf32>, %zero: tensor<f32>) -> tensor<8xf32> {
      %0 = spmd.scan %a init %zero dim 0 {
      ^bb0(%x: f32, %y: f32):
        %z = arith.addf %x, %y : f32
        spmd.yield %z : f32
      } : (tensor<8xf32>, tensor<f32>) -> tensor<8xf32>
      return %0 : tensor<8xf32>
    }
    ```
  }];
  let arguments = (ins Variadic<Spmd_Tensor>:$inputs, Variadic<Spmd_Tensor>:$inits,
                       I64Attr:$dim, UnitAttr:$reverse);
  let assemblyFormat = [{
    $inputs `init` $inits `dim` $dim (`reverse` $reverse^)? $region attr-dict
    `:` functional-type(operands, results)
  }];
}

def Spmd_SortOp : Spmd_OpWithBody<"sort"> {
  let summary = "Sorts several tensors together, stably";
  let description = [{
    The body takes one element of each input, then another of each, and yields
    whether the first belongs strictly before the second. Results that are
    shorter along `dim` keep the leading elements, which makes a top-k.

    ```mlir
    func.func @top_two(%a: tensor<8xf32>) -> tensor<2xf32> {
      %0 = spmd.sort %a dim 0 {
      ^bb0(%x: f32, %y: f32):
        %before = arith.cmpf ogt, %x, %y : f32
        spmd.yield %before : i1
      } : (tensor<8xf32>) -> tensor<2xf32>
      return %0 : tensor<2xf32>
    }
    ```
  }];
  let arguments = (ins Variadic<Spmd_Tensor>:$inputs, I64Attr:$dim);
  let assemblyFormat = [{
    $inputs `dim` $dim $region attr-dict `:` functional-type(operands, results)
  }];
}

def Spmd_AttentionOp : Spmd_Op<"attention", [
    Pure, AttrSizedOperandSegments, DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Scaled dot-product attention, or its gradient, with no stored scores";
  let description = [{
    Its loops are any number for the batch and the heads, and then those over
    the queries, the keys, the depth of a key and the depth of a value. `maps`
    takes them to each operand and then to each result. With grouped heads, the
    key and the value lack one loop of the batch. For each query and key,

        score = scale * dot(query, key)
        score = cap * tanh(score / cap)       unless cap is 0
        score = allowed ? score + bias : fill

    A pair is allowed if the query's position less the key's is from
    `min_distance` to `max_distance`, their two segments are equal, and every mask
    is true. So `min_distance = 0` is a causal mask, and `max_distance` makes that
    a sliding window. `fill` is at most -10000, and is minus infinity if absent.

    The results are `softmax(score) * value`, and the maximum and the sum of that
    softmax. Those two make the log-sum-exp, and are f32 at least. With `backward`,
    which takes the three results and the gradient of the first, the results are
    the gradients of the query, the key, the value and optionally the bias. Each is
    summed over the loops of the batch that it lacks.

    In a per-device program, `queries` and `keys` give the positions. A gradient is
    `unique` if no two devices compute the same part, so that its sums may take any order.

    ```mlir
    #query = affine_map<(h, q, k, d, e) -> (h, q, d)>
    #key = affine_map<(h, q, k, d, e) -> (h, k, d)>
    #value = affine_map<(h, q, k, d, e) -> (h, k, e)>
    #output = affine_map<(h, q, k, d, e) -> (h, q, e)>
    #row = affine_map<(h, q, k, d, e) -> (h, q)>
    !heads = tensor<4x128x16xf32>
    func.func @causal(%q: !heads, %k: !heads, %v: !heads) -> !heads {
      %output, %maximum, %sum = spmd.attention %q, %k, %v
          maps [#query, #key, #value, #output, #row, #row]
          {scale = 0.25 : f64, min_distance = 0 : i64}
          : (!heads, !heads, !heads) -> (!heads, tensor<4x128xf32>, tensor<4x128xf32>)
      return %output : !heads
    }
    ```
  }];
  let arguments = (ins
    Spmd_Tensor:$query, Spmd_Tensor:$key, Spmd_Tensor:$value,
    Variadic<Spmd_Tensor>:$backward, Optional<Spmd_Tensor>:$bias,
    Variadic<Spmd_Tensor>:$segments, Variadic<Spmd_Tensor>:$masks,
    AffineMapArrayAttr:$maps,
    DefaultValuedAttr<F64Attr, "1.0">:$scale, DefaultValuedAttr<F64Attr, "0.0">:$cap,
    OptionalAttr<F64Attr>:$fill,
    OptionalAttr<I64Attr>:$min_distance, OptionalAttr<I64Attr>:$max_distance,
    OptionalAttr<FlatSymbolRefAttr>:$mesh,
    OptionalAttr<Spmd_PositionsAttr>:$queries, OptionalAttr<Spmd_PositionsAttr>:$keys,
    UnitAttr:$unique);
  let results = (outs Variadic<Spmd_Tensor>:$results);
  let assemblyFormat = [{
    $query `,` $key `,` $value (`backward` `(` $backward^ `)`)? (`bias` `(` $bias^ `)`)?
    (`segments` `(` $segments^ `)`)? (`masks` `(` $masks^ `)`)?
    `maps` $maps attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def Spmd_OpaqueOp : Spmd_Op<"opaque", [DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "A StableHLO op that only XLA can run, such as a custom call or an FFT";
  let description = [{
    It keeps the op's name and attributes for `--spmd-to-stablehlo`. `signature` has the
    element types of the original operands and results. A complex tensor among them is
    two tensors here, its real and its imaginary part, and a token is none.

    `factors` numbers the dimensions of each operand and then of each result.
    Dimensions with one number are split alike, and one with -1 stays whole. The
    results are sums over a factor that they lack. The first `mapped` dimensions of
    every tensor come from a `shard_map`: the original op lacks them, and runs once
    for each of their indices.

    Ops with `effects` keep their order, and one with `once` runs on the first device alone.

    ```mlir
    func.func @factor(%a: tensor<8x4x4xf32>) -> tensor<8x4x4xf32> {
      %0 = spmd.opaque "stablehlo.cholesky"(%a) {lower = true} as (f32) -> f32
          factors [array<i64: 0, -1, -1>, array<i64: 0, -1, -1>]
          : (tensor<8x4x4xf32>) -> tensor<8x4x4xf32>
      return %0 : tensor<8x4x4xf32>
    }
    ```
  }];
  let arguments = (ins Variadic<Spmd_Tensor>:$inputs, StrAttr:$opName,
                       DictionaryAttr:$opAttrs, TypeAttrOf<FunctionType>:$signature,
                       TypedArrayAttrBase<DenseI64ArrayAttr, "factors of each tensor">:$factors,
                       DefaultValuedAttr<I64Attr, "0">:$mapped,
                       UnitAttr:$effects, UnitAttr:$once);
  let results = (outs Variadic<Spmd_Tensor>:$results);
  let assemblyFormat = [{
    $opName `(` $inputs `)` $opAttrs `as` $signature `factors` $factors attr-dict
    `:` functional-type(operands, results)
  }];
  let extraClassDeclaration = [{
    /// For messages: "'stablehlo.fft'", or "'stablehlo.custom_call @target'".
    std::string describe();
    /// What the evaluator and our own back ends say of it.
    std::string describeRefusal();
    /// How many tensors stand for an element type of the signature.
    static unsigned countParts(Type type);
  }];
  let hasVerifier = 1;
}

def Spmd_YieldOp : Spmd_Op<"yield", [
    Pure, Terminator, ParentOneOf<["ScatterOp", "ReduceOp", "ScanOp", "SortOp"]>]> {
  let summary = "Ends the body of a scatter, reduce, scan or sort";
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

#endif // SPMD_DIALECT_SPMDTENSOROPS_TD
