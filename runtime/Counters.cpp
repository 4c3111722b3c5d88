//===- Counters.cpp - What a step sent, multiplied and held ---------------===//

#include "Session.h"

#include <algorithm>
#include <map>
#include <sstream>

using namespace spmd_runtime;

static std::string formatList(const Ints &values) {
  std::string text;
  for (int64_t value : values)
    text += (text.empty() ? "" : ", ") + std::to_string(value);
  return "[" + text + "]";
}

/// Each rank's FLOPs, its lookups, its calls of each collective, and the bytes
/// that it sent in each if that is ragged, in turn.
static Ints collectWork(SpmdSession &session) {
  Ints own, all;
  for (auto &[number, rank] : session.ranks) {
    own.push_back(rank.counters.flops);
    rank.device->read(
        rank.getExtra(Extra::Lookups), sizeof(int64_t), [&](const char *count) {
          own.push_back(rank.counters.lookups +
                        *reinterpret_cast<const int64_t *>(count));
        });
    own.insert(own.end(), rank.counters.calls.begin(),
               rank.counters.calls.end());
    for (size_t i = 0; i < rank.counters.calls.size(); ++i)
      own.push_back(rank.counters.sentBytes[i]);
  }
  for (const Ints &some : session.processes.allGather(own))
    all.insert(all.end(), some.begin(), some.end());
  return all;
}

static std::string formatCounters(SpmdSession &session) {
  const Manifest &manifest = session.manifest;
  Ints work = collectWork(session), lookups;
  size_t numCollectives = manifest.collectives.size(),
         stride = 2 + 2 * numCollectives;
  std::map<std::tuple<Kind, Ints, int64_t>, int64_t> counts;
  for (size_t i = 0; i < manifest.collectives.size(); ++i) {
    const Collective &collective = manifest.collectives[i];
    // Ranks may take different branches, so the busiest stands for all.
    int64_t busiest = 0, calls = 0, sent = 0;
    for (int64_t rank = 0; rank < manifest.devices; ++rank) {
      sent = std::max(sent, work[rank * stride + 2 + numCollectives + i]);
      if (int64_t own = work[rank * stride + 2 + i]; own > calls) {
        busiest = rank;
        calls = own;
      }
    }
    Ints group = collective.farthest;
    if (collective.kind != Kind::Permute) {
      for (int64_t member = 0; member < collective.group.getSize(); ++member)
        group.push_back(collective.group.getMember(busiest, member));
      std::ranges::sort(group);
    }
    // A group of one copies within each device, and sends nothing.
    int64_t size = collective.group.getSize();
    if (size == 1 || calls == 0)
      continue;
    // This is the size of the even all-to-all that would send as much.
    int64_t bytes = collective.ragged.empty()
                        ? collective.getBytes()
                        : sent * size / (size - 1) / calls;
    counts[{collective.kind, group, bytes}] += calls;
  }
  int64_t flops = 0;
  for (size_t i = 0; i < work.size(); i += stride) {
    flops = std::max(flops, work[i]);
    lookups.push_back(work[i + 1]);
  }

  // Of its results, a CPU copies only those that are too small to matter.
  int64_t peakBytes =
      manifest.getRankBytes() +
      (session.backend == "cuda" ? session.copiedInLastStep : 0);

  std::ostringstream json;
  json << "{\"collectives\": [";
  const char *separator = "";
  for (const auto &[call, count] : counts) {
    const auto &[kind, group, bytes] = call;
    json << separator << "{\"kind\": \"" << getName(kind)
         << "\", \"group\": " << formatList(group) << ", \"bytes\": " << bytes
         << ", \"count\": " << count << "}";
    separator = ", ";
  }
  json << "], \"matmul_flops\": " << flops << ", \"peak_bytes\": " << peakBytes
       << ", \"lookups\": " << formatList(lookups) << "}";
  return json.str();
}

SpmdStatus spmdGetCounters(SpmdSession *session, const char **json) {
  return catchFailures(*session, "collecting the counters", [&] {
    session->agreeOn("collecting the counters");
    session->text = formatCounters(*session);
    *json = session->text.c_str();
  });
}
