//===- Syntax.h - Parsers of StableHLO's and Shardy's text ------*- C++ -*-===//
//
// Both forms of an op are read into the generic form. A structured attribute
// becomes a dictionary, an enum a string, and a sharding one of ours.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_LIB_IMPORT_SYNTAX_H
#define SPMD_LIB_IMPORT_SYNTAX_H

#include "mlir/IR/OpImplementation.h"

namespace mlir::spmd {

/// Parses the custom form of the op that `state` names.
ParseResult parseStableHloOp(OpAsmParser &parser, OperationState &state);

/// Parses what follows an attribute's mnemonic.
Attribute parseShardyAttr(AsmParser &parser, StringRef mnemonic);

/// `<name = [1, 2], name = 3>`, as a dictionary.
Attribute parseFields(AsmParser &parser);

/// `[1, 2]`
ParseResult parseIntegers(AsmParser &parser, SmallVectorImpl<int64_t> &values);
/// `[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]`
Attribute parseConvolutionDims(AsmParser &parser);

/// Why a custom call of `target` cannot even be carried through, if it cannot.
StringRef adviseOnCustomCall(StringRef target);

/// Why an op that JAX emits cannot be imported, and what to do about it.
/// `target` is what a custom call calls.
std::string describeUnsupportedOp(StringRef name, StringAttr target = {});

} // namespace mlir::spmd

#endif // SPMD_LIB_IMPORT_SYNTAX_H
