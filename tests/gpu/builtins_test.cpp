// Each built-in finds the problem planted for it, with the numbers that follow from the source, and
// is quiet once that is fixed.
#include "tests/gpu/builtins_test.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>

namespace ptxprobe::test {

Words problem_file(const std::string& name) {
  std::ifstream file(sample_spec("problems/" + name).back());
  Words lines;
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  return lines;
}

int marked_line(const std::string& problem, const std::string& label) {
  const Words lines = problem_file(problem + ".cu");
  const auto found = std::ranges::find_if(lines, [&](const std::string& line) {
    return label.empty() ? line.find("// Problem: ") != std::string::npos
                         : line.ends_with("// Problem: " + label);
  });
  if (found == lines.end()) throw std::runtime_error(problem + ".cu has no mark " + label);
  return found - lines.begin() + 1;
}

Words problem_command(const std::string& problem, bool fixed) {
  Words command = {program("sample-problems"), problem};
  if (fixed) command.emplace_back("--fixed");
  return command;
}

Words messages(const Results& results) {
  Words all;
  for (const Row& finding : results.findings) all.push_back(finding.message);
  return all;
}

Probed BuiltinTest::find_planted(const std::string& name, int line, const Words& options) {
  Words arguments = {"-p", name};
  arguments.insert(arguments.end(), options.begin(), options.end());
  Probed run = probe(arguments, problem_command(name));
  EXPECT_EQ(run.findings.size(), 1U) << testing::PrintToString(messages(run));
  const Row& top = run.findings.at(0);
  EXPECT_EQ(top.key.at("line"), line);
  EXPECT_TRUE(top.message.starts_with(name + ".cu:" + std::to_string(line) + " ")) << top.message;
  return run;
}

Probed BuiltinTest::run_fixed(const std::string& name, const Probed& planted) {
  Probed run = probe_only({"-p", name}, problem_command(name, true));
  EXPECT_EQ(run.summary.launches_probed, 1U);
  EXPECT_EQ(messages(run), Words());
  EXPECT_EQ(run.process.out, planted.process.out);
  return run;
}

namespace {

using Builtins = BuiltinTest;

constexpr unsigned kWarps = 32;
constexpr unsigned kLanes = 32 * kWarps;

/// The aggregates behind the top finding.
Json top_row(const Results& results) {
  const Row& top = results.findings.at(0);
  return results.rows(top.probe, top.key).at(0).values;
}

/// One of the top finding's `let` values.
double top_let(const Results& results, const char* name) {
  return results.findings.at(0).values.at(name);
}

/// How many instructions each source line has in the first kernel of a problem's PTX.
std::map<int, unsigned> instructions_by_line(const std::string& problem) {
  std::map<int, unsigned> counts;
  int line = 0;
  for (const std::string& text : problem_file(problem + ".ptx")) {
    if (text == "}") break;
    std::istringstream words(text);
    std::string first;
    words >> first;
    int file = 0;
    if (first == ".loc") words >> file >> line;
    if (text.ends_with(";") && !first.starts_with(".")) ++counts[line];
  }
  return counts;
}

unsigned sum_of(const std::map<int, unsigned>& counts) {
  unsigned sum = 0;
  for (const auto& [line, count] : counts) sum += count;
  return sum;
}

TEST_F(Builtins, Coalescing) {
  const Probed run = find_planted("coalescing");
  EXPECT_EQ(top_row(run),
            (Json{{"accesses", kWarps}, {"used", 32 * kWarps}, {"needed", 4 * kWarps}}));
  EXPECT_EQ(top_let(run, "waste"), 8);
  EXPECT_EQ(run_fixed("coalescing", run).total("coalescing", "used"), 2 * 4 * kWarps);
}

TEST_F(Builtins, BankConflicts) {
  constexpr unsigned kColumns = 8 * 32;
  const Probed run = find_planted("bank-conflicts");
  EXPECT_EQ(top_row(run),
            (Json{{"accesses", kColumns}, {"conflicts", 31 * kColumns}, {"worst", 31}}));
  const Probed fixed = run_fixed("bank-conflicts", run);
  EXPECT_EQ(fixed.total("bank_conflicts", "accesses"), 2 * kColumns);
  EXPECT_EQ(fixed.total("bank_conflicts", "conflicts"), 0U);
}

TEST_F(Builtins, Divergence) {
  const Probed run = find_planted("divergence");
  EXPECT_EQ(top_row(run), (Json{{"branches", kWarps}, {"split", kWarps}}));
  EXPECT_EQ(run_fixed("divergence", run).total("divergence", "split"), 0U);
}

TEST_F(Builtins, MemBytes) {
  const Probed run = find_planted("mem-bytes");
  EXPECT_EQ(top_row(run), (Json{{"bytes", 4 * 64 * kLanes}, {"accesses", 64 * kLanes}}));
  EXPECT_DOUBLE_EQ(top_let(run, "percent"), 100.0 * 64 / 66);
  EXPECT_EQ(run_fixed("mem-bytes", run).total("mem_bytes", "bytes"), 4 * (8 * 64 + 2 * kLanes));
}

TEST_F(Builtins, MemTrace) {
  const Probed run = find_planted("mem-trace");
  EXPECT_EQ(top_row(run), (Json{{"accesses", kWarps}, {"reach", 31 * 4096}, {"pieces", 32}}));
  const std::uint64_t line = marked_line("mem-trace");
  Table accesses;
  for (unsigned row = 0; row < kLanes; ++row) {
    accesses.push_back({line, run.notes.at("matrix") + 4096 * row, 4});
    accesses.push_back({line + 1, run.notes.at("out") + 4 * row, 4});
  }
  EXPECT_TRUE(has_events(run, "mem_trace", {"line", "addr", "size"}, accesses));
  EXPECT_EQ(run_fixed("mem-trace", run).events.size(), 2 * kLanes);
}

TEST_F(Builtins, AtomicContention) {
  const Probed run = find_planted("atomic-contention");
  EXPECT_EQ(top_row(run), (Json{{"atomics", kWarps}, {"queued", 31 * kWarps}, {"worst", 32}}));
  EXPECT_EQ(run_fixed("atomic-contention", run).value("atomic_contention", "worst"), 1);
}

TEST_F(Builtins, InstMix) {
  const Probed run = find_planted("inst-mix");
  EXPECT_EQ(top_row(run).at("doubles"), 3 * 8 * kWarps);
  // The loop is the marked line and the one above it.
  const auto counts = instructions_by_line("inst-mix");
  const int body = marked_line("inst-mix");
  const unsigned executed = sum_of(counts) + 7 * (counts.at(body - 1) + counts.at(body));
  EXPECT_EQ(run.rows("inst_mix").at(0).values, (Json{{"instructions", executed * kWarps},
                                                     {"branches", 8 * kWarps},
                                                     {"memory", 2 * kWarps},
                                                     {"tensor", 0}}));
  EXPECT_EQ(run_fixed("inst-mix", run).total("inst_mix_slow", "doubles"), 0U);
}

TEST_F(Builtins, Hotspots) {
  const Probed run = find_planted("hotspots");
  const auto counts = instructions_by_line("hotspots");  // The kernel has no branch.
  EXPECT_EQ(top_row(run).at("executed"), counts.at(marked_line("hotspots")) * kWarps);
  EXPECT_EQ(run.total("hotspots", "executed"), sum_of(counts) * kWarps);
  run_fixed("hotspots", run);
}

TEST_F(Builtins, LoopImbalance) {
  const Probed run = find_planted("loop-imbalance");
  EXPECT_EQ(top_row(run), (Json{{"warps", kWarps},
                                {"warp_trips", 66 * kWarps},
                                {"threads", kLanes},
                                {"thread_trips", (66 + 31 * 2) * kWarps}}));
  EXPECT_EQ(run_fixed("loop-imbalance", run).value("loop_imbalance", "warp_trips"), 66 + 31 * 2);
}

// The next three depend on time. On the stand-in a threshold is lowered to get the finding, and the
// fixed version is not run.

TEST_F(Builtins, MemLatency) {
  const Probed run = find_planted("mem-latency", marked_line("mem-latency"),
                                  on_standin() ? Words{"-D", "mem_latency_cycles=0"} : Words());
  EXPECT_EQ(top_row(run).at("loads"), 4 * 4096);
  EXPECT_EQ(top_let(run, "percent"), 100);
  if (on_standin()) return;
  EXPECT_EQ(run_fixed("mem-latency", run).value("mem_latency", "loads"), 4 * 4096);
}

TEST_F(Builtins, BarrierWait) {
  const Probed run = find_planted("barrier-wait", marked_line("barrier-wait"),
                                  on_standin() ? Words{"-D", "barrier_wait_cycles=0"} : Words());
  EXPECT_EQ(top_row(run).at("waits"), kWarps);
  if (on_standin()) return;
  EXPECT_GT(top_row(run).at("longest"), 8192) << "each entry of the table takes a cycle at least";
  EXPECT_EQ(run_fixed("barrier-wait", run).value("barrier_wait", "waits"), kWarps);
}

TEST_F(Builtins, WarpTimeline) {
  const Probed run = find_planted("warp-timeline", marked_line("warp-timeline") + 1,
                                  on_standin() ? Words{"-D", "warp_timeline_all=1"} : Words());
  ASSERT_EQ(run.events.size(), kWarps);
  std::set<std::uint32_t> blocks;
  std::set<std::uint64_t> starts;
  std::map<std::uint64_t, std::uint32_t> block_by_end;
  double busy = 0;
  for (const Event& warp : run.events) {
    EXPECT_LE(warp.u64("start"), warp.u64("end"));
    blocks.insert(warp.block[0]);
    starts.insert(warp.u64("start"));
    block_by_end[warp.u64("end")] = warp.block[0];
    busy += warp.u64("end") - warp.u64("start");
  }
  EXPECT_EQ(blocks.size(), kWarps);
  const auto [last_end, last_block] = *block_by_end.rbegin();
  EXPECT_EQ(last_block, 0U);
  const double span = last_end - *starts.begin();
  EXPECT_NEAR(top_let(run, "span"), span, span / 20);
  const double occupancy = 100 * busy / span / top_let(run, "sms") / gpu().warps_per_multiprocessor;
  EXPECT_NEAR(top_let(run, "occupancy"), occupancy, occupancy / 10);
  if (on_standin()) return;
  EXPECT_GT(top_let(run, "percent"), 80);
  EXPECT_EQ(run_fixed("warp-timeline", run).events.size(), kWarps);
}

TEST_F(Builtins, NameThePtxLineWithoutLineInfo) {
  const Probed run = probe_only({"-p", "divergence", "-D", "divergence_percent=0"},
                                {program("sample-vector-add")});
  std::ifstream ptx(sample_spec("vector_add.ptx").back());
  int line = 1;
  for (std::string text; std::getline(ptx, text) && text.find(" bra") == std::string::npos;) ++line;
  ASSERT_EQ(run.findings.size(), 1U);
  EXPECT_TRUE(run.findings[0].message.starts_with("PTX:" + std::to_string(line) + " in vector_add"))
      << run.findings[0].message;
}

/// The names of the installed built-ins.
Words builtin_names() {
  Words names;
  const auto folder = std::filesystem::path(ptxprobe_path()).parent_path() / "../share/ptxprobe";
  for (const auto& entry : std::filesystem::directory_iterator(folder / "probes")) {
    names.push_back(entry.path().stem());
  }
  return names;
}

TEST_F(Builtins, AllTogetherLeaveResultsAlone) {
  Words options;
  for (const std::string& name : builtin_names()) options.insert(options.end(), {"-p", name});
  ASSERT_EQ(options.size(), 2 * 16U);
  std::vector<Words> commands = {{program("sample-spmv-driver")}, problem_command("nan", true)};
  if (!on_standin()) {
    commands.insert(commands.end(), {{program("sample-matmul")}, scenario_command("fused_pairs")});
    if (supports("warp_specialised")) commands.push_back(scenario_command("warp_specialised"));
  }
  for (const Words& command : commands) {
    SCOPED_TRACE(command.back());
    const bool has_wgmma = command.back() == "warp_specialised";
    const Probed run =
        probe(options, command, has_wgmma ? Words{"'races' cannot judge wgmma"} : Words{});
    EXPECT_GT(run.summary.launches_probed, 0U);
    EXPECT_EQ(run.summary.launches_skipped, 0U);
    EXPECT_TRUE(run.findings_of("nan").empty());
    EXPECT_TRUE(run.findings_of("out_of_bounds").empty());
  }
}

// The scenario fails unless its results have the bits of fused multiply-adds.
TEST_F(Builtins, EachKeepsFusedPairsFused) {
  if (on_standin()) GTEST_SKIP() << "only ptxas fuses";
  for (const std::string& name : builtin_names()) {
    SCOPED_TRACE(name);
    const Probed run = probe_only({"-p", name}, scenario_command("fused_pairs"));
    for (const Skipped& skipped : run.summary.skipped) EXPECT_EQ(skipped.reason, "no_sites");
  }
}

}  // namespace
}  // namespace ptxprobe::test
