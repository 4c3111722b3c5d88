//===- ExchangeFolding.h - Move elements once, or not at all ----*- C++ -*-===//
//
// Ops are partitioned one at a time, so a roll first spreads each of its two
// slices over all devices and then moves them again to concatenate them. Routes
// compose, and the composed exchange sends only what wraps around a block. The
// same gives a padded convolution its halos straight from the unpadded input.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_LIB_PARTITION_EXCHANGEFOLDING_H
#define SPMD_LIB_PARTITION_EXCHANGEFOLDING_H

#include "Collectives.h"

namespace mlir::spmd {

/// Makes each exchange in the per-device `body` fetch from the sources of an
/// exchange that feeds it, where that costs no more, and never send a splat.
void foldExchanges(Block &body, CollectiveBuilder &collectives);

/// Replaces the exchanges that take shifted slices of one tensor by one with a
/// halo, where that is cheaper. Returns whether it did so.
bool shareHalos(Block &body, CollectiveBuilder &collectives);

} // namespace mlir::spmd

#endif // SPMD_LIB_PARTITION_EXCHANGEFOLDING_H
