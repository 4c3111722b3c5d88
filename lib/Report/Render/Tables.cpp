//===- Tables.cpp - The wording that the formats share --------------------===//

#include "Tables.h"
#include "Spmd/Support/Units.h"

#include "mlir/Support/DebugStringHelper.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::spmd;
using llvm::formatv;

static Table::Column number(StringRef title) { return {title, true}; }

std::string spmd::formatRatio(double ratio) {
  return std::isinf(ratio) ? "-" : formatNumber(ratio);
}

std::string spmd::formatType(Type type) {
  std::string text = debugString(type);
  StringRef inside = text;
  if (inside.consume_front("tensor<"))
    inside.consume_back(">");
  return inside.str();
}

std::string spmd::formatPoint(const Sweep &sweep, double value) {
  if (sweep.kind == SweepKind::Bandwidth)
    return formatBytes(value) + "/s";
  return formatv("{0:N}", int64_t(value));
}

Table spmd::tabulateCollectives(const Findings &findings) {
  Table table{{{"collective"},
               {"axes"},
               number("bytes"),
               number("count"),
               {"phase"},
               number("bandwidth"),
               number("latency"),
               {"source"}}};
  for (const Breakdown::Row &row : findings.breakdown.collectives) {
    std::string source = row.sources.front();
    if (row.sources.size() > 1)
      source += formatv(" and {0} more", row.sources.size() - 1);
    table.rows.push_back({getName(row.call.kind).str(),
                          findings.mesh.str(row.call.group),
                          std::to_string(row.call.bytes),
                          std::to_string(row.totals.getNumCalls()),
                          stringifyPhase(row.phase).str(),
                          formatSeconds(row.totals.bandwidthSeconds),
                          formatSeconds(row.totals.latencySeconds), source});
  }
  return table;
}

static Table tabulateTotals(StringRef title) {
  return {{{title},
           number("calls"),
           number("sent"),
           number("bandwidth"),
           number("latency")}};
}

static std::vector<std::string> makeRow(StringRef name, const Totals &totals) {
  return {name.str(), std::to_string(totals.getNumCalls()),
          formatBytes(totals.sentBytes), formatSeconds(totals.bandwidthSeconds),
          formatSeconds(totals.latencySeconds)};
}

Table spmd::tabulatePhases(const Findings &findings) {
  Table table = tabulateTotals("phase");
  table.columns.push_back(number("compute"));
  for (Phase phase : {Phase::Forward, Phase::Backward}) {
    const PhaseTotals::Part &part = findings.breakdown.byPhase[phase];
    table.rows.push_back(makeRow(stringifyPhase(phase), part.traffic));
    table.rows.back().push_back(formatSeconds(part.computeSeconds));
  }
  return table;
}

Table spmd::tabulateAxes(const Findings &findings) {
  Table table = tabulateTotals("axes");
  for (const auto &[axes, totals] : findings.breakdown.byAxes)
    table.rows.push_back(makeRow(findings.mesh.str(axes), totals));
  return table;
}

Table spmd::tabulateMemory(const Findings &findings, size_t limit) {
  Table table{{number("bytes"), number("count"), {"block"}, {"tensor"}}};
  int64_t restCount = 0, restBytes = 0, gaps = findings.simulation.peakBytes;
  for (const Breakdown::Held &held : findings.breakdown.liveAtPeak) {
    gaps -= held.bytes;
    if (table.rows.size() < limit) {
      table.rows.push_back({formatBytes(held.bytes), std::to_string(held.count),
                            formatType(held.type), held.description});
      continue;
    }
    restCount += held.count;
    restBytes += held.bytes;
  }
  if (restCount != 0)
    table.rows.push_back(
        {formatBytes(restBytes), std::to_string(restCount), "", "the others"});
  if (gaps > 0)
    table.rows.push_back({formatBytes(gaps), "", "", "gaps between buffers"});
  return table;
}

Table spmd::tabulate(const Loads &loads) {
  constexpr size_t kMostRanks = 64;
  Table table{{number("rank"), number("before"), number("after")}};
  for (auto [rank, before, after] :
       llvm::enumerate(loads.before, loads.after)) {
    if (rank == kMostRanks) {
      table.rows.push_back({"The JSON report has the other ranks."});
      break;
    }
    table.rows.push_back({std::to_string(rank), formatv("{0:F2}", before),
                          formatv("{0:F2}", after)});
  }
  return table;
}

