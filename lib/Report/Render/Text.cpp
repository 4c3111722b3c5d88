//===- Text.cpp - A report for the terminal -------------------------------===//

#include "Layouts.h"
#include "Overview.h"
#include "Stages.h"
#include "Tables.h"

#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace mlir::spmd;

static constexpr size_t kLiveRows = 8;

/// A name from the input must not be able to steer the terminal.
static void printLine(raw_ostream &os, const Twine &line) {
  std::string text = line.str();
  std::ranges::replace_if(
      text, [](uint8_t c) { return c < ' ' || c == 0x7f; }, '?');
  os << StringRef(text).rtrim() << "\n";
}

static void printLines(raw_ostream &os, const Sentences &lines) {
  for (const std::string &line : lines)
    printLine(os, line);
}

static void printTable(raw_ostream &os, Table table) {
  std::vector<std::string> &titles = *table.rows.emplace(table.rows.begin());
  for (const Table::Column &column : table.columns)
    titles.push_back(column.title.str());
  SmallVector<size_t> widths(table.columns.size());
  for (ArrayRef<std::string> row : table.rows)
    for (auto [width, cell] :
         llvm::zip(widths, row.drop_back(row.size() < widths.size())))
      width = std::max(width, cell.size());
  for (const std::vector<std::string> &row : table.rows) {
    std::string line;
    llvm::raw_string_ostream cells(line);
    for (auto [cell, column, width] : llvm::zip(row, table.columns, widths))
      cells << (column.isNumber ? llvm::right_justify(cell, width)
                                : llvm::left_justify(cell, width))
            << "  ";
    printLine(os, line);
  }
}

/// Reasons are too long for a column, so they follow as notes.
static void printCollectives(const Findings &findings, raw_ostream &os) {
  Table table = tabulateCollectives(findings);
  table.columns.push_back({"reason"});
  llvm::MapVector<StringRef, std::string> notes;
  for (auto [cells, row] :
       llvm::zip(table.rows, findings.breakdown.collectives)) {
    std::string mark = "[" + std::to_string(notes.size() + 1) + "]";
    cells.push_back(notes.try_emplace(row.reason, mark).first->second);
  }
  printTable(os, table);
  printLines(os, summarize(findings));
  if (notes.empty())
    return;
  os << "\n";
  for (const auto &[reason, mark] : notes)
    printLine(os, mark + " " + reason);
  for (const Table &totals : {tabulatePhases(findings), tabulateAxes(findings)})
    printTable(os << "\n", totals);
}

static void printTrace(const Trace &trace, raw_ostream &os) {
  printLine(os << "\n", describe(trace));
  for (const Trace::Cause &cause : trace.causes) {
    printLine(os, "  " + introduce(cause));
    for (const std::string &step : cause.steps)
      printLine(os, "    " + step + ";");
    printLine(os, "    " + cause.decision + ".");
  }
}

void spmd::printText(const Findings &findings, raw_ostream &os) {
  printLines(os, introduce(findings));
  if (findings.simulation.pipeline) {
    printTable(os << "\n", tabulateStages(findings));
    printLines(os << "\n", sketchStages(findings));
  }
  printCollectives(findings, os << "\n");
  for (const Loads &loads : findings.loads) {
    printLines(os << "\n", describe(loads));
    printTable(os, tabulate(loads));
  }
  printTable(os << "\n", tabulateCompute(findings, kLiveRows));
  printLine(os << "\n", describePeak(findings));
  printTable(os, tabulateMemory(findings, kLiveRows));
  printLine(os << "\n", getVerdict(findings));
  for (const std::string &suggestion : describeAdvice(findings))
    printLine(os, "- " + suggestion);
  for (const Trace &trace : findings.traces)
    printTrace(trace, os);
  if (findings.comparison) {
    printTable(os << "\n", tabulate(*findings.comparison));
    printLine(os, recommend(*findings.comparison));
    if (!findings.comparison->layouts.empty())
      printTable(os << "\n", tabulateLayouts(findings.comparison->layouts,
                                             findings.memoryBudget));
  }
  for (const Sweep &sweep : findings.sweeps) {
    printLine(os << "\n", getTitle(sweep));
    printTable(os, tabulate(sweep));
    printLines(os, summarize(sweep));
    if (sweep.kind == SweepKind::Devices) {
      printTable(os << "\n", tabulatePlanned(sweep));
      printLine(os, describeFewest(sweep));
    }
  }
}
