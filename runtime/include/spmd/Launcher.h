//===- Launcher.h - What mpirun or srun tells a process ---------*- C++ -*-===//

#ifndef SPMD_LAUNCHER_H
#define SPMD_LAUNCHER_H

#include <cstdint>
#include <cstdlib>
#include <optional>
#include <utility>

namespace spmd_runtime {

/// This process's place among those that a launcher started together.
struct Launcher {
  int64_t rank;
  /// PMIx does not give it.
  std::optional<int64_t> count;
  /// The variable that showed the launcher, for messages.
  const char *variable;

  bool startedSeveral() const { return rank > 0 || count.value_or(1) > 1; }
};

inline std::optional<Launcher> findLauncher() {
  auto read = [](const char *name) -> std::optional<int64_t> {
    const char *text = name ? std::getenv(name) : nullptr;
    return text && *text ? std::optional(std::atoll(text)) : std::nullopt;
  };
  // Slurm sets SLURM_NTASKS in a batch script too, which is one process.
  bool isSlurmTask = read("SLURM_STEP_ID") || read("SLURM_PROCID") > 0;
  // The innermost launcher comes first, as mpirun may run under Slurm.
  const std::pair<const char *, const char *> variables[] = {
      {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
      {"PMI_RANK", "PMI_SIZE"},
      {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
      {"SLURM_PROCID", isSlurmTask ? "SLURM_NTASKS" : nullptr}};
  for (auto [rank, count] : variables)
    if (read(count))
      return Launcher{read(rank).value_or(0), read(count), count};
  for (const char *rank : {"PMIX_RANK", "PMI_RANK"})
    if (read(rank))
      return Launcher{*read(rank), std::nullopt, rank};
  return std::nullopt;
}

} // namespace spmd_runtime

#endif // SPMD_LAUNCHER_H
