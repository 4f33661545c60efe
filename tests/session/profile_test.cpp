// `ptxprobe profile`, `--stalls` and `--counters` on the stand-ins for the driver, CUPTI and NVML.
// The stand-in for CUPTI fails the program if a probed launch is measured, or a pass is out of
// step.
#include <fmt/format.h>

#include <sstream>

#include "tests/report/perfetto/perfetto_trace.h"
#include "tests/session/standin_run.h"

namespace ptxprobe::test {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

class Profile : public testing::Test {
 protected:
  RunResult run_ptxprobe(const Args& words) const {
    return run(Args{PTXPROBE} + words,
               {.environment = Args{"LD_LIBRARY_PATH=" STANDIN_DIR ":" STANDIN_DIR "/tools",
                                    "PTXPROBE_STANDIN_CUPTI=" + replies_.dump()} +
                               environment_});
  }

  /// Runs run-steps, and keeps the lines of JSON and a trace.
  void measure(const Args& words, const Args& steps = {"40"}) {
    const RunResult result = run_ptxprobe(words +
                                          Args{"--assembler", "driver", "--format", "json", "-o",
                                               report_, "--trace", trace_, "--", STEPS} +
                                          steps);
    ASSERT_EQ(result.status, 0) << result.err;
    ASSERT_EQ(result.out, "done\n");
    json_ = read_file(report_);
  }

  /// Those of that type that have all the members of `part`.
  std::vector<Json> lines(const char* type, const Json& part = Json::object()) const {
    std::vector<Json> found;
    std::istringstream text(json_);
    for (std::string each; std::getline(text, each);) {
      const Json line = Json::parse(each);
      Json merged = line;
      merged.update(part);
      if (line["type"] == type && merged == line) found.push_back(line);
    }
    return found;
  }

  Json only(const char* type, const Json& part = Json::object()) const {
    const std::vector<Json> found = lines(type, part);
    if (found.size() != 1)
      throw std::runtime_error(fmt::format("{} of {} {}", found.size(), type, part.dump()));
    return found.front();
  }

  std::string gaps() const { return only("summary")["gaps"].dump(); }

  const TempDir dir_;
  const std::string report_ = dir_.file("report.json");
  std::string trace_ = dir_.file("run.trace");
  Json replies_ = Json::parse(R"({"stalls": {
      "strided": {"long_scoreboard": 900, "long_scoreboard_not_issued": 800, "selected": 100},
      "dense": {"selected": 1000}},
    "counters": {
      "strided": {"dram__throughput.avg.pct_of_peak_sustained_elapsed": 85,
                  "smsp__thread_inst_executed_per_inst_executed.ratio": 32},
      "dense": {"sm__inst_executed_pipe_fma.avg.pct_of_peak_sustained_elapsed": 75,
                "smsp__thread_inst_executed_per_inst_executed.ratio": 32}}})");
  Args environment_;
  std::string json_;
};

TEST_F(Profile, StallsAreThoseOfEveryLaunchAndAreCountedOnce) {
  measure({"--stalls"});
  EXPECT_EQ(only("stall", {{"kernel", "strided"}, {"reason", "long_scoreboard"}})["samples"],
            40 * 900);
  EXPECT_EQ(only("stall", {{"kernel", "strided"}, {"reason", "selected"}})["samples"], 40 * 100);
  EXPECT_EQ(only("stall", {{"kernel", "dense"}})["samples"], 40 * 1000);
  EXPECT_EQ(lines("stall").size(), 3U);
  EXPECT_EQ(gaps(), "[]");
}

TEST_F(Profile, ProbedLaunchesAreNotSampledAndTheReportSaysSo) {
  measure({"--stalls", "-e", kCountStores, "--launch-every", "4"});
  EXPECT_EQ(only("stall", {{"kernel", "dense"}})["samples"], 30 * 1000);
  EXPECT_THAT(run_ptxprobe({"report", trace_}).out, HasSubstr("Probed launches have no stalls"));
}

