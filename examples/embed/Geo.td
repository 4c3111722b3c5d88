//===- Geo.td - The host's dialect -------------------------*- tablegen -*-===//

include "Spmd/Rules/ShardableOpInterface.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Geo_Dialect : Dialect {
  let name = "geo";
  let cppNamespace = "::geo";
}

def Geo_Points : ConfinedType<2DTensorOf<[F32]>, [HasStaticShapePred]>;

def Geo_DistancesOp : Op<Geo_Dialect, "distances", [
    Pure, DeclareOpInterfaceMethods<ShardableOpInterface, ["buildLocal"]>]> {
  let summary = "The squared distance from each row of `lhs` to each row of `rhs`";
  let arguments = (ins Geo_Points:$lhs, Geo_Points:$rhs);
  let results = (outs Geo_Points:$result);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
}
