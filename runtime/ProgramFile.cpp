//===- ProgramFile.cpp - Open a compiled library --------------------------===//

#include "Libraries.h"
#include "Session.h"
#include "spmd/Digest.h"

#include <cstring>
#include <elf.h>
#include <fstream>
#include <sstream>

using namespace spmd_runtime;

Manifest spmd_runtime::decodeManifest(const SpmdProgram &program) {
  if (std::optional<Manifest> manifest = Manifest::decode(program.manifest))
    return std::move(*manifest);
  throw Failure("the program's manifest has format " +
                std::to_string(program.manifest[0]) +
                " or is damaged; this runtime reads formats 1 to " +
                std::to_string(kManifestVersion));
}

/// Whether this processor has the instructions of x86-64-v`level`.
static bool hasProcessorLevel(int64_t level) {
#ifdef __x86_64__
  if (level >= 4)
    return __builtin_cpu_supports("avx512vl") &&
           __builtin_cpu_supports("avx512bw");
  if (level == 3)
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#endif
  return true;
}

/// The dynamic linker would crash on a file that is damaged. One of format 1,
/// or one that was stripped, has no digest, and only its length is checked.
static void checkIntact(const char *path) {
  Elf64_Ehdr header;
  std::ifstream file(path);
  if (!file.read(reinterpret_cast<char *>(&header), sizeof(header)) ||
      std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
    return;
  std::ostringstream contents;
  contents << file.seekg(0).rdbuf();
  std::string_view bytes = contents.view();
  size_t covered = bytes.size() - sizeof(DigestTrailer);
  DigestTrailer trailer;
  std::memcpy(&trailer, bytes.data() + covered, sizeof(trailer));
  // The section headers end the linker's output.
  uint64_t end = header.e_shoff + header.e_shnum * uint64_t(header.e_shentsize);
  bool hasTrailer = trailer.magic == DigestTrailer::kMagic || end == covered;
  if (hasTrailer && trailer.digest != computeDigest(bytes.substr(0, covered)))
    throw Failure(std::string(path) +
                  " is damaged, as its digest differs; compile it again");
  if (end > bytes.size())
    throw Failure(std::string(path) + " is truncated");
}

SpmdStatus spmdLoadProgram(const char *path, const SpmdProgram **program) {
  return catchFailures([&] {
    const char *advice = "it must be what `shard-run --compile` writes";
    checkIntact(path);
    // The dynamic linker would search for a bare name.
    Library library(std::filesystem::absolute(path), "the program", advice);
    auto *found = static_cast<SpmdProgram *>(library.find(kProgramSymbol));
    if (!found)
      throw Failure(std::string(path) + " holds no program; " + advice);
    decodeManifest(*found);
    if (int64_t level = *library.get<int64_t>(kProcessorSymbol);
        !hasProcessorLevel(level))
      throw Failure(std::string(path) + " needs an x86-64-v" +
                    std::to_string(level) +
                    " processor; compile it again with a lower --processor");
    *program = found;
  });
}
