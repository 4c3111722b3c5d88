//===- Profile.cpp - Where a step's time went -----------------------------===//
//
// Each rank marks the time before and after every start and wait. What lies
// outside those calls is compute. Inside, a rank is waiting until the last
// member of the group has started, and communicating from then on.
//
//===----------------------------------------------------------------------===//

#include "Session.h"

#include <sstream>

using namespace spmd_runtime;

/// The marks of every rank, in nanoseconds.
static std::vector<Ints> collectMarks(SpmdSession &session) {
  std::vector<Ints> marks;
  for (auto &[number, rank] : session.ranks) {
    Ints &own = marks.emplace_back();
    for (double seconds : rank.device->takeMarks())
      own.push_back(seconds * 1e9);
  }
  return session.processes.getSize() > 1
             ? session.processes.allGather(marks.front())
             : marks;
}

static std::string formatTrace(const Manifest &manifest,
                               std::span<const MarkedCall> calls,
                               const std::vector<Ints> &marks) {
  std::ostringstream json;
  json << std::fixed << R"({"version": 1, "traceEvents": [)";
  int64_t stepEnd = 0;
  for (const Ints &own : marks) {
    if (own.size() != 2 * calls.size() + 2)
      throw Failure("the ranks made different calls");
    stepEnd = std::max(stepEnd, own.back());
  }
  for (int64_t device = 0; device < manifest.devices; ++device) {
    json << (device ? ",\n" : "\n")
         << R"({"ph": "M", "name": "thread_name", "pid": 0, "tid": )" << device
         << R"(, "args": {"name": ")" << nameRank(device) << "\"}}";
    int64_t now = 0;
    auto addSpan = [&](const char *category, const std::string &name,
                       int64_t end) {
      if (end <= now)
        return;
      json << ",\n"
           << R"({"ph": "X", "cat": ")" << category << R"(", "name": ")" << name
           << R"(", "pid": 0, "tid": )" << device << R"(, "ts": )" << now / 1e3
           << R"(, "dur": )" << (end - now) / 1e3 << "}";
      now = end;
    };
    const Ints &own = marks[device];
    Ints lastStarts(manifest.collectives.size());
    for (size_t i = 0; i < calls.size(); ++i) {
      const Collective &collective = manifest.collectives[calls[i].collective];
      int64_t &lastStart = lastStarts[calls[i].collective];
      for (int64_t j = 0; calls[i].isStart && j < collective.group.getSize();
           ++j)
        lastStart = std::max(
            lastStart, marks[collective.group.getMember(device, j)][2 * i + 1]);
      std::string name = std::string(getName(collective.kind)) + " " +
                         std::to_string(calls[i].collective);
      addSpan("compute", "compute", own[2 * i + 1]);
      addSpan("waiting", "waiting for " + name,
              std::min(lastStart, own[2 * i + 2]));
      addSpan("communication", name, own[2 * i + 2]);
    }
    addSpan("compute", "compute", own.back());
    addSpan("waiting", "waiting for the step to end", stepEnd);
  }
  json << "\n]}\n";
  return json.str();
}

SpmdStatus spmdProfileStep(SpmdSession *session, const char **json) {
  return catchFailures(*session, "profiling", [&] {
    // Each rank counts from its own start, so they must start together.
    session->agreeOn("profiling a step");
    session->runStep(/*profiles=*/true);
    session->text =
        formatTrace(session->manifest, *session->ranks.begin()->second.marked,
                    collectMarks(*session));
    *json = session->text.c_str();
  });
}