TEST_F(Profile, KernelsInGraphsAreSampledUnlessTheyAreProbed) {
  measure({"--stalls"}, {"--graph", "40"});
  EXPECT_EQ(only("stall", {{"kernel", "dense"}})["samples"], 40 * 1000);
  measure({"--stalls", "-e", kCountStores, "--launch-every", "4"}, {"--graph", "40"});
  EXPECT_EQ(only("stall", {{"kernel", "dense"}})["samples"], 30 * 1000);
}

TEST_F(Profile, EachKernelGetsItsOwnCountersFromSeveralPasses) {
  measure({"--counters", "memory,compute,occupancy", "--counters", "a__b.sum, an__unknown.sum"});
  const Json strided = only("kernel_profile", {{"kernel", "strided"}});
  const Json dense = only("kernel_profile", {{"kernel", "dense"}});
  EXPECT_EQ(strided["counters"]["dram_use"], 0.85);
  EXPECT_EQ(strided["counters"]["a__b.sum"], 8);
  EXPECT_EQ(strided["bound"], "memory");
  EXPECT_EQ(dense["counters"]["a__b.sum"], 4);
  EXPECT_EQ(dense["bound"], "compute");
  EXPECT_THAT(only("kernel_profile", {{"kernel", "set_up"}})["lacks"].dump(),
              HasSubstr("some counters"));
  EXPECT_THAT(gaps(), HasSubstr("an__unknown.sum is no counter of this GPU"));
}

TEST_F(Profile, ProbesTheKernelThatWaitsOnMemoryAndNamesItsLine) {
  measure({"profile"});
  const Json finding = only("finding", {{"probe", "strided_access"}});
  EXPECT_THAT(finding["message"].dump(), HasSubstr("steps.cu:20 in strided: this line uses 8.0x"));
  EXPECT_EQ(finding["where"]["line"], 20);
  // Nine tenths of its time are waits, and seven eighths of those are for bytes that it ignores.
  const Json strided = only("kernel_profile", {{"kernel", "strided"}});
  EXPECT_NEAR(finding["gain_ns"].get<double>(), 0.9 * 7 / 8 * strided["gpu_ns"].get<double>(), 2);
  EXPECT_EQ(strided["launches"], 40);
  for (const Json& probe : only("summary").value("probes", Json()))
    EXPECT_EQ(probe["sites"], probe["probe"] == "coalescing" ? 2 : 0) << probe;
  EXPECT_EQ(parse_results(json_).summary.launches_probed, 2U);
  EXPECT_THAT(only("kernel_profile", {{"kernel", "set_up"}})["lacks"].dump(),
              HasSubstr("only one launch"));
  EXPECT_EQ(gaps(), "[]");
}

TEST_F(Profile, AfterLateCountersSamplingWaitsForANewKindOfLaunch) {
  replies_["stalls"]["set_up"] = {{"selected", 7}};
  measure({"profile"}, {"--late", "800"});
  EXPECT_EQ(lines("finding", {{"probe", "strided_access"}}).size(), 1U);
  // It has 600 launches, of which three are counted and two probed.
  EXPECT_LT(only("stall", {{"kernel", "strided"}, {"reason", "selected"}})["samples"], 590 * 100);
  EXPECT_EQ(only("stall", {{"kernel", "set_up"}})["samples"], 7);
}

TEST_F(Profile, AStrideThatCostsNothingIsNoFinding) {
  replies_["stalls"]["strided"] = {{"selected", 1000}};
  measure({"profile"});
  EXPECT_THAT(lines("finding", {{"probe", "strided_access"}}), IsEmpty());
  EXPECT_EQ(parse_results(json_).summary.launches_probed, 0U);
}

TEST_F(Profile, ARunThatIsTooShortToJudgeSaysSo) {
  measure({"profile"}, {"1"});
  EXPECT_THAT(only("verdict")["message"].dump(), HasSubstr("Causes may be missed in"));
}

