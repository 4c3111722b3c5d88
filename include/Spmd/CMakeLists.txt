# Where generated files go; MLIR's own macros would put them beside its headers.
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/Dialect ${CMAKE_CURRENT_BINARY_DIR}/Rules
  ${CMAKE_CURRENT_BINARY_DIR}/Conversion ${CMAKE_CURRENT_BINARY_DIR}/Export
  ${CMAKE_CURRENT_BINARY_DIR}/Report)

set(LLVM_TARGET_DEFINITIONS Dialect/SpmdOps.td)
mlir_tablegen(Dialect/SpmdDialect.h.inc -gen-dialect-decls -dialect=spmd)
mlir_tablegen(Dialect/SpmdDialect.cpp.inc -gen-dialect-defs -dialect=spmd)
mlir_tablegen(Dialect/SpmdAttrs.h.inc -gen-attrdef-decls -attrdefs-dialect=spmd)
mlir_tablegen(Dialect/SpmdAttrs.cpp.inc -gen-attrdef-defs -attrdefs-dialect=spmd)
mlir_tablegen(Dialect/SpmdOps.h.inc -gen-op-decls)
mlir_tablegen(Dialect/SpmdOps.cpp.inc -gen-op-defs)
mlir_tablegen(dialect.md -gen-dialect-doc -dialect=spmd)

set(LLVM_TARGET_DEFINITIONS Dialect/SpmdAttrs.td)
mlir_tablegen(Dialect/SpmdEnums.h.inc -gen-enum-decls)
mlir_tablegen(Dialect/SpmdEnums.cpp.inc -gen-enum-defs)

set(LLVM_TARGET_DEFINITIONS Dialect/SpmdInterfaces.td)
mlir_tablegen(Dialect/SpmdInterfaces.h.inc -gen-op-interface-decls)
mlir_tablegen(Dialect/SpmdInterfaces.cpp.inc -gen-op-interface-defs)

set(LLVM_TARGET_DEFINITIONS Rules/ShardableOpInterface.td)
mlir_tablegen(Rules/ShardableOpInterface.h.inc -gen-op-interface-decls)
mlir_tablegen(Rules/ShardableOpInterface.cpp.inc -gen-op-interface-defs)

set(LLVM_TARGET_DEFINITIONS Rules/StorageOpInterface.td)
mlir_tablegen(Rules/StorageOpInterface.h.inc -gen-op-interface-decls)
mlir_tablegen(Rules/StorageOpInterface.cpp.inc -gen-op-interface-defs)

set(LLVM_TARGET_DEFINITIONS Passes.td)
mlir_tablegen(Passes.h.inc -gen-pass-decls -name SpmdTransform)
mlir_tablegen(passes.md -gen-pass-doc)

set(LLVM_TARGET_DEFINITIONS Report/Passes.td)
mlir_tablegen(Report/Passes.h.inc -gen-pass-decls -name SpmdReport)
mlir_tablegen(Report/passes.md -gen-pass-doc)

set(LLVM_TARGET_DEFINITIONS Conversion/Passes.td)
mlir_tablegen(Conversion/Passes.h.inc -gen-pass-decls -name SpmdConversion)
mlir_tablegen(Conversion/passes.md -gen-pass-doc)

set(LLVM_TARGET_DEFINITIONS Export/Passes.td)
mlir_tablegen(Export/Passes.h.inc -gen-pass-decls -name SpmdExport)
mlir_tablegen(Export/passes.md -gen-pass-doc)

add_public_tablegen_target(SpmdIncGen)
