//===- Counters.cpp - What a step sent, multiplied and held ---------------===//

#include "Counters.h"

#include <algorithm>
#include <map>
#include <sstream>
#include <utility>

using namespace spmd_runtime;

static int64_t getBytes(const Collective &collective) {
  // Each tensor of an exchange counts as the most that one pair sends of it.
  int64_t bytes = 0, largest = 0;
  std::map<std::pair<int64_t, int64_t>, int64_t> byPair;
  for (const Part &part : collective.parts) {
    int64_t width = getByteWidth(part.type);
    if (!part.sharesTarget) {
      bytes += std::exchange(largest, 0);
      byPair.clear();
    }
    if (part.pieces.empty())
      largest = getProduct(part.block) * width;
    for (int64_t receiver = 0; receiver < std::ssize(part.pieces); ++receiver)
      for (const Piece &piece : part.pieces[receiver])
        if (piece.sender != receiver)
          largest = std::max(largest, byPair[{piece.sender, receiver}] +=
                                      getProduct(piece.sizes) * width);
  }
  bytes += largest;
  bool isOneBlock =
      collective.kind == Kind::AllReduce || collective.kind == Kind::Permute;
  return isOneBlock ? bytes : bytes * collective.group.getSize();
}

static std::string formatList(const Ints &values) {
  std::string text;
  for (int64_t value : values)
    text += (text.empty() ? "" : ", ") + std::to_string(value);
  return "[" + text + "]";
}

std::string spmd_runtime::formatCounters(const Manifest &manifest,
                                         std::span<const Counters> ranks,
                                         int64_t allocatedBytes) {
  constexpr const char *kinds[] = {"all_reduce", "all_gather", "reduce_scatter",
                                   "all_to_all", "collective_permute"};
  std::map<std::tuple<Kind, Ints, int64_t>, int64_t> counts;
  for (size_t i = 0; i < manifest.collectives.size(); ++i) {
    const Collective &collective = manifest.collectives[i];
    Ints group = collective.farthest;
    if (collective.kind != Kind::Permute) {
      for (int64_t member = 0; member < collective.group.getSize(); ++member)
        group.push_back(collective.group.getMember(0, member));
      std::ranges::sort(group);
    }
    // A group of one copies within each device, and sends nothing.
    if (collective.group.getSize() > 1 && ranks[0].calls[i] != 0)
      counts[{collective.kind, group, getBytes(collective)}] +=
          ranks[0].calls[i];
  }
  int64_t flops = 0;
  Ints lookups;
  for (const Counters &rank : ranks) {
    flops = std::max(flops, rank.flops);
    lookups.push_back(rank.lookups);
  }

  std::ostringstream json;
  json << "{\"collectives\": [";
  const char *separator = "";
  for (const auto &[call, count] : counts) {
    const auto &[kind, group, bytes] = call;
    json << separator << "{\"kind\": \"" << kinds[int(kind)]
         << "\", \"group\": " << formatList(group) << ", \"bytes\": " << bytes
         << ", \"count\": " << count << "}";
    separator = ", ";
  }
  json << "], \"matmul_flops\": " << flops
       << ", \"peak_bytes\": " << allocatedBytes
       << ", \"lookups\": " << formatList(lookups) << "}";
  return json.str();
}