TEST_F(Profile, ATraceGivesTheSameVerdictAndTimesOnlyUndisturbedLaunches) {
  measure({"profile"});
  const auto verdict = [&] {
    return std::tuple(lines("verdict"), lines("finding"), lines("kernel_profile"), lines("stall"));
  };
  const auto live = verdict();
  json_ = run_ptxprobe({"report", "--format", "json", trace_}).out;
  EXPECT_EQ(verdict(), live);

  // Three passes, and two probed launches.
  EXPECT_EQ(lines("host", {{"name", "strided"}, {"counted", true}}).size(), 3U);
  const Json kernels = only("host_summary")["kernels"];
  const Json strided =
      *std::ranges::find(kernels, "strided", [](const Json& row) { return row["kernel"]; });
  EXPECT_EQ(strided["timed"], 40 - 3 - 2);
}

TEST_F(Profile, WithoutCuptiTheRestArrivesAndOneLineSaysWhy) {
  environment_ = {"PTXPROBE_CUPTI=" + dir_.file("none.so")};
  measure({"profile"});
  EXPECT_EQ(only("summary")["gaps"].size(), 1U);
  EXPECT_THAT(gaps(), HasSubstr("CUPTI was not found; install"));
  EXPECT_EQ(only("kernel_profile", {{"kernel", "dense"}})["launches"], 40);
  EXPECT_EQ(only("finding", {{"probe", "strided_access"}})["gain_ns"], nullptr);
}

TEST_F(Profile, ForbiddenCountersNameTheFix) {
  constexpr int kInsufficientPrivileges = 35;
  replies_["fails"] = {{"cuptiPCSamplingEnable", kInsufficientPrivileges},
                       {"cuptiProfilerInitialize", kInsufficientPrivileges}};
  measure({"profile"});
  EXPECT_EQ(only("summary")["gaps"].size(), 1U);
  EXPECT_THAT(gaps(), HasSubstr("NVreg_RestrictProfilingToAdminUsers=0"));
  EXPECT_THAT(lines("sensor"), Not(IsEmpty()));
}

TEST_F(Profile, AFailureAnywhereInCuptiIsAGapAndTheProgramGoesOn) {
  for (const char* function :
       {"cuptiPCSamplingGetStallReasons", "cuptiPCSamplingStart", "cuptiPCSamplingGetData",
        "cuptiRangeProfilerEnable", "cuptiRangeProfilerStart", "cuptiRangeProfilerStop",
        "cuptiProfilerHostEvaluateToGpuValues", "cuptiActivityEnable", "cuptiActivityFlushAll"}) {
    replies_["fails"] = {{function, 999}};
    measure({"profile"}, {"20"});
    EXPECT_THAT(gaps(), HasSubstr(function));
  }
}

TEST_F(Profile, LossesAreCounted) {
  replies_["drops"] = 7;
  measure({"--stalls"});
  EXPECT_THAT(gaps(), HasSubstr("the GPU dropped 7 stall samples"));
  measure({"profile"});
  EXPECT_THAT(gaps(), HasSubstr("CUPTI dropped 7 records of unified memory"));
}

TEST_F(Profile, ThrashingIsFoundAtTheLineThatAllocated) {
  constexpr int kBytes = 65536;
  replies_["migrates"] = kBytes;
  measure({"profile"}, {"10"});
  const Json paging = only("paging");
  EXPECT_EQ(paging["bytes"], kBytes);
  EXPECT_EQ(paging["gpu_faults"], 21);
  EXPECT_EQ(paging["bytes_to_device"], 21 * kBytes);
  const Json first = lines("finding").at(0);
  EXPECT_THAT(first["message"].dump(), HasSubstr("moved to a GPU 21 times over"));
  EXPECT_THAT(first["where"]["file"].dump(), HasSubstr("steps.cpp"));
}

