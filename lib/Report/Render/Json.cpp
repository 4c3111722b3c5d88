//===- Json.cpp - A report for programs -----------------------------------===//

#include "Overview.h"
#include "Stages.h"
#include "Tables.h"

#include "Spmd/Dialect/Order.h"
#include "Spmd/Utils/Origin.h"

using namespace mlir;
using namespace mlir::spmd;
namespace json = llvm::json;

static constexpr int64_t kReportVersion = 1;

static json::Value text(StringRef bytes) {
  return json::isUTF8(bytes) ? bytes.str() : json::fixUTF8(bytes);
}

static json::Value orNull(double number) {
  return std::isfinite(number) ? json::Value(number) : nullptr;
}

template <typename Range, typename Fn>
static json::Array convert(const Range &range, Fn fn) {
  json::Array array;
  for (const auto &item : range)
    array.push_back(fn(item));
  return array;
}

static json::Object withTimes(json::Object object, const Totals &totals) {
  object["sent_bytes"] = totals.sentBytes;
  object["seconds"] = totals.getSeconds();
  object["bandwidth_seconds"] = totals.bandwidthSeconds;
  object["latency_seconds"] = totals.latencySeconds;
  return object;
}

static json::Object toJson(const Totals &totals) {
  json::Object calls;
  for (auto [kind, count] : totals.calls)
    calls[getName(kind)] = count;
  return withTimes(json::Object{{"calls", std::move(calls)}}, totals);
}

static json::Object toJson(const PhaseTotals &totals) {
  json::Object phases;
  for (Phase phase : {Phase::Forward, Phase::Backward}) {
    json::Object part = toJson(totals[phase].traffic);
    part["compute_seconds"] = totals[phase].computeSeconds;
    phases[stringifyPhase(phase)] = std::move(part);
  }
  return phases;
}

static json::Object toJson(const Figures &figures) {
  return json::Object{{"mesh", text(figures.mesh)},
                      {"devices", figures.devices},
                      {"by_phase", toJson(figures.byPhase)},
                      {"sent_bytes", figures.getSentBytes()},
                      {"compute_seconds", figures.computeSeconds},
                      {"communication_seconds", figures.communicationSeconds},
                      {"step_seconds", figures.stepSeconds},
                      {"compute_to_communication", orNull(figures.ratio)},
                      {"peak_bytes", figures.peakBytes},
                      {"fits", figures.fits}};
}

static json::Object toJson(const Entrant &entrant) {
  json::Object object = entrant.figures
                            ? toJson(*entrant.figures)
                            : json::Object{{"obstacle", entrant.obstacle}};
  object["strategy"] = getName(entrant.scheme);
  return object;
}

/// Also gives the sharding of each argument, with which to adopt the strategy.
static json::Object toJsonWithShardings(const Entrant &entrant) {
  json::Object object = toJson(entrant);
  if (entrant.figures)
    object["shardings"] =
        convert(entrant.figures->tilings, [](const Tiling &tiling) {
          return json::Object{{"name", text(tiling.name)},
                              {"sharding", text(tiling.spelling)}};
        });
  return object;
}

static json::Object toJson(const Breakdown::Row &row, const Mesh &mesh) {
  auto [line, module] = splitSource(row.sources.front());
  llvm::SetVector<StringRef> lines;
  for (StringRef source : row.sources)
    lines.insert(splitSource(source).first);
  return withTimes(json::Object{{"kind", getName(row.call.kind)},
                                {"axes", text(mesh.str(row.call.group))},
                                {"group", json::Array(row.getDevices())},
                                {"bytes", row.call.bytes},
                                {"count", row.totals.getNumCalls()},
                                {"phase", stringifyPhase(row.phase)},
                                {"source", text(line)},
                                {"module", text(module)},
                                {"sources", convert(lines.getArrayRef(), text)},
                                {"reason", text(row.reason)}},
                   row.totals);
}

static json::Object toJson(const Breakdown::Held &held) {
  return json::Object{{"tensor", text(held.description)},
                      {"block", formatType(held.type)},
                      {"purpose", getName(held.purpose)},
                      {"count", held.count},
                      {"bytes", held.bytes}};
}

static json::Object toJson(const Breakdown::Computed &computed) {
  auto [line, module] = splitSource(computed.source);
  return json::Object{
      {"source", text(line)},        {"module", text(module)},
      {"op", text(computed.action)}, {"count", computed.count},
      {"flops", computed.flops},     {"seconds", computed.seconds}};
}

