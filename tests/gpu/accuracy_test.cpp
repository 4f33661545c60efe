// The memory fields against outside judges: Nsight Compute, and a kernel's own clock.
#include <algorithm>
#include <set>
#include <sstream>

#include "tests/gpu/gpu_test.h"
#include "tests/gpu/nsight_compute.h"
#include "tests/gpu/scenarios/access_patterns.h"

namespace ptxprobe::test {
namespace {

using namespace scenario;

/// A kind of access. Its three widths are 4, 8 and 16 bytes, or 1, 2 and 4 matrices.
struct Access {
  std::string ptx;      // How its opcodes start.
  std::string machine;  // Its machine opcode, up to the first dot.
  bool global;
  bool shared;
  std::string counted;  // How its hardware counters' names end; empty if they aren't read.
};

const std::vector<Access>& accesses() {
  static const std::vector<Access> kAccesses = {
      {"ld.global", "LDG", true, false, "mem_global_op_ld.sum"},
      {"st.global", "STG", true, false, "mem_global_op_st.sum"},
      {"ld.shared", "LDS", false, true, "mem_shared_op_ld.sum"},
      {"st.shared", "STS", false, true, "mem_shared_op_st.sum"},
      {"cp.async", "LDGSTS", true, true, ""},
      {"ldmatrix", "LDSM", false, true, ""}};
  return kAccesses;
}

constexpr const char* kSectorCounter = "l1tex__t_sectors_pipe_lsu_";
constexpr const char* kConflictCounter = "l1tex__data_bank_conflicts_pipe_lsu_";
constexpr const char* kWavefrontCounter = "l1tex__data_pipe_lsu_wavefronts_";

/// Every figure of every case, by the name of the field, column or counter that gave it.
using Figures = std::map<std::string, std::uint64_t>;
using Cases =
    std::map<std::tuple<std::string, unsigned, unsigned>, Figures>;  // ptx, width, pattern

void add_events(const Results& results, Cases& cases) {
  for (const Event& event : results.events) {
    const std::string opcode = event.fields.at("opcode");
    const unsigned bytes = !opcode.starts_with("ldmatrix") ? event.u64("size")
                           : contains(opcode, ".x4")       ? 16
                           : contains(opcode, ".x2")       ? 8
                                                           : 4;
    for (const Access& access : accesses()) {
      if (!opcode.starts_with(access.ptx)) continue;
      for (const char* field : {"sectors", "sectors_needed", "bank_conflicts"}) {
        if (event.fields.at(field).is_null()) continue;
        cases[{access.ptx, bytes / 8, event.u64("pattern")}][field] = event.u64(field);
      }
    }
  }
}

// The n-th instruction of each kind and width makes the n-th pattern.
void add_instructions(const std::vector<NsightRow>& rows, Cases& cases) {
  std::map<std::pair<std::string, unsigned>, unsigned> seen;
  for (const NsightRow& row : rows) {
    std::istringstream words(row.text("Source"));
    std::string opcode;
    words >> opcode;
    if (opcode == "@!PT") continue;  // Padding, which never runs.
    if (opcode.starts_with('@')) words >> opcode;
    if (contains(opcode, ".U8")) continue;  // The store that keeps the loads alive.
    const unsigned width = contains(opcode, ".128") || opcode.ends_with(".4")  ? 2
                           : contains(opcode, ".64") || opcode.ends_with(".2") ? 1
                                                                               : 0;
    for (const Access& access : accesses()) {
      if (opcode.substr(0, opcode.find('.')) != access.machine) continue;
      Figures& figures = cases[{access.ptx, width, seen[{access.ptx, width}]++}];
      EXPECT_EQ(row.number("Instructions Executed"), 1U) << row.text("Source");
      for (const char* column :
           {"L2 Theoretical Sectors Global", "L2 Theoretical Sectors Global Ideal",
            "L1 Wavefronts Shared", "L1 Wavefronts Shared Excessive"}) {
        figures[column] = row.number(column);
      }
    }
  }
  EXPECT_EQ(seen.size(), accesses().size() * kWidths);
  for (const auto& [kind, count] : seen) {
    EXPECT_EQ(count, pattern::kCount) << "machine instructions for " << kind.first;
  }
}

Words counters_of(const Access& access) {
  if (access.counted.empty()) return {};
  return access.global ? Words{kSectorCounter} : Words{kConflictCounter, kWavefrontCounter};
}

Words hardware_metrics() {
  Words metrics;
  for (const Access& access : accesses()) {
    for (const auto& counter : counters_of(access)) metrics.push_back(counter + access.counted);
  }
  return metrics;
}

void add_launches(const std::vector<NsightRow>& rows, Cases& cases) {
  EXPECT_EQ(rows.size(), pattern::kCount);
  for (unsigned pattern = 0; pattern < rows.size(); ++pattern) {
    for (const Access& access : accesses()) {
      for (const std::string& counter : counters_of(access)) {
        const std::uint64_t sum = rows[pattern].number(counter + access.counted);
        cases[{access.ptx, 0, pattern}][counter] = sum % kRadix;
        cases[{access.ptx, 1, pattern}][counter] = sum / kRadix % kRadix;
        cases[{access.ptx, 2, pattern}][counter] = sum / kRadix / kRadix;
      }
    }
  }
}

/// The passes that the pattern needs at least: one for each group of lanes that has an active one.
std::uint64_t least_passes(const Access& access, unsigned width, const Pattern& pattern) {
  if (access.ptx == "ldmatrix") return 1U << width;
  const int group = 32 >> width;
  std::set<int> groups;
  for (int lane = 0; lane < 32; ++lane) {
    if (pattern.element(lane, group) != kIdle) groups.insert(lane / group);
  }
  return groups.size();
}

/// The hardware's conflicts where it counts them, or else the wavefronts beyond the least.
void add_judged_conflicts(Cases& cases) {
  for (auto& [key, figures] : cases) {
    const auto& [ptx, width, pattern] = key;
    const Access& access = *std::ranges::find(accesses(), ptx, &Access::ptx);
    if (!access.shared) continue;
    figures["conflicts"] = access.counted.empty()
                               ? figures.at("L1 Wavefronts Shared") -
                                     least_passes(access, width, pattern::kAll[pattern])
                               : figures.at(kConflictCounter);
  }
}

struct Comparison {
  std::string title;
  bool Access::* applies;
  Words figures;
};

/// Appends a Markdown table in which a cell lists the figures that its case has, in bold where they
/// differ. Returns the number of such cells.
unsigned tabulate(const Comparison& comparison, Cases& cases, std::ostream& out) {
  std::ostringstream head;
  std::ostringstream rule;
  std::vector<std::string> rows(pattern::kCount);
  unsigned differences = 0;
  for (const Access& access : accesses()) {
    if (!(access.*comparison.applies)) continue;
    for (unsigned width = 0; width < kWidths; ++width) {
      head << ' ' << access.ptx << ' '
           << (access.ptx == "ldmatrix" ? "x" + std::to_string(1 << width)
                                        : std::to_string(bytes_of(width)))
           << " |";
      rule << "---|";
      for (unsigned pattern = 0; pattern < pattern::kCount; ++pattern) {
        const Figures& figures = cases[{access.ptx, width, pattern}];
        std::string cell;
        std::set<std::uint64_t> values;
        for (const std::string& name : comparison.figures) {
          if (!figures.contains(name)) continue;
          cell += (cell.empty() ? "" : "/") + std::to_string(figures.at(name));
          values.insert(figures.at(name));
        }
        const bool differs = values.size() != 1 || !figures.contains(comparison.figures.front());
        differences += differs ? 1 : 0;
        rows[pattern] += differs ? " **" + cell + "** |" : " " + cell + " |";
      }
    }
  }
  out << "\n### " << comparison.title << "\n\n| Pattern |" << head.str() << "\n|---|" << rule.str();
  for (unsigned i = 0; i < pattern::kCount; ++i) {
    out << "\n| " << pattern::kAll[i].name << " |" << rows[i];
  }
  out << '\n';
  return differences;
}

using Accuracy = GpuTest;

TEST_F(Accuracy, SectorsAndBankConflictsAgreeWithNsightCompute) {
  const Words command = scenario_command("access_patterns");
  if (gpu().major_version < 8) GTEST_SKIP() << "needs compute capability 8.0";
  Cases cases;
  NsightCompute ncu;
  const auto instructions = ncu.by_instruction("unrolled", command);
  if (!instructions) GTEST_SKIP() << ncu.obstacle();
  const auto launches = ncu.by_launch("counted", hardware_metrics(), command);
  if (!launches) GTEST_SKIP() << ncu.obstacle();
  add_instructions(*instructions, cases);
  add_launches(*launches, cases);
  add_judged_conflicts(cases);
  // A failure here must not hide the judge's figures.
  EXPECT_NO_THROW(add_events(
      probe_only(
          inline_spec({R"({name: cases, kernel: [counted, uncounted], at: memory, level: warp,
                                  when: 'space != "const" && hits == 0',
                                  capture: {pattern: 'param(0)', opcode: opcode, size: size,
                                            sectors: sectors, sectors_needed: sectors_needed,
                                            bank_conflicts: bank_conflicts}})"}),
          command),
      cases));

  std::ostringstream tables;
  const unsigned wrong_sectors =
      tabulate({"Sectors: ptxprobe / source counters / hardware",
                &Access::global,
                {"sectors", "L2 Theoretical Sectors Global", kSectorCounter}},
               cases, tables);
  const unsigned wrong_conflicts = tabulate({"Bank conflicts: ptxprobe / Nsight Compute",
                                             &Access::shared,
                                             {"bank_conflicts", "conflicts"}},
                                            cases, tables);
  // For the reader: Nsight Compute defines its ideal in its own way, and has two counts of passes.
  tabulate({"Bank conflicts: ptxprobe / source counters' excessive wavefronts",
            &Access::shared,
            {"bank_conflicts", "L1 Wavefronts Shared Excessive"}},
           cases, tables);
  tabulate({"Sectors needed: ptxprobe / source counters' ideal",
            &Access::global,
            {"sectors_needed", "L2 Theoretical Sectors Global Ideal"}},
           cases, tables);
  tabulate({"Wavefronts: source counters / hardware",
            &Access::shared,
            {"L1 Wavefronts Shared", kWavefrontCounter}},
           cases, tables);
  std::cout << tables.str();
  ncu.keep("accuracy.md", tables.str());
  EXPECT_EQ(wrong_sectors, 0U);
  EXPECT_EQ(wrong_conflicts, 0U);
}

TEST_F(Accuracy, BankConflictsAreThoseOfTheMergedAccesses) {
  const std::string conflicts = kConflictCounter + std::string("mem_shared_op_ld.sum");
  const std::string loads = "smsp__inst_executed_op_shared_ld.sum";
  const Words command = scenario_command("merged_accesses");
  NsightCompute ncu;
  const auto launches = ncu.by_launch("tiled_product", {conflicts, loads}, command);
  if (!launches) GTEST_SKIP() << ncu.obstacle();
  ASSERT_EQ(launches->size(), 3U);

  const Probed run =
      probe(inline_spec({R"({name: loads, at: load, when: space == "shared", level: warp,
                             by: [launch], aggregate: {written: count(),
                             running: sum(has(bank_conflicts)), conflicts: sum(bank_conflicts)}})"}),
            command);
  for (unsigned launch = 0; launch < 3; ++launch) {
    const auto total = [&](const char* name) {
      return run.total("loads", name, {{"launch", launch}});
    };
    const NsightRow& hardware = launches->at(launch);
    std::cout << "| " << launch << " | " << total("written") << " | " << total("running") << " / "
              << hardware.number(loads) << " | " << total("conflicts") << " / "
              << hardware.number(conflicts) << " |\n";
    EXPECT_GT(total("written"), hardware.number(loads)) << "nothing was merged";
    EXPECT_EQ(total("running"), hardware.number(loads));
    EXPECT_EQ(total("conflicts"), hardware.number(conflicts));
  }
}

TEST_F(Accuracy, LatencyTellsAnL1HitFromADramMiss) {
  constexpr double kClockReads = 64;  // Cycles allowed for the measurement itself.
  const Words command = scenario_command("pointer_chase");
  Notes own = parse_notes(run(command, {.environment = {"SAMPLE_NOTES=1"}}).err);
  const std::string links = std::to_string(kLinks);
  // Aggregates, since sending an event can empty L1.
  const std::string rest =
      ", kernel: chase, at: load, aggregate: {n: count(), least: min(latency), "
      "mean: avg(latency), most: max(latency)}}";
  const Probed probed = probe_only(inline_spec({"{name: cold, when: hits < " + links + rest,
                                                "{name: warm, when: hits >= " + links + rest}),
                                   command);
  std::cout << "| Lap | Cycles a link, unprobed | `latency`: least | mean | most |\n"
               "|---|---|---|---|---|\n";
  for (const std::string lap : {"cold", "warm"}) {
    std::cout << "| " << lap << " | " << own[lap + "_cycles"] << " | " << probed.value(lap, "least")
              << " | " << probed.value(lap, "mean") << " | " << probed.value(lap, "most") << " |\n";
    EXPECT_EQ(probed.total(lap, "n"), kLinks);
    const auto unprobed = static_cast<double>(own[lap + "_cycles"]);
    EXPECT_GT(probed.value(lap, "mean").get<double>(), unprobed / 2);
    EXPECT_LT(probed.value(lap, "mean").get<double>(), unprobed * 1.5 + kClockReads);
  }
  EXPECT_GT(probed.value("cold", "least").get<double>(),
            3 * probed.value("warm", "mean").get<double>());
}

}  // namespace
}  // namespace ptxprobe::test