Sentences spmd::describe(const Loads &loads) {
  constexpr double kUneven = 1.05;
  double after = *llvm::max_element(loads.after);
  Sentences sentences{formatv(
      "By its counts, balancing arg{0} takes the busiest rank from {1:F2} to "
      "{2:F2} times its fair share of the lookups, with {3:N} hot rows on "
      "every "
      "rank.",
      loads.argument, *llvm::max_element(loads.before), after, loads.hotRows)};
  if (after > kUneven && loads.haveSpeeds)
    sentences.push_back("The devices differ in speed; --spmd-balance follows "
                        "that only if it is given the same cluster=.");
  return sentences;
}

/// As "2 all_gather + 1 all_reduce".
static std::string formatCalls(const Totals &totals) {
  auto kinds = llvm::map_range(totals.calls, [](const auto &entry) {
    return formatv("{0} {1}", entry.second, getName(entry.first)).str();
  });
  return totals.calls.empty() ? "none" : llvm::join(kinds, " + ");
}

Table spmd::tabulate(const Comparison &comparison) {
  Table table{{{"layout"},
               {"mesh"},
               number("sent"),
               number("communication"),
               number("step"),
               number("memory"),
               {"fits"},
               number("ratio"),
               {"forward"},
               {"backward"}}};
  for (const Entrant &entrant : comparison.entrants) {
    std::string name = getName(entrant.scheme).str();
    if (!entrant.figures) {
      table.rows.push_back({name, "does not apply: " + entrant.obstacle});
      continue;
    }
    const Figures &figures = *entrant.figures;
    table.rows.push_back(
        {name, figures.mesh, formatBytes(figures.getSentBytes()),
         formatSeconds(figures.communicationSeconds),
         formatSeconds(figures.stepSeconds), formatBytes(figures.peakBytes),
         figures.fits ? "yes" : "no", formatRatio(figures.ratio),
         formatCalls(figures.byPhase.forward.traffic),
         formatCalls(figures.byPhase.backward.traffic)});
  }
  return table;
}

Table spmd::tabulate(const Sweep &sweep) {
  Table table{
      {number(sweep.kind == SweepKind::Devices ? "devices" : "bandwidth")}};
  for (Scheme scheme : kFixedSchemes)
    table.columns.append(
        {number(getName(scheme)), number("sent"), number("ratio")});
  for (const Sweep::Point &point : sweep.points) {
    std::vector<std::string> &row = table.rows.emplace_back();
    row.push_back(formatPoint(sweep, point.value));
    for (const Entrant &entrant : point.entrants) {
      if (const std::optional<Figures> &figures = entrant.figures)
        llvm::append_values(
            row,
            (figures->fits ? "" : "*") + formatSeconds(figures->stepSeconds),
            formatBytes(figures->getSentBytes()), formatRatio(figures->ratio));
      else
        row.insert(row.end(), 3, "-");
    }
  }
  return table;
}

Sentences spmd::summarize(const Findings &findings) {
  const Simulation &simulation = findings.simulation;
  Sentences all{
      formatv(
          "each of {0} devices: {1:N} matmul FLOPs, {2:N} bytes at the peak",
          findings.figures.devices, simulation.matmulFlops,
          simulation.peakBytes),
      formatv("modelled: {0} of compute, {1} of communication",
              formatSeconds(simulation.computeSeconds),
              formatSeconds(simulation.communicationSeconds))};
  if (simulation.getHiddenSeconds() > 0)
    all.push_back(
        formatv("overlap hides {0} and leaves {1} exposed, in a step of {2}",
                formatSeconds(simulation.getHiddenSeconds()),
                formatSeconds(simulation.exposedSeconds),
                formatSeconds(simulation.getStepSeconds())));
  if (!simulation.isExact)
    all.push_back("a loop of unknown length, and each branch, is counted once");
  if (simulation.isRouted)
    all.push_back("routed rows are counted as expected; the counters give what "
                  "a step really moved");
  return all;
}

std::string spmd::describePeak(const Findings &findings) {
  return formatv("A device holds {0} at the peak, {1} its budget of {2}. The "
                 "peak is at {3}.",
                 formatBytes(findings.simulation.peakBytes),
                 findings.figures.fits ? "within" : "which is over",
                 formatBytes(findings.memoryBudget), findings.breakdown.peakOp);
}

