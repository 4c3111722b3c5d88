//===- Passes.td - The pass that reports --------------------*- tablegen -*-===//

#ifndef SPMD_REPORT_PASSES_TD
#define SPMD_REPORT_PASSES_TD

include "Spmd/Utils/PassBase.td"

def SpmdReportPass : Spmd_Pass<"spmd-report"> {
  let summary = "Explains what one device sends, multiplies and holds";
  let description = [{
    Gives each collective with its source, phase and reason, the totals, and
    advice. It can also compare layouts and sweep the cluster; see
    [the report](report.md). The figures come from the tasks that lowering emits.
    Times are modelled, on `cluster`, or else the module's, or else `h100`.

    A program with no plan goes through `--spmd-pipeline` first, with the options
    from `plan` on.

    Advice, `why`, `compare` and `sweep` need the program from before it was
    partitioned, so a report turns on `keep-whole` in the passes before it. Give
    that option yourself to report on a saved per-device program.
  }];
  let options = [
    Option<"format", "format", "ReportFormat", "ReportFormat::Text", "The format",
           [{::llvm::cl::values(
               clEnumValN(ReportFormat::Text, "text", "Tables"),
               clEnumValN(ReportFormat::Json, "json", "JSON"),
               clEnumValN(ReportFormat::Html, "html", "One page, with pictures"))}]>,
    Option<"file", "file", "std::string", [{"-"}], "Where to write it">,
    Option<"entry", "entry", "std::string", "",
           "The function; by default main, or the only public one">,
    ListOption<"why", "why", "std::string",
               "Values whose shardings to explain: a name, arg0, result0, FILE:LINE or all">,
    Option<"compare", "compare", "bool", "false",
           "Compile the program under six layouts, and recommend one">,
    ListOption<"sweep", "sweep", "std::string",
               "What to vary: devices (from 2 to 4,096), bandwidth, or both">,
    Option<"advice", "advice", "AdvicePolicy", "AdvicePolicy::Auto",
           "Which changes to try when communication takes over a third of the time of compute",
           [{::llvm::cl::values(
               clEnumValN(AdvicePolicy::Auto, "auto", "For a large program, only quick ones"),
               clEnumValN(AdvicePolicy::Full, "full", "All"),
               clEnumValN(AdvicePolicy::Off, "off", "None"))}]>,
    Spmd_PlanOption<>,
  ] # Spmd_PlanningOptions # [Spmd_KeepWholeOption<>];
}

#endif // SPMD_REPORT_PASSES_TD
