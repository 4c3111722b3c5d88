//===- SpmdAttrs.td - Meshes, axes and shardings -----------*- tablegen -*-===//

#ifndef SPMD_DIALECT_SPMDATTRS_TD
#define SPMD_DIALECT_SPMDATTRS_TD

include "Spmd/Dialect/SpmdDialect.td"
include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/IR/EnumAttr.td"

class Spmd_Attr<string name, string attrMnemonic> : AttrDef<Spmd_Dialect, name> {
  let mnemonic = attrMnemonic;
}

def Spmd_Combiner : I32EnumAttr<"Combiner", "how partial values combine", [
    I32EnumAttrCase<"Sum", 0, "sum">,
    I32EnumAttrCase<"Max", 1, "max">,
    I32EnumAttrCase<"Min", 2, "min">,
    I32EnumAttrCase<"Product", 3, "product">]> {
  let cppNamespace = "::mlir::spmd";
}

def Spmd_Phase : I32Enum<"Phase", "a half of a training step", [
    I32EnumCase<"Forward", 0, "forward">,
    I32EnumCase<"Backward", 1, "backward">]> {
  let cppNamespace = "::mlir::spmd";
}

def Spmd_ActionField : I32EnumAttr<"ActionField", "a fact about what a stage does in a tick", [
    I32EnumAttrCase<"Embeds", 0, "embeds">,
    I32EnumAttrCase<"ForwardLayers", 1, "forward_layers">,
    I32EnumAttrCase<"EndsForward", 2, "ends_forward">,
    I32EnumAttrCase<"ComputesLoss", 3, "computes_loss">,
    I32EnumAttrCase<"BackwardLayers", 4, "backward_layers">,
    I32EnumAttrCase<"EndsBackward", 5, "ends_backward">,
    I32EnumAttrCase<"WeightLayers", 6, "weight_layers">,
    I32EnumAttrCase<"Microbatch", 7, "microbatch">,
    I32EnumAttrCase<"FirstLayer", 8, "first_layer">,
    I32EnumAttrCase<"WeightRow", 9, "weight_row">,
    I32EnumAttrCase<"ActivationRow", 10, "activation_row">,
    I32EnumAttrCase<"CotangentRow", 11, "cotangent_row">,
    I32EnumAttrCase<"OutputRow", 12, "output_row">,
    I32EnumAttrCase<"HoldsOutput", 13, "holds_output">,
    I32EnumAttrCase<"HoldsGradient", 14, "holds_gradient">,
    I32EnumAttrCase<"LossMicrobatch", 15, "loss_microbatch">]> {
  let cppNamespace = "::mlir::spmd";
}