TEST_F(Profile, SeveralGpusHaveTheirSpreadAndAStraggler) {
  measure({"profile"}, {"3", "300"});
  EXPECT_EQ(only("verdict")["straggler"], "GPU 1");
  const Json power = only("device_spread", {{"name", "power_w"}});
  EXPECT_EQ(power["mean"], 150);
  EXPECT_EQ(power["stddev"], 50);
  EXPECT_DOUBLE_EQ(power["cv"].get<double>(), 1.0 / 3);
  EXPECT_EQ(only("sensor", {{"device", "GPU 0"}, {"name", "pcie_rx_bytes_per_second"}})["mean"],
            2048);
  EXPECT_THAT(
      only("finding", {{"probe", "throttling"}})["message"].dump(),
      HasSubstr("GPU 1 was slowed for power or heat in 100% of the readings, to 1000 of 2000"));
}

TEST_F(Profile, NoThreadLaunchesWhileCuptiStartsOrStops) {
  measure({"profile"}, {"--threads", "60", "60", "60"});
  EXPECT_EQ(only("kernel_profile", {{"kernel", "strided"}})["launches"], 180);
  EXPECT_EQ(lines("finding", {{"probe", "strided_access"}}).size(), 1U);
}

TEST_F(Profile, TheTracesOfRanksMergeAndNameTheStraggler) {
  Args traces;
  for (const char* steps : {"2", "300", "2"}) {
    trace_ = traces.emplace_back(dir_.file(fmt::format("rank{}.trace", traces.size())));
    measure({"profile"}, {steps});
  }
  json_ = run_ptxprobe({"report", "--format", "json", traces[1]}).out;
  const std::string slowest = lines("host").at(0)["pid"].dump();
  json_ = run_ptxprobe(Args{"report", "--format", "json"} + traces).out;
  EXPECT_THAT(only("verdict")["straggler"].dump(), HasSubstr("pid " + slowest + ", GPU 0"));
  EXPECT_EQ(only("kernel_profile", {{"kernel", "dense"}})["launches"], 304);
}

TEST_F(Profile, AUsersRuleBringsItsOwnProbe) {
  const std::string rules = dir_.write("rules.yaml", R"(
rules:
  - {name: strided_access, for: kernel, having: false, gain_ns: 0, message: never}
  - name: mine
    for: line
    probe: stores
    probe_when: kernel == "dense"
    gain_ns: gpu_ns
    message: "{location} stores {n:.0f} words"
)");
  measure({"profile", "--rules", rules, "-e",
           "{name: stores, at: store, by: [kernel, location], aggregate: {n: count()}}"});
  EXPECT_THAT(lines("finding", {{"probe", "strided_access"}}), IsEmpty());
  // Two launches of 4 blocks.
  EXPECT_EQ(lines("finding", {{"message", "steps.cu:30 stores 2048 words"}}).size(), 1U);
}

TEST_F(Profile, TheManualsRuleWorks) {
  const std::string page = read_file(PTXPROBE_SOURCE_DIR "/docs/profile.md");
  const size_t begin = page.find("rules:\n");
  replies_["stalls"]["dense"] = {{"membar", 750}, {"selected", 250}};
  measure({"profile", "--rules",
           dir_.write("rules.yaml", page.substr(begin, page.find("```", begin) - begin))});
  EXPECT_THAT(only("finding", {{"probe", "long_fences"}})["message"].dump(),
              HasSubstr("in dense: 75% of the time goes to fences"));
}

