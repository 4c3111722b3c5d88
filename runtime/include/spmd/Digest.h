//===- Digest.h - The checksum of a compiled library ------------*- C++ -*-===//
//
// Loading a library runs its code, so damage must be found before that. The
// digest detects accidents, and is no defence against tampering.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_DIGEST_H
#define SPMD_DIGEST_H

#include <cstdint>
#include <string_view>

namespace spmd_runtime {

/// The last bytes of the file, which the dynamic linker never reads.
struct DigestTrailer {
  /// "SPMDSUM1", whose last character is the version of this format.
  static constexpr uint64_t kMagic = 0x314D5553444D5053;
  uint64_t digest, magic = kMagic;
};

/// The 64-bit FNV-1a hash of the bytes before the trailer.
inline uint64_t computeDigest(std::string_view bytes) {
  uint64_t hash = 0xCBF29CE484222325;
  for (unsigned char byte : bytes)
    hash = (hash ^ byte) * 0x100000001B3;
  return hash;
}

} // namespace spmd_runtime

#endif // SPMD_DIGEST_H
