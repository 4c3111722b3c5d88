//===- Html.cpp - A report as one page ------------------------------------===//

#include "Layouts.h"
#include "Overview.h"
#include "Pictures.h"
#include "Stages.h"
#include "Tables.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::spmd;

/// These keep the page small, whatever the program. JSON has no such limits.
static constexpr size_t kMaxCollectives = 300, kMaxTraces = 300, kLiveRows = 15;

/// Should some text ever get past escaping, the policy still keeps it inert.
static constexpr StringLiteral kHead = R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; style-src 'unsafe-inline'">
<style>
body { font: 14px/1.45 sans-serif; color: #1f2933; background: #fff;
       max-width: 1000px; margin: 24px auto; padding: 0 16px; }
h1 { font-size: 22px; }
h2 { font-size: 17px; margin-top: 32px; border-bottom: 1px solid #d9dee3; }
h1, p, li, summary, .wraps { overflow-wrap: anywhere; }
svg { display: block; max-width: 100%; height: auto; margin: 12px 0; }
code { background: #f3f5f7; padding: 0 3px; }
.table { overflow-x: auto; margin: 12px 0; }
table { border-collapse: collapse; font-size: 13px; }
th, td { padding: 3px 8px; text-align: left; vertical-align: top;
         white-space: nowrap; }
td { border-top: 1px solid #e4e7eb; }
.number { text-align: right; font-variant-numeric: tabular-nums; }
.wraps { white-space: normal; min-width: 130px; }
tr:has(+ .note) td:last-child { width: 100%; }
.note td { border-top: none; color: #52606d; padding: 0 8px 6px 24px; }
.verdict { padding: 8px 12px; background: #f3f5f7;
           border-left: 4px solid #1b7f4b; }
.verdict.slow { border-color: #c0262d; }
details { margin: 3px 0 3px 12px; }
summary { cursor: pointer; }
</style>
)";

namespace {
class Page {
public:
  Page(const Findings &findings, raw_ostream &os)
      : findings(findings), os(os) {}
  void print();

private:
  /// What stands in backquotes is set as code.
  void printText(StringRef text);
  void printElement(StringRef tag, StringRef text, StringRef attributes = "");
  void printList(const Sentences &items, StringRef tag = "ul");
  /// Each of `notes`, if there are any, goes under its row.
  void printTable(const Table &table, const Sentences &notes = {});
  void printCollectives();
  void printTraces();

  const Findings &findings;
  raw_ostream &os;
};
} // namespace

void Page::printText(StringRef text) {
  while (text.count('`') >= 2) {
    auto [before, rest] = text.split('`');
    printEscaped(os, before);
    printEscaped(os << "<code>", rest.split('`').first);
    os << "</code>";
    text = rest.split('`').second;
  }
  printEscaped(os, text);
}

void Page::printElement(StringRef tag, StringRef text, StringRef attributes) {
  os << "<" << tag << attributes << ">";
  printText(text);
  os << "</" << tag << ">\n";
}

void Page::printList(const Sentences &items, StringRef tag) {
  if (items.empty())
    return;
  os << "<" << tag << ">\n";
  for (const std::string &item : items)
    printElement("li", item);
  os << "</" << tag << ">\n";
}

void Page::printTable(const Table &table, const Sentences &notes) {
  constexpr size_t kLongCell = 16;
  auto printCell = [&](StringRef tag, StringRef text, bool isNumber,
                       size_t span) {
    std::string attributes = isNumber                  ? R"( class="number")"
                             : text.size() > kLongCell ? R"( class="wraps")"
                                                       : "";
    if (span > 1)
      attributes += llvm::formatv(R"( colspan="{0}")", span);
    printElement(tag, text, attributes);
  };
  size_t width = table.columns.size();
  os << "<div class=\"table\"><table>\n<tr>";
  for (const Table::Column &column : table.columns)
    printCell("th", column.title, column.isNumber, 1);
  os << "</tr>\n";
  for (auto [number, row] : llvm::enumerate(table.rows)) {
    os << "<tr>";
    for (auto [i, cell] : llvm::enumerate(row))
      printCell("td", cell, table.columns[i].isNumber,
                i + 1 == row.size() ? width - i : 1);
    if (!notes.empty()) {
      os << "</tr>\n<tr class=\"note\">";
      printCell("td", notes[number], /*isNumber=*/false, width);
    }
    os << "</tr>\n";
  }
  os << "</table></div>\n";
}

void Page::printCollectives() {
  ArrayRef<Breakdown::Row> rows = findings.breakdown.collectives;
  if (rows.empty())
    return;
  printElement("h2", "Collectives");
  printTable(tabulatePhases(findings));
  printTable(tabulateAxes(findings));
  auto order = llvm::to_vector(llvm::seq(rows.size()));
  llvm::stable_sort(order, [&](size_t a, size_t b) {
    return rows[a].totals.getSeconds() > rows[b].totals.getSeconds();
  });
  Table all = tabulateCollectives(findings), shown{all.columns};
  Sentences reasons;
  for (size_t i : ArrayRef(order).take_front(kMaxCollectives)) {
    shown.rows.push_back(all.rows[i]);
    reasons.push_back(rows[i].reason);
  }
  printElement("p",
               "The most expensive come first. Bytes are for one call, and "
               "modelled times for all the calls in a row.");
  printTable(shown, reasons);
  if (rows.size() > kMaxCollectives)
    printElement(
        "p", llvm::formatv("The JSON report has {0} more rows, all cheaper.",
                           rows.size() - kMaxCollectives)
                 .str());
}

void Page::printTraces() {
  ArrayRef<Trace> traces = findings.traces;
  if (traces.empty())
    return;
  constexpr size_t kMaxOpen = 5;
  StringRef details = traces.size() > kMaxOpen ? "<details>" : "<details open>";
  printElement("h2", "Why each value has its sharding");
  os << details;
  printElement("summary", llvm::formatv("Values: {0}", traces.size()).str());
  for (const Trace &trace : traces.take_front(kMaxTraces)) {
    os << details;
    printElement("summary", describe(trace));
    for (const Trace::Cause &cause : trace.causes) {
      printElement("p", introduce(cause));
      Sentences steps = cause.steps;
      steps.push_back(cause.decision);
      printList(steps, "ol");
    }
    os << "</details>\n";
  }
  if (traces.size() > kMaxTraces)
    printElement("p", llvm::formatv("Name any of the other {0} with `why=`.",
                                    traces.size() - kMaxTraces)
                          .str());
  os << "</details>\n";
}

void Page::print() {
  std::string title =
      "Communication of @" + func::FuncOp(findings.function).getName().str();
  if (!findings.figures.mesh.empty())
    title += " on " + findings.figures.mesh;
  printEscaped(os << kHead << "<title>", title);
  os << "</title>\n</head>\n<body>\n";
  printElement("h1", title);
  for (const std::string &sentence : introduce(findings))
    printElement("p", sentence);
  printList(summarize(findings));
  printElement("p", getVerdict(findings),
               findings.simulation.getRatio() < kHealthyRatio
                   ? R"( class="verdict slow")"
                   : R"( class="verdict")");
  printList(describeAdvice(findings));

  if (findings.comparison) {
    printElement("h2", "Layouts");
    printElement("p", recommend(*findings.comparison));
    drawLayouts(os, *findings.comparison);
    printTable(tabulate(*findings.comparison));
    if (!findings.comparison->layouts.empty())
      printTable(
          tabulateLayouts(findings.comparison->layouts, findings.memoryBudget));
  }
  for (const Sweep &sweep : findings.sweeps) {
    printElement("h2", getTitle(sweep));
    drawSweep(os, sweep);
    printTable(tabulate(sweep));
    printList(summarize(sweep));
    if (sweep.kind == SweepKind::Devices) {
      printElement("p", describeFewest(sweep));
      printTable(tabulatePlanned(sweep));
    }
  }
  if (findings.simulation.pipeline) {
    printElement("h2", "Pipeline stages");
    drawStages(os, findings);
    printTable(tabulateStages(findings));
  }
  printElement("h2", "Timeline");
  printElement("p", "One device's modelled step. The iterations of a loop are "
                    "drawn together.");
  drawTimeline(os, findings);
  printCollectives();
  if (!findings.loads.empty())
    printElement("h2", "Balance");
  for (const Loads &loads : findings.loads) {
    printList(describe(loads));
    printTable(tabulate(loads));
  }
  printElement("h2", "Compute");
  printTable(tabulateCompute(findings, kLiveRows));
  printElement("h2", "Memory");
  printElement("p", describePeak(findings));
  drawMemory(os, findings);

  printTable(tabulateMemory(findings, kLiveRows));

  printElement("h2", "Tiles");
  printElement("p", "The largest arguments and results. Each tile has the "
                    "colour and number of its device; frames are its copies.");
  drawTensors(os, findings.figures.tilings);
  printTraces();
  os << "</body>\n</html>\n";
}

void spmd::printHtml(const Findings &findings, raw_ostream &os) {
  Page(findings, os).print();
}
