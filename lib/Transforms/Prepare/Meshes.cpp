//===- Meshes.cpp - Bring a module to one mesh ----------------------------===//

#include "Normalizations.h"
#include "Spmd/Transforms/Prepare.h"

#include "mlir/IR/AttrTypeSubElements.h"

using namespace mlir;
using namespace mlir::spmd;

FailureOr<MeshAttr> spmd::parseMesh(ArrayRef<std::string> axes, Location loc) {
  if (axes.empty())
    return MeshAttr();
  SmallVector<StringAttr> names;
  SmallVector<int64_t> sizes;
  for (StringRef axis : axes) {
    auto [name, size] = axis.rsplit(':');
    names.push_back(StringAttr::get(loc.getContext(), name.trim()));
    if (name.trim().empty() ||
        size.trim().getAsInteger(10, sizes.emplace_back()))
      return emitError(loc) << "'" << axis << "' is not an axis; write a mesh "
                            << "like mesh=dp:2,tp:4";
  }
  if (failed(MeshAttr::verify([&] { return emitError(loc); }, names, sizes)))
    return failure();
  return MeshAttr::get(loc.getContext(), names, sizes);
}

std::string spmd::spellMesh(MeshAttr mesh) {
  std::string text;
  llvm::raw_string_ostream os(text);
  llvm::ListSeparator comma(",");
  for (auto [name, size] : llvm::zip(mesh.getNames(), mesh.getSizes()))
    os << comma << name.getValue() << ":" << size;
  return text;
}

/// The axes of `mesh` that make the same digits of the device number as `axes`.
static std::optional<Axes> restate(const Axes &axes, const Mesh &mesh) {
  Axes result;
  for (Axis axis : axes) {
    for (Axis own : mesh.getAxes()) {
      int32_t ownTop = own.stride * own.size;
      int32_t top = std::min(axis.stride * axis.size, ownTop);
      int32_t bottom = std::max(axis.stride, own.stride);
      if (top <= bottom)
        continue;
      if (ownTop % top != 0 || top % bottom != 0 || bottom % own.stride != 0)
        return std::nullopt;
      result.append({own.meshAxis, bottom, top / bottom});
    }
  }
  return result.getSize() == axes.getSize() ? std::optional(result)
                                            : std::nullopt;
}

/// Restates the shardings that name `other`. JAX emits several meshes when
/// shardings come from several `Mesh` objects, or from none.
static LogicalResult mergeMesh(ModuleOp module, MeshOp other,
                               const Mesh &mesh) {
  Mesh own(other);
  bool fits = true;
  auto convert = [&](ArrayRef<AxisAttr> attrs) {
    std::optional<Axes> axes = restate(own.resolve(attrs), mesh);
    fits &=
        axes && (axes->empty() || own.getNumDevices() == mesh.getNumDevices());
    return mesh.getAttr(axes.value_or(Axes())).getAxes();
  };
  AttrTypeReplacer replacer;
  replacer.addReplacement(
      [&](ShardingAttr attr) -> std::pair<Attribute, WalkResult> {
        if (attr.getMesh() != own.getSymbol())
          return {attr, WalkResult::skip()};
        auto dims = llvm::map_to_vector(attr.getDims(), [&](AxesAttr dim) {
          return AxesAttr::get(attr.getContext(), convert(dim.getAxes()),
                               dim.getOpen(), dim.getPriority());
        });
        return {ShardingAttr::get(attr.getContext(), mesh.getSymbol(), dims,
                                  attr.getAnyRank(), convert(attr.getPartial()),
                                  attr.getCombiner(),
                                  convert(attr.getReplicated())),
                WalkResult::skip()};
      });
  replacer.recursivelyReplaceElementsIn(module);
  if (!fits || !SymbolTable::symbolKnownUseEmpty(other, module))
    return emitError(other.getLoc())
           << "mesh " << own.getSymbol() << " is not another view of the "
           << mesh.getNumDevices() << " devices of mesh " << mesh.getSymbol()
           << "; a program runs on one mesh";
  other.erase();
  return success();
}

LogicalResult spmd::unifyMeshes(ModuleOp module, MeshAttr requested) {
  auto meshes = llvm::to_vector(module.getOps<MeshOp>());
  auto getSize = [](MeshOp op) { return Mesh(op).getNumDevices(); };
  if (meshes.size() > 1)
    llvm::erase_if(meshes, [&](MeshOp op) {
      // Shardings in a function's signature are not among a symbol's uses.
      bool isUsed = false;
      module.walk([&](Operation *user) {
        user->getAttrDictionary().walk([&](FlatSymbolRefAttr symbol) {
          isUsed |= symbol.getAttr() == op.getSymNameAttr();
        });
        return isUsed ? WalkResult::interrupt() : WalkResult::advance();
      });
      if (!isUsed)
        op.erase();
      return !isUsed;
    });
  if (meshes.empty()) {
    OpBuilder b = OpBuilder::atBlockBegin(module.getBody());
    meshes.push_back(MeshOp::create(
        b, module.getLoc(), module.lookupSymbol("mesh") ? "spmd.mesh" : "mesh",
        MeshAttr::get(module.getContext(), {}, {})));
  }
  MeshOp primary = *llvm::max_element(
      meshes, [&](MeshOp a, MeshOp b) { return getSize(a) < getSize(b); });
  if (requested && primary.getAxes() != requested) {
    if (!primary.getAxes().getNames().empty())
      return emitError(primary.getLoc())
             << "the program has its own mesh, so it cannot be given another; "
             << "drop the option or the mesh";
    primary.setAxesAttr(requested);
  }
  for (MeshOp other : meshes)
    if (other != primary && failed(mergeMesh(module, other, Mesh(primary))))
      return failure();
  return success();
}
