// Today's rules, applied to what CUPTI, NVML and the probes measured on an H200. The traces in
// profiles.tar.xz are those that benchmarks/profile/verdicts.py made of slow_programs.cu.
#include <gmock/gmock.h>

#include <algorithm>

#include "recording/replay.h"
#include "results/verdict/rules.h"
#include "tests/support/temp_dir.h"

namespace ptxprobe::test {
namespace {

class JudgedAgain : public Format {
 public:
  explicit JudgedAgain(const std::string& name) {
    const std::string bytes =
        read_file(PTXPROBE_BINARY_DIR "/tests/recording/profiles/" + name + ".trace");
    recording::replay({recording::trace_in_memory(bytes)}, *this);
  }

  Verdict verdict;

 private:
  void write_replaced(const SpecResults&) override {}
  void write_snapshot(const Results&) override {}
  void finish(const Results& recorded) override {
    Results results = recorded;
    const RuleSet rules{{probes::read_spec_file(PTXPROBE_SOURCE_DIR "/probes/rules.yaml")}};
    const auto find_probe = [&](const std::string& name) {
      return std::ranges::find(recorded.specs.at(0).probes, name, &ProbeResults::name)->probe;
    };
    // A trace may have the rows of probes that these rules would not have chosen.
    const std::vector<Rule> loaded = load_rules(rules.sources, find_probe);
    for (ProbeResults& probe : results.specs.at(0).probes) {
      if (std::ranges::none_of(loaded, [&](const Rule& rule) {
            return rule.probe == probe.name && rule.wants_probe(results.profiles.at(0));
          }))
        probe.rows.clear();
    }
    add_verdict(results, rules);
    EXPECT_THAT(results.gaps, testing::IsEmpty());
    verdict = results.verdict.value_or(Verdict());
  }
};

struct SlowProgram {
  std::string name;
  std::string rule;
  double gain_ms;  ///< Its time less that of its fix, both without ptxprobe.
  std::string also_once_fixed;

  friend std::ostream& operator<<(std::ostream& out, const SlowProgram& own) {
    return out << own.name;
  }
};

/// The line that the source marks as the program's cause.
uint32_t marked_line(const std::string& name) {
  const std::string source = read_file(PTXPROBE_SOURCE_DIR "/benchmarks/profile/slow_programs.cu");
  const std::string before = source.substr(0, source.find("// Here: " + name));
  return 1 + std::ranges::count(before, '\n');
}

class Verdicts : public testing::TestWithParam<SlowProgram> {};

TEST_P(Verdicts, ThePlantedCauseComesFirstWithItsLineAndItsGain) {
  const SlowProgram& program = GetParam();
  const Verdict verdict = JudgedAgain(program.name).verdict;
  ASSERT_FALSE(verdict.findings.empty());
  const Advice& first = verdict.findings.front();
  EXPECT_EQ(first.rule, program.rule);
  EXPECT_EQ(first.location.line, marked_line(program.name));
  EXPECT_GT(first.gain.value_or(0) / 1e6, program.gain_ms / 2);
  EXPECT_LT(first.gain.value_or(0) / 1e6, program.gain_ms * 2);
}

TEST_P(Verdicts, TheFindingIsGoneOnceItIsFixed) {
  const JudgedAgain fixed(GetParam().name + "_fixed");
  std::string rules;
  for (const Advice& advice : fixed.verdict.findings) rules += advice.rule;
  EXPECT_EQ(rules, GetParam().also_once_fixed);
}

INSTANTIATE_TEST_SUITE_P(, Verdicts,
                         testing::Values(SlowProgram{"strides", "strided_access", 8.8},
                                         // It still has a load for each add.
                                         SlowProgram{"banks", "bank_conflicts", 102.6,
                                                     "little_reuse"},
                                         SlowProgram{"divergence", "divergence", 30.6},
                                         SlowProgram{"spills", "spills", 245.6},
                                         SlowProgram{"occupancy", "low_occupancy", 25.1},
                                         SlowProgram{"atomics", "contended_atomics", 183.2},
                                         SlowProgram{"tail", "tail", 59.4},
                                         SlowProgram{"doubles", "accidental_doubles", 100.2},
                                         SlowProgram{"launches", "tiny_launches", 73.5},
                                         SlowProgram{"sync", "needless_wait", 51.4},
                                         SlowProgram{"pageable", "pageable_copy", 109.3},
                                         SlowProgram{"thrashing", "thrashing", 150.7}),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace ptxprobe::test
