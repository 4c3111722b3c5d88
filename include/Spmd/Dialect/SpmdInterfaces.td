//===- SpmdInterfaces.td - Interfaces of our ops -----------*- tablegen -*-===//

#ifndef SPMD_DIALECT_SPMDINTERFACES_TD
#define SPMD_DIALECT_SPMDINTERFACES_TD

include "mlir/IR/Interfaces.td"

def Spmd_CollectiveOpInterface : OpInterface<"CollectiveOpInterface"> {
  let cppNamespace = "::mlir::spmd";
  let description = [{An op at which devices communicate.}];
  let methods = [
    InterfaceMethod<"", "::mlir::spmd::CollectiveKind", "getKind">,
    InterfaceMethod<"The axes along which the devices of one group differ, sorted.",
                    "::mlir::spmd::Axes", "getGroup", (ins "const ::mlir::spmd::Mesh &":$mesh)>,
    InterfaceMethod<"How it reduces. One that only moves elements gives a sum.",
                    "::mlir::spmd::Combiner", "getCombiner", (ins), "",
                    "return ::mlir::spmd::Combiner::Sum;">,
    InterfaceMethod<"Whether it asks to share a call with the op before it.",
                    "bool", "getJoined">,
    InterfaceMethod<"", "void", "setJoined", (ins "bool":$joined)>,
    InterfaceMethod<"Whether the ops after it may run before it ends.", "bool", "getAsync">,
    InterfaceMethod<"", "void", "setAsync", (ins "bool":$async)>,
  ];
  let extraClassDeclaration = [{
    /// Whether it combines elements, and does not only move them.
    bool reduces() {
      return getKind() == CollectiveKind::AllReduce ||
             getKind() == CollectiveKind::ReduceScatter;
    }
  }];
}

def Spmd_LookupOpInterface : OpInterface<"LookupOpInterface"> {
  let cppNamespace = "::mlir::spmd";
  let description = [{An op that reads or updates its first operand at computed indices.}];
  let methods = [
    InterfaceMethod<"", "::mlir::MutableOperandRange", "getIndicesMutable">,
    InterfaceMethod<"The table's map, and then that of each index.", "::mlir::ArrayAttr", "getMaps">,
    InterfaceMethod<"The rows that it reads from or writes to each table. Their shape is that of its loops.",
                    "::mlir::ValueRange", "getRows">,
  ];
}

def Spmd_ExchangeOpInterface : OpInterface<"ExchangeOpInterface"> {
  let cppNamespace = "::mlir::spmd";
  let description = [{A collective that moves elements along routes.}];
  let methods = [
    InterfaceMethod<"", "::mlir::OperandRange", "getSources">,
    InterfaceMethod<"", "::mlir::TypedValue<::mlir::RankedTensorType>", "getDest">,
    InterfaceMethod<"", "::mlir::ArrayAttr", "getRoutes">,
  ];
}

#endif // SPMD_DIALECT_SPMDINTERFACES_TD
