// The samples in samples/questions give the answers that follow from their sources.
#include <algorithm>
#include <set>
#include <sstream>

#include "samples/questions/inputs.h"
#include "tests/gpu/gpu_test.h"
#include "tests/support/temp_dir.h"

namespace ptxprobe::test {
namespace {

using namespace sample::questions;

class Questions : public GpuTest {
 protected:
  static Words spec(const std::string& name, const Words& more = {}) {
    Words options = sample_spec("questions/" + name + ".yaml");
    options.insert(options.end(), more.begin(), more.end());
    return options;
  }
  static Words command(const std::string& name) { return {program("sample-questions"), name}; }

  Probed ask(const std::string& name, const Words& more = {}) {
    return probe(spec(name, more), command(name));
  }

  /// The number and the words of the only line of a question's PTX that has `part`.
  static std::pair<std::uint64_t, Words> ptx_line(const std::string& name, const char* part) {
    std::istringstream lines(read_file(sample_spec("questions/" + name + ".ptx").back()));
    std::vector<std::pair<std::uint64_t, Words>> found;
    std::uint64_t number = 0;
    for (std::string line; std::getline(lines, line);) {
      ++number;
      if (line.find(part) == std::string::npos) continue;
      std::istringstream words(line.substr(0, line.find(';')));
      found.emplace_back(number, Words(std::istream_iterator<std::string>(words), {}));
    }
    if (found.size() != 1) throw std::runtime_error(name + ".ptx has not just one " + part);
    return found.front();
  }
};

TEST_F(Questions, EvenThreadsOnceALoopHasPassed100Trips) {
  Table expected;
  for (unsigned t = 0; t < kBlockSize; t += 2) {
    const std::vector<unsigned> path = collatz_path(t);
    for (unsigned step = 100; step < path.size(); ++step) expected.push_back({t, step, path[step]});
  }
  // The same question at the loop itself, with the name that this nvcc gave to n.
  const std::string n = ptx_line("late-trips", "st.global").second.back();
  const Probed run =
      ask("late-trips",
          inline_spec({"{name: by_name, at: loop, when: tid.x % 2 == 0 && iteration >= 100,"
                       " capture: {thread: tid.x, index: iteration, n: reg(\"" +
                       n + "\")}}"}));
  EXPECT_TRUE(has_events(run, "late_trips", {"thread", "index", "n"}, expected));
  EXPECT_TRUE(has_events(run, "by_name", {"thread", "index", "n"}, expected));
}

TEST_F(Questions, DivergentBranchesWhenTheClockIsAMultipleOf1000) {
  const std::string name = "divergent-branches";
  const auto branch = ptx_line(name, " bra ");
  const std::string value = ptx_line(name, "st.global").second.back();
  // The warps that the events name, each of which must diverge and be named once.
  const auto warps_in = [&](const Probed& run, std::uint64_t period) {
    std::set<unsigned> warps;
    for (const Event& event : run.events) {
      const unsigned thread = event.thread(kBlockSize);
      const bool right = event.warp < 3 && event.lane == 0 && warps.insert(thread).second &&
                         event.u64("clock") % period == 0 &&
                         event.u64("ptx_line") == branch.first &&
                         event.fields.at("target") == branch.second.back() &&
                         event.fields.at("registers").at(value).get<int>() == signed_value(thread);
      if (right) continue;
      ADD_FAILURE() << "thread " << thread << ": " << event.fields;
      break;
    }
    return warps.size();
  };
  EXPECT_EQ(warps_in(probe_only(spec(name, {"-D", "period=1"}), command(name)), 1),
            3 * kSignedBlocks);
  // Fifteen are due. Chance gives none once in three million runs.
  const std::size_t some = warps_in(ask(name), 1000);
  EXPECT_GT(some, 0U);
  EXPECT_LT(some, 150U);
}

TEST_F(Questions, GlobalAccessesOfEachWarpsFirstThread) {
  const Probed run = ask("access-latency");
  using Accesses = std::multiset<std::tuple<std::uint64_t, std::string, std::uint64_t>>;
  Accesses expected;
  for (unsigned t = 0; t < kTickets; t += 32) {
    expected.emplace(t, "read", run.notes.at("keys") + 4 * t);
    expected.emplace(t, "atomic", run.notes.at("counters") + 4 * key_taken_by(t));
    expected.emplace(t, "write", run.notes.at("tickets") + 4 * t);
  }
  Accesses actual;
  for (const Event& event : run.events) {
    const std::string access = event.fields.at("access");
    actual.emplace(event.thread(kBlockSize), access, event.u64("addr"));
    ASSERT_EQ(event.fields.at("latency").is_null(), access == "write") << event.fields;
    if (access == "write" || on_standin()) continue;
    // Each is the first access to its sector from this SM, so it goes at least as far as L2.
    EXPECT_GT(event.u64("latency"), 100U) << event.fields;
    EXPECT_LT(event.u64("latency"), 10'000'000U) << event.fields;
  }
  EXPECT_EQ(actual, expected);
}

TEST_F(Questions, WhichWarpHadABankConflictWhenAndWithWhichAddresses) {
  const Probed run =
      ask("conflicted-warps",
          inline_spec({R"({name: table, at: store, when: space == "shared" && tid.x == 0,
                           capture: [addr, time]})",
                       "{name: ends, at: kernel.exit, aggregate: {last: max(time)}}"}));
  const Event table = run.events_of("table").at(0);
  Table expected;
  for (const unsigned stride : {2, 4}) {
    for (unsigned lane = 0; lane < 32; ++lane) {
      expected.push_back({8, table.u64("addr") + 4 * lane * stride, stride - 1});
    }
  }
  EXPECT_TRUE(has_events(run, "conflicts", {"line", "addr", "bank_conflicts"}, expected));
  for (const Event& event : run.events_of("conflicts")) {
    ASSERT_EQ(event.u64("addr"), table.u64("addr") + 4 * event.lane * (event.warp + 1));
    ASSERT_GE(event.u64("time"), table.u64("time"));
    ASSERT_LE(event.u64("time"), run.total("ends", "last"));
  }
}

TEST_F(Questions, CyclesInThreeSectionsAndOnEachSideOfABranch) {
  struct Region {
    const char* name;
    unsigned lanes;
    double work;
  };
  const Probed run = ask("section-cycles");
  const auto cycles = [&](const char* name) { return run.value(name, "cycles").get<double>(); };
  for (const Region& region :
       {Region{"first", 128, 1}, Region{"second", 128, 2}, Region{"third", 128, 4},
        Region{"if_side", 32, 1}, Region{"else_side", 96, 3}}) {
    SCOPED_TRACE(region.name);
    EXPECT_EQ(run.value(region.name, "warps"), kBlockSize / 32);
    EXPECT_EQ(run.value(region.name, "lanes"), region.lanes);
    EXPECT_EQ(run.summary.of(region.name).unclosed, 0U);
    if (on_standin()) continue;
    std::cout << region.name << ": " << cycles(region.name) << " cycles\n";
    EXPECT_NEAR(cycles(region.name) / cycles("first"), region.work, region.work / 4);
  }
  EXPECT_GT(cycles("first"), 3 * kRounds) << "a round is three dependent instructions";
}

}  // namespace
}  // namespace ptxprobe::test
