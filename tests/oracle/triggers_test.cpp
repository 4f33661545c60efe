// Random trigger trees, lowered for real, fire exactly where a plain evaluator says that they hold.
#include <fmt/core.h>

#include "tests/oracle/compare.h"
#include "tests/oracle/random_kernel.h"
#include "tests/oracle/random_trigger.h"

namespace ptxprobe::oracle {
namespace {

using standin::Event;

constexpr uint32_t kProbesPerSpec = 6;

struct Probe {
  std::string name;
  Trigger when;
  Expression capture;
  bool per_warp = false;

  std::string yaml() const {
    return fmt::format(
        "  - name: {}\n    at: [load, store, atomic, branch]\n    level: {}\n    when: {}\n"
        "    capture: {{where: ptx_line, x: '{}'}}\n",
        name, per_warp ? "warp" : "lane", when.text, capture.text);
  }
};

std::string describe(const std::string& probe, uint64_t line, uint64_t launch, uint64_t block,
                     uint32_t warp, uint32_t lane) {
  return fmt::format("{} line={} launch={} block={} warp={} lane={} x=", probe, line, launch, block,
                     warp, lane);
}

void add_firings(const Probe& probe, std::span<const Event> execution, const Workload& workload,
                 Lines& lines) {
  std::vector<const Event*> fired;
  for (const Event& event : execution) {
    if (probe.when.holds({event, workload})) fired.push_back(&event);
  }
  if (probe.per_warp && !fired.empty())
    fired = {*std::ranges::min_element(fired, {}, &Event::lane)};
  for (const Event* event : fired) {
    std::string line = describe(probe.name, event->ptx_line, event->launch, event->block,
                                event->warp, event->lane);
    for (const Integer x : probe.capture.evaluate({*event, workload})) {
      line +=
          (x.is_unsigned ? std::to_string(x.bits) : std::to_string(static_cast<int64_t>(x.bits))) +
          " ";
    }
    lines.push_back(std::move(line));
  }
}

class Triggers : public testing::TestWithParam<uint32_t> {};

TEST_P(Triggers, FireWhereTheReferenceSays) {
  Dice dice(GetParam());
  std::vector<Probe> probes;
  std::string spec = "probes:\n";
  for (uint32_t i = 0; i < kProbesPerSpec; ++i) {
    // A real GPU may group lanes into other warp executions than the stand-in does.
    probes.push_back({fmt::format("p{}", i), random_trigger(dice, 2), random_expression(dice, 2),
                      dice.one_in(3) && !on_real_gpu()});
    spec += probes.back().yaml();
  }
  SCOPED_TRACE(spec);
  Workload workload = random_workload(100 + GetParam());
  workload.grid = {2, 1, 1};
  workload.runner_options = {"--rounds=2"};
  const Experiment experiment(workload);

  const Truth truth = experiment.truth();
  Lines expected;
  for (const std::span<const Event> execution : warp_executions(truth)) {
    if (execution[0].kind.starts_with("kernel.")) continue;
    for (const Probe& probe : probes) add_firings(probe, execution, workload, expected);
  }
  ASSERT_FALSE(expected.empty());

  const Observation observation = experiment.run_probed(spec);
  Lines reported;
  for (const test::Event& event : observation.events) {
    std::string line = describe(event.probe, event.u64("where"), event.launch,
                                linear_block(event, workload), event.warp, event.lane);
    for (const test::Json& x : event.fields.at("x")) line += x.dump() + " ";
    reported.push_back(std::move(line));
  }
  EXPECT_TRUE(same_memory(truth.memory, observation.memory));
  EXPECT_TRUE(same_lines(expected, reported));
  EXPECT_TRUE(observation.summary.complete);
}

INSTANTIATE_TEST_SUITE_P(Oracle, Triggers, testing::Range(0U, seed_count(10)));

}  // namespace
}  // namespace ptxprobe::oracle
