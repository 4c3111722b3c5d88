//===- Network.h - The time of a collective ---------------------*- C++ -*-===//

#ifndef SPMD_LIB_COST_NETWORK_H
#define SPMD_LIB_COST_NETWORK_H

#include "Spmd/Cost/Cluster.h"

namespace mlir::spmd {

/// The time of `call` over `links`, by the quickest algorithm that they allow.
double getNetworkSeconds(ArrayRef<ClusterDescription::Link> links,
                         const Call &call);

} // namespace mlir::spmd

#endif // SPMD_LIB_COST_NETWORK_H