static json::Object toJson(const Suggestion &suggestion) {
  json::Object object = toJson(suggestion.figures);
  object["change"] = text(suggestion.change);
  object["speedup"] = suggestion.speedup;
  object["efficiency"] = suggestion.efficiency;
  return object;
}

static json::Object toJson(const Trace &trace) {
  static constexpr StringLiteral roots[] = {"annotation", "cost", "default"};
  auto convertCause = [](const Trace::Cause &cause) {
    return json::Object{
        {"axis", cause.axis.empty() ? nullptr : text(cause.axis)},
        {"steps", convert(cause.steps, text)},
        {"root", roots[cause.root]},
        {"decision", text(cause.decision)}};
  };
  return json::Object{
      {"value", text(trace.value.name)},
      {"type", formatType(trace.value.type)},
      {"sharding", text(trace.value.spelling)},
      {"partial", trace.partial.empty() ? nullptr : text(trace.partial)},
      {"count", trace.count},
      {"causes", convert(trace.causes, convertCause)}};
}

static json::Object toJson(const Sweep::Point &point) {
  json::Object object{
      {"value", point.value},
      {"strategies", convert(point.entrants, [](const Entrant &entrant) {
         return toJson(entrant);
       })}};
  if (point.planned) {
    json::Object planned = toJson(*point.planned);
    planned["summary"] = text(point.planned->summary);
    object["planned"] = std::move(planned);
  }
  return object;
}

static json::Object toJson(const Loads &loads) {
  return json::Object{{"argument", loads.argument},
                      {"hot_rows", loads.hotRows},
                      {"before", json::Array(loads.before)},
                      {"after", json::Array(loads.after)}};
}

/// Writes a list with a line for each item.
template <typename Range, typename Fn>
static void printList(json::OStream &out, StringRef key, const Range &range,
                      Fn fn) {
  out.attributeArray(key, [&] {
    for (const auto &item : range)
      out.rawValue([&](raw_ostream &line) { line << json::Value(fn(item)); });
  });
}

template <typename Range>
static void printList(json::OStream &out, StringRef key, const Range &range) {
  printList(out, key, range, [](const auto &item) { return toJson(item); });
}

static void printSweep(json::OStream &out, const Sweep &sweep) {
  out.attribute("of",
                sweep.kind == SweepKind::Devices ? "devices" : "bandwidth");
  printList(out, "points", sweep.points);
  if (const Sweep::Point *fewest = sweep.findFewest())
    out.attribute("fewest_devices", fewest->planned->devices);
  out.attribute("2d_overtakes_at", sweep.findOvertaking());
  out.attributeObject("ratio_under_3_at", [&] {
    for (Scheme scheme : kFixedSchemes)
      out.attribute(getName(scheme), sweep.findUnhealthy(scheme));
  });
}

static void printTotals(json::OStream &out, const Findings &findings) {
  const Simulation &simulation = findings.simulation;
  out.attribute("matmul_flops", simulation.matmulFlops);
  out.attribute("peak_bytes", simulation.peakBytes);
  out.attribute("exact", simulation.isExact && !simulation.isRouted);
  out.attribute("compute_seconds", simulation.computeSeconds);
  out.attribute("communication_seconds", simulation.communicationSeconds);
  out.attribute("exposed_seconds", simulation.exposedSeconds);
  out.attribute("hidden_seconds", simulation.getHiddenSeconds());
  out.attribute("bubble_seconds", simulation.bubbleSeconds);
  out.attribute("step_seconds", simulation.getStepSeconds());
  if (findings.planSeconds) {
    out.attribute("plan_seconds", findings.planSeconds->first);
    out.attribute("plan_lower_bound", findings.planSeconds->second);
  }
  out.attribute("compute_to_communication", orNull(simulation.getRatio()));
  out.attribute("verdict", getVerdict(findings));
  out.attribute("by_phase", toJson(findings.breakdown.byPhase));
  printList(out, "by_axes", findings.breakdown.byAxes, [&](const auto &entry) {
    json::Object object = toJson(entry.second);
    object["axes"] = text(findings.mesh.str(entry.first));
    return object;
  });
  out.attribute("fits", findings.figures.fits);
  out.attribute("peak_at", text(findings.breakdown.peakOp));
  printList(out, "live_at_peak", findings.breakdown.liveAtPeak);
}