TEST_F(Profile, BadRulesAndCountersAreRefusedBeforeTheProgramStarts) {
  const auto error_of = [&](const Args& words) {
    const RunResult result = run_ptxprobe(words + Args{"--", "echo", "started"});
    EXPECT_NE(result.status, 0);
    EXPECT_EQ(result.out, "");
    return result.err;
  };
  const auto rule = [&](const std::string& members) {
    return error_of({"profile", "--rules",
                     dir_.write("r.yaml", "rules:\n  - {name: r, message: m, " + members + '}')});
  };
  EXPECT_THAT(rule("for: kernal, gain_ns: 1"), HasSubstr("did you mean 'kernel'"));
  EXPECT_THAT(rule("for: kernel, gain_ns: gpu_nz"), HasSubstr("r.yaml:2:"));
  EXPECT_THAT(rule("for: kernel"), HasSubstr("has no `gain_ns`"));
  EXPECT_THAT(rule("for: line, probe: none, gain_ns: 1"), HasSubstr("there is no probe 'none'"));
  EXPECT_THAT(error_of({"--counters", "memroy"}), HasSubstr("not 'memroy'"));
}

TEST_F(Profile, DiffShowsTheCountersAndFindingsThatChanged) {
  measure({"profile"});
  const std::string before = std::exchange(trace_, dir_.file("after.trace"));
  replies_["stalls"]["strided"] = {{"selected", 1000}};
  replies_["counters"]["strided"]["dram__throughput.avg.pct_of_peak_sustained_elapsed"] = 40;
  replies_["counters"]["dense"]["sm__inst_executed_pipe_fma.avg.pct_of_peak_sustained_elapsed"] =
      77;
  measure({"profile"});
  json_ = run_ptxprobe({"diff", "--format", "json", before, trace_}).out;
  const Json change = only("counter_change");
  EXPECT_EQ(change["counter"], "dram_use");
  EXPECT_EQ(std::pair(change["before"], change["after"]), std::pair(Json(0.85), Json(0.4)));
  EXPECT_EQ(only("finding_change", {{"probe", "strided_access"}})["verdict"], "gone");

  measure({"profile"}, {"1"});
  json_ = run_ptxprobe({"diff", "--format", "json", before, trace_}).out;
  EXPECT_EQ(only("finding_change", {{"probe", "strided_access"}})["verdict"], "unknown");
}

TEST_F(Profile, TheTimelineHasSensorsAndUnifiedMemoryAsCounters) {
  if (!PerfettoTrace::can_be_read()) GTEST_SKIP() << "Perfetto is not installed";
  replies_["migrates"] = 1000;
  measure({"profile"}, {"10"});
  ASSERT_EQ(run_ptxprobe({"report", "--format", "perfetto", "-o", report_, trace_}).status, 0);
  const PerfettoTrace timeline(report_);
  EXPECT_THAT(timeline.counters.at("power_w"), testing::Each(100));
  EXPECT_EQ(timeline.counters.at("managed_bytes_to_device").back(), 21 * 1000);
}

TEST_F(Profile, CountersComeAlsoWhileThreadsInterruptThePasses) {
  measure({"--stalls", "--counters", "memory,compute"}, {"--threads", "60", "60", "60", "60"});
  EXPECT_EQ(only("kernel_profile", {{"kernel", "strided"}})["counters"]["dram_use"], 0.85);
}

TEST_F(Profile, CountersAreNotTakenFromAPassThatAnotherThreadsProbesGotInto) {
  measure({"--counters", "memory,compute", "-e", kCountStores, "--launch-every", "3"},
          {"--threads", "60", "60", "60", "60"});
  const Json counters = only("kernel_profile", {{"kernel", "strided"}})["counters"];
  EXPECT_EQ(counters.value("dram_bytes", 8), 8) << "its number of blocks, if it got any";
  EXPECT_THAT(only("summary")["warnings"].dump(), Not(HasSubstr("stacks")));
}

TEST_F(Profile, EveryFormatHasTheFinding) {
  measure({"profile"});
  for (const char* format : {"text", "html", "perfetto", "sqlite"}) {
    const std::string file = dir_.file(format);
    const RunResult result = run_ptxprobe({"report", "--format", format, "-o", file, trace_});
    ASSERT_EQ(result.status, 0) << result.err;
    EXPECT_THAT(read_file(file), HasSubstr("this line uses 8.0x the sectors")) << format;
  }
}

}  // namespace
}  // namespace ptxprobe::test
