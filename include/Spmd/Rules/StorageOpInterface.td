//===- StorageOpInterface.td - How results are stored ------*- tablegen -*-===//

#ifndef SPMD_RULES_STORAGEOPINTERFACE_TD
#define SPMD_RULES_STORAGEOPINTERFACE_TD

include "mlir/IR/Interfaces.td"

def StorageOpInterface : OpInterface<"StorageOpInterface"> {
  let cppNamespace = "::mlir::spmd";
  let description = [{
    The part of an op's rule that scheduling reads. It is apart from the sharding
    rule because it is asked far more often, and of per-device ops too.
  }];
  let methods = [InterfaceMethod<"", "::mlir::spmd::Storage", "getStorage">];
}

#endif // SPMD_RULES_STORAGEOPINTERFACE_TD