def Spmd_MeshAttr : Spmd_Attr<"Mesh", "mesh"> {
  let summary = "Named axes and their sizes";
  let description = [{
    Devices are numbered row-major over the axes. Names are distinct, sizes are
    positive, and a mesh has at most 16 axes and 65,536 devices.
  }];
  let parameters = (ins ArrayRefParameter<"StringAttr">:$names,
                        ArrayRefParameter<"int64_t">:$sizes);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

def Spmd_AxisAttr : Spmd_Attr<"Axis", "axis"> {
  let summary = "A mesh axis, or a part of one";
  let description = [{
    `x` is a whole axis. `x:(2)4` sees `x` as a product `2 * 4 * rest`, major to
    minor, and is its middle term. `size` is 0 for a whole axis. A name that is
    no identifier is quoted.
  }];
  let parameters = (ins "StringAttr":$name, "int64_t":$preSize, "int64_t":$size);
  let hasCustomAssemblyFormat = 1;
}

def Spmd_AxesAttr : Spmd_Attr<"Axes", "axes"> {
  let summary = "A list of axes, major to minor";
  let description = [{
    `{x, y}`. On a dimension of a sharding, a final `?` leaves the list open for
    the compiler to extend: `{x, ?}`, `{?}`. A priority may follow it there, as
    in `{x}p1`. Propagation spreads the dimensions of priority 0, the default,
    before it looks at those of priority 1, and so on.
  }];
  let parameters = (ins ArrayRefParameter<"AxisAttr">:$axes, "bool":$open, "unsigned":$priority);
  let builders = [AttrBuilder<(ins "ArrayRef<AxisAttr>":$axes, "bool":$open),
                              [{ return $_get($_ctxt, axes, open, 0); }]>];
  let extraClassDeclaration = [{
    /// Parses a dimension of a sharding, which may have a priority.
    static ParseResult parseDimension(AsmParser &parser, AxesAttr &axes);
  }];
  let hasCustomAssemblyFormat = 1;
}

def Spmd_AxesArrayAttr
    : TypedArrayAttrBase<Spmd_AxesAttr, "a list of axes for each dimension">;

def Spmd_ShardingAttr : Spmd_Attr<"Sharding", "sharding"> {
  let summary = "How a tensor lies on a mesh";
  let description = [{
    Each dimension lists the axes that split it. A dimension of n split p ways
    has blocks of ceil(n/p), so the last shards may be short or empty. The
    tensor is replicated over the axes that are not named, and no axis is named
    twice.

    `partial` lists axes over which each device holds one term of a `sum`,
    `max`, `min` or `product`. Integers compare as signed, and booleans as 0 and
    1. `replicated` lists axes that open dimensions must not take.

    `row`, `column` and `grid` split the first dimension, the last, or both, of
    a tensor of any rank.

    ```mlir
    spmd.mesh @m = <x = 2, y = 4>
    func.func private @spellings(
        tensor<8x8xf32> {spmd.sharding = #spmd.row<@m, x>},
        tensor<8x8xf32> {spmd.sharding = #spmd.column<@m, {x, y}>},
        tensor<8x8xf32> {spmd.sharding = #spmd.grid<@m, x, y>},
        tensor<8x8xf32> {spmd.sharding = #spmd.sharding<@m, [{y:(1)2}, {?} ], replicated {x}>},
        tensor<8x8xf32> {spmd.sharding = #spmd.sharding<@m, [{x}, {} ], partial sum {y}>})
    ```
  }];
  let parameters = (ins
    "FlatSymbolRefAttr":$mesh,
    ArrayRefParameter<"AxesAttr">:$dims,
    AttrParameter<"bool", "whether `dims` holds only the first and the last">:$anyRank,
    ArrayRefParameter<"AxisAttr">:$partial,
    "Combiner":$combiner,
    ArrayRefParameter<"AxisAttr">:$replicated);
  let hasCustomAssemblyFormat = 1;
  let extraClassDeclaration = [{
    /// The axes of each dimension of a tensor of that rank.
    SmallVector<AxesAttr> getDims(int64_t rank) const;
  }];
}

def Spmd_RouteAttr : Spmd_Attr<"Route", "route"> {
  let summary = "Where an exchange moves the indices of one dimension";
  let description = [{
    For each t below `count`, index `fromStart + t * fromStep` of the whole
    source goes to index `toStart + t * toStep` of the whole result. The device
    with coordinate c over `from` holds the c-th block of the source. The one
    with coordinate c over `to` gets the result from index `c * advance` on; an
    `advance` under the local size gives halos, and 0 stands for the local size.
  }];
  let parameters = (ins
    "int64_t":$count, "AxesAttr":$from, "AxesAttr":$to,
    DefaultValuedParameter<"int64_t", "0">:$fromStart,
    DefaultValuedParameter<"int64_t", "1">:$fromStep,
    DefaultValuedParameter<"int64_t", "0">:$toStart,
    DefaultValuedParameter<"int64_t", "1">:$toStep,
    DefaultValuedParameter<"int64_t", "0">:$advance);
  let assemblyFormat = "`<` struct(params) `>`";
}

def Spmd_RoutesAttr : TypedArrayAttrBase<
    TypedArrayAttrBase<Spmd_RouteAttr, "a route for each dimension">,
    "the routes of each source">;

def Spmd_PositionsAttr : Spmd_Attr<"Positions", "positions"> {
  let summary = "Where a device's queries or keys lie in the whole sequence";
  let description = [{
    On the device with coordinate c over `axes`, of n devices, index i has the
    position `start + stride * ((c + shift) mod n) + i`. An index whose position
    is not from 0 to `length` is padding.
  }];
  let parameters = (ins
    "int64_t":$length, "AxesAttr":$axes,
    DefaultValuedParameter<"int64_t", "0">:$stride,
    DefaultValuedParameter<"int64_t", "0">:$start,
    DefaultValuedParameter<"int64_t", "0">:$shift);
  let assemblyFormat = "`<` struct(params) `>`";
}

def Spmd_OrderAttr : Spmd_Attr<"Order", "order"> {
  let summary = "Where the program keeps the rows of a balanced dimension";
  let description = [{
    Index i of the user's tensor is index `places[i]` of dimension `dim` in the
    program, and the runtime moves it there and back. If there are `hot` rows, the
    dimension is `shards` equal blocks, each of which starts with a copy of them,
    and `places` names the copies in the first block. The `version` is 1.

    Here the program holds the user's rows 0, 2, 0 and 1:

    ```mlir
    func.func private @stored(tensor<4x8xf32> {spmd.order = #spmd.order<
        version = 1, dim = 0, shards = 2, hot = 1, places = dense<[0, 3, 1]> : tensor<3xi32>>})
    ```
  }];
  let parameters = (ins "int64_t":$version, "int64_t":$dim, "int64_t":$shards,
                        "int64_t":$hot, "ElementsAttr":$places);
  let assemblyFormat = "`<` struct(params) `>`";
  let extraClassDeclaration = [{
    /// The length of the dimension for the user, and in the program.
    int64_t getNumRows() const { return getPlaces().getNumElements(); }
    int64_t getNumPlaces() const { return getNumRows() + (getShards() - 1) * getHot(); }
  }];
}

def Spmd_StrategyAttr : Spmd_Attr<"Strategy", "strategy"> {
  let summary = "How a plan splits an op";
  let description = [{
    It is a sharding of the op's factors, which for a linalg op are its loops.
    Partial axes are those over which a sum stays pending through the op, and
    `linear` then says which of its sets of linear operands carries that sum.
    `routed` lists axes that split the experts, or the rows of a table, although
    they split the tokens too. Each token then travels to its expert and back.

    ```mlir
    spmd.mesh @m = <x = 2>
    func.func @planned(%a: tensor<8xf32>) -> tensor<8xf32> {
      %0 = spmd.barrier %a {spmd.strategy = #spmd.strategy<#spmd.sharding<@m, [{x} ]>>}
          : tensor<8xf32>
      return %0 : tensor<8xf32>
    }
    ```
  }];
  let parameters = (ins "ShardingAttr":$factors, DefaultValuedParameter<"unsigned", "0">:$linear,
                        OptionalParameter<"AxesAttr">:$routed);
  let builders = [AttrBuilder<(ins "ShardingAttr":$factors, "unsigned":$linear),
                              [{ return $_get($_ctxt, factors, linear, AxesAttr()); }]>];
  let assemblyFormat = [{
    `<` qualified($factors) (`routed` $routed^)? (`,` `linear` `=` $linear^)? `>`
  }];
}

def Spmd_PipelineAttr : Spmd_Attr<"Pipeline", "pipeline"> {
  let summary = "A pipeline schedule: what each stage does in each tick";
  let description = [{
    The mesh axis `axis` holds p stages. `layers` counts the layers of each chunk,
    in the order of the model, and chunk i is on stage i mod p. `actions` has a
    string for each stage, with a word for each tick. `F3` is the forward pass of
    micro-batch 3, `B3` its backward pass, and `W3` the gradients of the weights, if
    those are computed apart. `F3:1` is on the stage's second chunk, and `.` is an
    idle tick. `name` is what reports call the schedule, and `version` is 1.

    What a chunk gives to its neighbour travels during the next tick, and is used in
    the one after. The verifier checks that, and so that no stage waits for ever.

    The last stage computes the loss, unless `losses` names a stage for each
    micro-batch. The output of the last chunk then stays there for a tick, and goes
    on around the ring of stages to the one named, in ticks that no forward pass uses.
    The loss is computed in the tick after it arrives. Its gradient returns the same
    way, and stays for a tick before the backward pass.

    ```mlir
    spmd.mesh @m = <pp = 2>
    func.func private @staged() attributes {spmd.pipeline = #spmd.pipeline<
        version = 1, name = "1F1B", axis = "pp", layers = [3, 2], actions = [
        "F0 . .  . F1 . B0 . .  . B1",
        ".  . F0 . B0 . F1 . B1 . ."]>}
    ```
  }];
  let parameters = (ins "int64_t":$version, "StringAttr":$name, "StringAttr":$axis,
                        "DenseI64ArrayAttr":$layers, "ArrayAttr":$actions,
                        OptionalParameter<"DenseI64ArrayAttr">:$losses);
  let assemblyFormat = "`<` struct(params) `>`";
}

def Spmd_LayoutAttr : Spmd_Attr<"Layout", "layout"> {
  let summary = "A layout that the planner compiled, and its modelled step";
  let description = [{
    `options` are those with which to get it again. The times are in seconds, and
    add up to the step. It is a result, and no pass acts on it.

    ```mlir
    func.func private @searched() attributes {spmd.layouts = [#spmd.layout<
        options = "mesh=x:8 microbatches=2", compute = 2.0, recomputation = 0.5,
        communication = 0.25, bubble = 0.0, peak_bytes = 4096>]}
    ```
  }];
  let parameters = (ins "StringAttr":$options, "FloatAttr":$compute, "FloatAttr":$recomputation,
                        "FloatAttr":$communication, "FloatAttr":$bubble, "int64_t":$peak_bytes);
  let assemblyFormat = "`<` struct(params) `>`";
}

def Spmd_CostAttr : Spmd_Attr<"Cost", "cost"> {
  let summary = "The modelled cost of a plan";
  let description = [{
    It holds the seconds that the planner's cost model gives the plan, and a lower
    bound on those of any plan that the planner could have chosen. It is a result,
    and no pass acts on it.

    ```mlir
    func.func private @priced() attributes {
        spmd.cost = #spmd.cost<seconds = 2.0e-3, lower_bound = 1.5e-3>}
    ```
  }];
  let parameters = (ins "FloatAttr":$seconds, "FloatAttr":$lowerBound);
  let builders = [AttrBuilder<(ins "double":$seconds, "double":$lowerBound), [{
    Type type = Float64Type::get($_ctxt);
    return $_get($_ctxt, FloatAttr::get(type, seconds), FloatAttr::get(type, lowerBound));
  }]>];
  let assemblyFormat = "`<` `seconds` `=` $seconds `,` `lower_bound` `=` $lowerBound `>`";
  let genVerifyDecl = 1;
}

def Spmd_ClusterAttr : Spmd_Attr<"Cluster", "cluster"> {
  let summary = "The devices and links that price a plan";
  let description = [{
    Its fields are those of a cluster file, and are checked as that file's are.

    ```mlir
    module attributes {spmd.cluster = #spmd.cluster<
        device = {flops = {f32 = 1.0e12}, memory = 8.0e9, memory_bandwidth = 1.0e11},
        links = [{bandwidth = 1.0e10, latency = 1.0e-5} ]>} {}
    ```
  }];
  let parameters = (ins "DictionaryAttr":$device, "ArrayAttr":$links);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

def Spmd_LoadAttr : Spmd_Attr<"Load", "load"> {
  let summary = "How the lookups in a table fall on the devices";
  let description = [{
    For each device, the fraction of the lookups that its rows are expected to
    get, in the user's order and in the balanced one, while `axes` split the table.

    ```mlir
    func.func private @skewed(tensor<4x8xf32> {spmd.load = #spmd.load<
        axes = {x}, before = [0.9, 0.1], after = [0.5, 0.5]>})
    ```
  }];
  let parameters = (ins "AxesAttr":$axes, "DenseF32ArrayAttr":$before, "DenseF32ArrayAttr":$after);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

def Spmd_OriginAttr : Spmd_Attr<"Origin", "origin"> {
  let summary = "What an op was in the user's program";
  let description = [{
    Its phase, what it does, the name of its result if that has one, and its line
    in the user's own code. In memory an origin is part of a location, so whatever
    is built from an op inherits it. In a saved module it is `spmd.origin`.

    ```mlir
    func.func @saved(%a: tensor<8xf32>) -> tensor<8xf32> {
      %0 = spmd.barrier %a {spmd.origin = #spmd.origin<forward "barrier" as "h" at "model.py:41">}
          : tensor<8xf32>
      return %0 : tensor<8xf32>
    }
    ```
  }];
  let parameters = (ins "Phase":$phase, StringRefParameter<>:$action,
                        StringRefParameter<"", [{""}]>:$name, StringRefParameter<>:$source);
  let assemblyFormat = "`<` $phase $action (`as` $name^)? `at` $source `>`";
}

#endif // SPMD_DIALECT_SPMDATTRS_TD
