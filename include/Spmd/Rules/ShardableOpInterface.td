//===- ShardableOpInterface.td - Ops that can be split -----*- tablegen -*-===//

#ifndef SPMD_RULES_SHARDABLEOPINTERFACE_TD
#define SPMD_RULES_SHARDABLEOPINTERFACE_TD

include "mlir/IR/Interfaces.td"

def ShardableOpInterface : OpInterface<"ShardableOpInterface"> {
  let cppNamespace = "::mlir::spmd";
  let description = [{
    An op that can be split across devices. One without this interface runs
    whole on every device.
  }];
  let methods = [
    InterfaceMethod<"Names the op's factors. Every pass reads this alone.",
                    "::mlir::spmd::ShardingRule", "getShardingRule">,
    InterfaceMethod<[{
        Builds one device's part of the op, and returns its results. By default
        it is the same op on the local operands, which serves for parallel
        factors and for products.
      }],
      "::llvm::SmallVector<::mlir::Value>", "buildLocal",
      (ins "::mlir::spmd::LocalBuilder &":$local), "",
      "return local.buildDefault();">,
  ];
}

#endif // SPMD_RULES_SHARDABLEOPINTERFACE_TD
