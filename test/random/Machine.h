//===- Machine.h - Random meshes, shardings and clusters --------*- C++ -*-===//

#ifndef SPMD_TEST_RANDOM_MACHINE_H
#define SPMD_TEST_RANDOM_MACHINE_H

#include "Random.h"

namespace mlir::spmd::generator {

/// The sizes of one to three axes.
Shape drawMesh(Random &random);
/// The `sdy.mesh` op that declares it as @mesh.
std::string printMesh(ArrayRef<int64_t> mesh);
/// An `#sdy.sharding` on @mesh.
std::string drawSharding(Random &random, ArrayRef<int64_t> mesh, int64_t rank,
                         bool mayBePartial);
/// A cluster file with one to three levels of links.
std::string drawCluster(Random &random);

} // namespace mlir::spmd::generator

#endif // SPMD_TEST_RANDOM_MACHINE_H
