//===- Profile.cpp - Where a step's time went -----------------------------===//

#include "Profile.h"
#include "Watch.h"

#include "llvm/Support/FormatVariadic.h"

#include <cmath>

using namespace llvm;

namespace mlir::spmd {

Profile::Profile(StringRef trace) : trace(trace) {
  json::Value parsed = cantFail(json::parse(trace));
  for (const json::Value &value :
       *parsed.getAsObject()->getArray("traceEvents")) {
    const json::Object &event = *value.getAsObject();
    size_t rank = *event.getInteger("tid");
    ranks.resize(std::max(ranks.size(), rank + 1));
    std::optional<StringRef> category = event.getString("cat");
    (category == "compute"   ? ranks[rank].compute
     : category == "waiting" ? ranks[rank].waiting
                             : ranks[rank].communication) +=
        event.getNumber("dur").value_or(0) / 1e6;
  }
}

Profile Profile::measure(Session &session, int count,
                         function_ref<void()> prepare) {
  std::vector<Profile> profiles;
  setTask("profiling", &session);
  while (std::ssize(profiles) < count) {
    prepare();
    profiles.push_back(Profile(orFail(session.profileStep())));
  }
  setTask("profiling");
  sort(profiles, [](const Profile &a, const Profile &b) {
    return a.getSeconds() < b.getSeconds();
  });
  return profiles[count / 2];
}

Profile::Times Profile::getMean() const {
  Times mean;
  for (const Times &times : ranks) {
    mean.compute += times.compute / ranks.size();
    mean.communication += times.communication / ranks.size();
    mean.waiting += times.waiting / ranks.size();
  }
  return mean;
}

double Profile::getSeconds() const {
  return ranks[0].compute + ranks[0].communication + ranks[0].waiting;
}

static std::string formatRatio(double compute, double communication) {
  return communication > 0 ? formatv("{0:F2}", compute / communication).str()
                           : "-";
}

static void printSkew(raw_ostream &os, ArrayRef<int64_t> lookups) {
  constexpr double kSkewed = 1.2, kDeviations = 4;
  const int64_t *busiest = max_element(lookups);
  double mean = double(sum_of(lookups)) / double(lookups.size());
  // A few lookups are uneven by chance alone.
  if (double(*busiest) >
      std::max(kSkewed * mean, mean + kDeviations * std::sqrt(mean)))
    os << formatv(
        "The lookups are skewed: rank {0} does {1:F2} times the mean. "
        "To even them out, count them with 'shard-run --counts=F "
        "--argument=N --inputs=SAMPLE', and compile with "
        "--spmd-balance=\"argument=N counts=F\".\n",
        busiest - lookups.begin(), double(*busiest) / mean);
}

void Profile::print(raw_ostream &os, const json::Value &counters,
                    const std::optional<ModelledStep> &model) const {
  constexpr const char *kRow =
      "{0,-10} {1,10:F3} {2,14:F3} {3,10:F3} {4,10:F3} {5,8} {6,10}\n";
  os << formatv("{0,-10} {1,10} {2,14} {3,10} {4,10} {5,8} {6,10}\n", "ms",
                "compute", "communication", "waiting", "step", "ratio",
                "lookups");
  std::vector<int64_t> lookups;
  for (const json::Value &count : *counters.getAsObject()->getArray("lookups"))
    lookups.push_back(*count.getAsInteger());
  for (auto [i, times] : enumerate(ranks))
    os << formatv(kRow, "rank " + std::to_string(i), 1e3 * times.compute,
                  1e3 * times.communication, 1e3 * times.waiting,
                  1e3 * getSeconds(),
                  formatRatio(times.compute, times.communication), lookups[i]);
  if (model)
    os << formatv(kRow, "modelled", 1e3 * model->compute, 1e3 * model->exposed,
                  0.0, 1e3 * (model->compute + model->exposed),
                  formatRatio(model->compute, model->exposed), "");
  else
    os << "There are no modelled times, since the program was lowered "
          "already.\n";
  os << "The ratio is compute to the communication that it does not hide.\n";
  printSkew(os, lookups);
}

} // namespace mlir::spmd
