//===- MeshFixture.h - A context with one mesh ------------------*- C++ -*-===//

#ifndef SPMD_TEST_UNIT_MESHFIXTURE_H
#define SPMD_TEST_UNIT_MESHFIXTURE_H

#include "Spmd/Dialect/Sharding.h"
#include "Spmd/Passes.h"

#include "mlir/Parser/Parser.h"
#include "gtest/gtest.h"

namespace mlir::spmd {

struct MeshFixture {
  /// `axes` is as "x = 2, y = 3".
  explicit MeshFixture(const std::string &axes)
      : context(getRegistry(), MLIRContext::Threading::DISABLED),
        declaration("spmd.mesh @m = <" + axes + ">\n"), module(parse("")),
        mesh(Mesh::of(*module)) {}

  /// A module of the mesh and `text`.
  OwningOpRef<ModuleOp> parse(const std::string &text) {
    return parseSourceString<ModuleOp>(declaration + text, &context);
  }
  RankedTensorType getType(ArrayRef<int64_t> shape) {
    return RankedTensorType::get(shape, Float32Type::get(&context));
  }
  SmallVector<Axis> getWholeAxes() const {
    return llvm::to_vector_of<Axis>(mesh.getAxes());
  }
  /// As an argument or a result is declared.
  std::string print(Type type, const Sharding &sharding) const {
    std::string text;
    llvm::raw_string_ostream(text)
        << type << " {spmd.sharding = " << mesh.getAttr(sharding) << "}";
    return text;
  }

  MLIRContext context;
  std::string declaration;
  OwningOpRef<ModuleOp> module;
  Mesh mesh;

private:
  static DialectRegistry getRegistry() {
    DialectRegistry registry;
    registerDialects(registry);
    return registry;
  }
};

} // namespace mlir::spmd

#endif // SPMD_TEST_UNIT_MESHFIXTURE_H