static void printOverview(json::OStream &out, const Findings &findings) {
  const Breakdown &breakdown = findings.breakdown;
  out.attribute("cluster", text(describeCluster(findings)));
  out.attribute("summary", text(getSummary(findings)));
  out.attribute("microbatches", countMicrobatches(findings));
  out.attribute("model_flops", getModelFlops(findings));
  out.attribute("model_flops_utilization", getUtilization(findings));
  out.attributeObject("memory", [&] {
    for (Purpose purpose : kPurposes)
      out.attribute(llvm::join(llvm::split(getName(purpose), ' '), "_"),
                    breakdown.byPurpose[int(purpose)]);
  });
  printList(out, "compute", breakdown.bySource);
  printList(out, "attention", breakdown.attention,
            [&](const Breakdown::Computed &row) {
              json::Object object = toJson(row);
              object["kernel"] = text(
                  findings.cluster.getAttentionKernel(breakdown.attentionType));
              return object;
            });
}

static void printPipeline(json::OStream &out, const Findings &findings) {
  const auto &[schedule, timeline, unused] = *findings.simulation.pipeline;
  out.attribute("axis", text(getPipelineAttr(findings.function).getAxis()));
  out.attribute("schedule", text(schedule.getName()));
  out.attribute("interleave", schedule.getInterleave());
  out.attribute("bubble", getBubble(findings));
  out.attribute("seconds", timeline.seconds);
  printList(out, "stages", llvm::seq(schedule.getNumStages()),
            [&](int64_t stage) {
              return json::Object{
                  {"layers", json::Array(schedule.getLayers(stage))},
                  {"busy_seconds", timeline.stages[stage].busySeconds},
                  {"passes_held", schedule.getNumInFlight(stage)},
                  {"peak_bytes", getStagePeak(findings, stage)}};
            });
}

static void printLayouts(json::OStream &out, ArrayRef<LayoutAttr> layouts,
                         int64_t budget) {
  printList(out, "layouts", llvm::seq(layouts.size()), [&](size_t rank) {
    LayoutAttr layout = layouts[rank];
    return json::Object{
        {"options", text(layout.getOptions())},
        {"step_seconds", getStepSeconds(layout)},
        {"peak_bytes", layout.getPeakBytes()},
        {"lost_because",
         rank == 0 ? nullptr
                   : text(explainLoss(layout, layouts.front(), budget))}};
  });
}

/// Writes the mesh, and how the arguments and then the results lie on it.
static void printPlan(json::OStream &out, const Findings &findings) {
  const Mesh &mesh = findings.mesh;
  MeshAttr attr = mesh.getAttr();
  printList(out, "mesh", llvm::seq(attr.getNames().size()), [&](size_t i) {
    return json::Object{{"axis", text(attr.getNames()[i])},
                        {"size", attr.getSizes()[i]}};
  });
  auto convertAxes = [&](const Axes &axes) {
    return convert(axes, [&](Axis axis) {
      return json::Object{{"axis", text(attr.getNames()[axis.meshAxis])},
                          {"size", axis.size},
                          {"stride", axis.stride}};
    });
  };
  printList(out, "tensors", findings.figures.tilings, [&](const Tiling &one) {
    json::Object tensor{{"name", text(one.name)},
                        {"dims", convert(one.sharding.dims, convertAxes)}};
    if (OrderAttr order = one.layerOrder)
      tensor["order"] =
          json::Object{{"dim", order.getDim()},
                       {"rows", json::Array(getRowAtEachPlace(order))}};
    return tensor;
  });
}

void spmd::printJson(const Findings &findings, raw_ostream &os) {
  json::OStream out(os, /*IndentSize=*/2);
  out.object([&] {
    out.attribute("version", kReportVersion);
    printList(
        out, "collectives", findings.breakdown.collectives,
        [&](const Breakdown::Row &row) { return toJson(row, findings.mesh); });
    printTotals(out, findings);
    printOverview(out, findings);
    printPlan(out, findings);
    if (findings.simulation.pipeline)
      out.attributeObject("pipeline", [&] { printPipeline(out, findings); });
    if (!findings.loads.empty())
      printList(out, "balance", findings.loads);
    if (findings.advice)
      printList(out, "advice", findings.advice->suggestions);
    if (!findings.traces.empty())
      printList(out, "why", findings.traces);
    if (const std::optional<Comparison> &comparison = findings.comparison) {
      printList(out, "strategies", comparison->entrants, toJsonWithShardings);
      printLayouts(out, comparison->layouts, findings.memoryBudget);
      if (comparison->recommended)
        out.attribute("recommended", getName(*comparison->recommended));
    }
    if (!findings.sweeps.empty())
      out.attributeArray("sweeps", [&] {
        for (const Sweep &sweep : findings.sweeps)
          out.object([&] { printSweep(out, sweep); });
      });
  });
  os << "\n";
}
