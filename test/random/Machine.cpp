//===- Machine.cpp - Random meshes, shardings and clusters ----------------===//

#include "Machine.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace mlir::spmd;
using namespace mlir::spmd::generator;

static constexpr int64_t kLargestMesh = 18;
static constexpr StringLiteral kAxisNames[] = {"\"x\"", "\"y\"", "\"z\""};

Shape generator::drawMesh(Random &random) {
  Shape mesh(random.oneOf({1, 1, 2, 2, 2, 3}));
  do {
    for (int64_t &size : mesh)
      size = random.oneOf({1, 2, 2, 2, 2, 3, 3, 4, 4, 4, 5, 6, 6, 8, 12});
  } while (llvm::product_of(mesh) == 1 ||
           llvm::product_of(mesh) > kLargestMesh);
  return mesh;
}

std::string generator::printMesh(ArrayRef<int64_t> mesh) {
  SmallVector<std::string> axes;
  for (auto [name, size] : llvm::zip(kAxisNames, mesh))
    axes.push_back(llvm::formatv("{0}={1}", name, size));
  return "sdy.mesh @mesh = <[" + llvm::join(axes, ", ") + "]>";
}

/// The axes of `mesh` in any order, some of them cut in parts.
static SmallVector<std::string> drawParts(Random &random,
                                          ArrayRef<int64_t> mesh) {
  SmallVector<std::string> parts;
  for (auto [name, size] : llvm::zip(kAxisNames, mesh)) {
    int64_t major = random.between(2, 4);
    if (size <= major || size % major != 0) {
      parts.push_back(name.str());
      continue;
    }
    parts.push_back(llvm::formatv("{0}:(1){1}", name, major));
    parts.push_back(llvm::formatv("{0}:({1}){2}", name, major, size / major));
  }
  random.shuffle(parts);
  return parts;
}

std::string generator::drawSharding(Random &random, ArrayRef<int64_t> mesh,
                                    int64_t rank, bool mayBePartial) {
  using Names = SmallVector<std::string, 2>;
  SmallVector<Names> dims(rank);
  Names partial, replicated;
  for (const std::string &part : drawParts(random, mesh)) {
    if (mayBePartial && random.chance(8))
      partial.push_back(part);
    else if (rank > 0 && random.chance(75))
      dims[random.below(rank)].push_back(part);
    else if (random.chance(15))
      replicated.push_back(part);
  }
  auto print = [](const Names &names) {
    return "{" + llvm::join(names, ", ") + "}";
  };
  for (Names &dim : dims)
    if (random.chance(15))
      dim.push_back("?");
  std::string text = "#sdy.sharding<@mesh, [" +
                     llvm::join(llvm::map_range(dims, print), ", ") + "]";
  if (!replicated.empty())
    text += ", replicated=" + print(replicated);
  if (!partial.empty())
    text += ", unreduced=" + print(partial);
  return text + ">";
}

std::string generator::drawCluster(Random &random) {
  // The tensors are tiny, so the rates are too. Otherwise latency would decide
  // everything, and the planner would split nothing.
  llvm::json::Array links;
  int64_t devices = 1;
  double bandwidth = random.oneOf({1e6, 1e8, 1e11});
  double latency = random.oneOf({1e-9, 1e-7, 1e-5});
  for (int64_t level = random.between(1, 3); level > 0; --level) {
    llvm::json::Object link{{"bandwidth", bandwidth}, {"latency", latency}};
    if (level > 1)
      link["devices"] = devices *= random.between(2, 4);
    links.push_back(std::move(link));
    bandwidth /= random.between(1, 10);
    latency *= random.between(1, 4);
  }
  double flops = random.oneOf({1e5, 1e7, 1e12});
  llvm::json::Object device{{"flops", llvm::json::Object{{"f32", flops}}},
                            {"memory_bandwidth", flops * random.between(1, 10)},
                            {"memory", 1e9}};
  return llvm::formatv(
      "{0}", llvm::json::Value(llvm::json::Object{
                 {"device", std::move(device)}, {"links", std::move(links)}}));
}