std::string spmd::getVerdict(const Findings &findings) {
  double ratio = findings.simulation.getRatio();
  if (std::isinf(ratio))
    return "Nothing is sent.";
  std::string text =
      "The ratio of compute to communication is " + formatNumber(ratio);
  if (ratio >= kHealthyRatio)
    return text + ": the devices mostly compute.";
  return text + (ratio < kWaitingRatio ? ": the devices mostly wait." : ".") +
         " Under 3, try a coarser split, with more work for each device "
         "between collectives.";
}

static std::string describe(const Suggestion &suggestion, const Figures &own) {
  const Figures &figures = suggestion.figures;
  std::string text = formatv(
      "{0}: the modelled step goes from {1} to {2}, {3} times the speed",
      suggestion.change, formatSeconds(own.stepSeconds),
      formatSeconds(figures.stepSeconds), formatNumber(suggestion.speedup));
  text[0] = llvm::toUpper(text[0]);
  if (figures.devices != own.devices)
    text += formatv(
        " on {0} of {1} devices, and so {2} times the work a device",
        figures.devices, own.devices, formatNumber(suggestion.efficiency));
  text += std::isinf(figures.ratio)
              ? ". Nothing is then sent"
              : ". The ratio becomes " + formatNumber(figures.ratio);
  return text + ", and the peak is " + formatBytes(figures.peakBytes) + ".";
}

Sentences spmd::describeAdvice(const Findings &findings) {
  if (findings.simulation.getRatio() >= kHealthyRatio)
    return {};
  if (!findings.advice)
    return {"To have changes compiled and priced, give the report the program "
            "from before it was partitioned."};
  Sentences all;
  for (const Suggestion &suggestion : findings.advice->suggestions)
    all.push_back(::describe(suggestion, findings.figures));
  if (all.empty() && findings.advice->trials != 0)
    all.push_back(formatv("Of {0} changes that were compiled, none both gains "
                          "and fits.",
                          findings.advice->trials));
  return all;
}

std::string spmd::describe(const Trace &trace) {
  std::string text =
      formatv("{0} ({1}) is {2}", trace.value.name,
              formatType(trace.value.type), trace.value.spelling);
  if (!trace.partial.empty())
    text += " and a " + trace.partial;
  if (trace.count > 1)
    text += formatv(", as are {0} more like it", trace.count - 1);
  return text;
}

std::string spmd::introduce(const Trace::Cause &cause) {
  return cause.axis.empty() ? "whole, because"
                            : "over " + cause.axis + ", because";
}

std::string spmd::recommend(const Comparison &comparison) {
  if (!comparison.recommended)
    return "No layout applies.";
  auto getFigures = [&](Scheme scheme) -> const std::optional<Figures> & {
    return comparison.entrants[int(scheme)].figures;
  };
  Scheme scheme = *comparison.recommended;
  const Figures &best = *getFigures(scheme);
  if (!best.fits)
    return formatv("No layout fits. The nearest is {0}, with {1} a device.",
                   getName(scheme), formatBytes(best.peakBytes));
  std::string text = formatv(
      "Recommended: {0}, on {1}. Its modelled step of {2} is the shortest that "
      "fits",
      getName(scheme), best.mesh, formatSeconds(best.stepSeconds));
  if (const std::optional<Figures> &own = getFigures(Scheme::Own);
      own && scheme != Scheme::Own && best.stepSeconds > 0)
    text += formatv(", and {0} times the speed of the program's own",
                    formatNumber(own->stepSeconds / best.stepSeconds));
  return text + ".";
}

std::string spmd::getTitle(const Sweep &sweep) {
  return sweep.kind == SweepKind::Devices
             ? "Sweep of the device count"
             : "Sweep of the bandwidth, given for the innermost links";
}

Sentences spmd::summarize(const Sweep &sweep) {
  auto at = [&](double value) {
    return formatPoint(sweep, value) +
           (sweep.kind == SweepKind::Devices ? " devices" : "");
  };
  std::optional<double> overtaking = sweep.findOvertaking();
  Sentences all{"Under each layout is its modelled step; * marks one that "
                "does not fit.",
                overtaking
                    ? "2D overtakes row and column at " + at(*overtaking) + "."
                    : "2D does not overtake row and column."};
  SmallVector<std::string> falls;
  for (Scheme scheme : kFixedSchemes)
    if (std::optional<double> value = sweep.findUnhealthy(scheme))
      falls.push_back(formatv("for {0} at {1}", getName(scheme), at(*value)));
  all.push_back(falls.empty() ? "No ratio falls under 3."
                              : "The ratio is first under 3 " +
                                    llvm::join(falls, ", ") + ".");
  return all;
}
