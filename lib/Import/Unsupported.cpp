//===- Unsupported.cpp - What to say of an op that is not read ------------===//

#include "Syntax.h"

#include "llvm/ADT/StringSwitch.h"

using namespace mlir;

static constexpr StringLiteral kDynamicAdvice =
    "it comes from a dynamic shape; export the program for fixed sizes";

StringRef spmd::adviseOnCustomCall(StringRef target) {
  return llvm::StringSwitch<StringRef>(target)
      .Case("shape_assertion", kDynamicAdvice)
      .StartsWith("stablehlo.dynamic_", kDynamicAdvice)
      .Cases({"Sharding", "SPMDFullToShardShape", "SPMDShardToFullShape"},
             "it is GSPMD's; export with jax_use_shardy_partitioner on")
      .Default("");
}

std::string spmd::describeUnsupportedOp(StringRef name, StringAttr target) {
  StringRef callee = target ? target.getValue() : "";
  StringRef advice =
      llvm::StringSwitch<StringRef>(name.split('.').second)
          .Case("custom_call", adviseOnCustomCall(callee))
          .Case("rng", "use jax.random, whose keys are explicit")
          .Case("replica_id", "pmap's replicas are not read; use shard_map")
          .StartsWith("dynamic_", kDynamicAdvice)
          .Case("real_dynamic_slice", kDynamicAdvice)
          .Default("express it with the ops listed in docs/importing.md");
  return ("'" + name + (target ? " @" : "") + callee +
          "' is not supported: " + advice)
      .str();
}
