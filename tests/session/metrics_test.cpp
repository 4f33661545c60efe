// --metrics-port, on the stand-in driver.
#include "tests/session/live_fixture.h"
#include "tests/support/scrape.h"

namespace ptxprobe::test {
namespace {

using testing::HasSubstr;

class LiveMetrics : public LiveFixture {
 protected:
  /// The first scrape that has `line`.
  static std::string await_line(const LiveRun& live, const std::string& line) {
    std::string text;
    live.await(line, [&] {
      text = scrape(port_in(live.errors()));
      return text.find('\n' + line + '\n') != text.npos;
    });
    return text;
  }

  static std::string count_line(int spec, uint64_t count) {
    return "ptxprobe_firings_total{spec=\"" + std::to_string(spec) +
           R"(",probe="n",aggregate="n"} )" + std::to_string(count);
  }
};

TEST_F(LiveMetrics, FollowTheProgramAndItsSpecsPastASilentClient) {
  LiveRun live = start({"--spec", stores_, "--metrics-port", "0"});
  const Descriptor silent = send_request(port_in(live.errors()), "GET /met");
  await_line(live, count_line(1, 0));
  live.step("launch 3");
  await_line(live, count_line(1, 3 * kLiveStores));
  live.ctl({"load", loads_});
  live.step("launch 2");
  await_line(live, count_line(2, 2 * kLiveLoads));
  await_line(live, "ptxprobe_launches_probed_total 5");
  await_line(live, "ptxprobe_events_delivered_total 7");
  live.await("the first spec to go", [&] {
    return scrape(port_in(live.errors())).find("spec=\"1\"") == std::string::npos;
  });
  live.finish();
  EXPECT_EQ(live.total(1), 3 * kLiveStores);
}

TEST_F(LiveMetrics, PassPromtool) {
  if (!has_promtool()) GTEST_SKIP() << "promtool is not installed";
  LiveRun live =
      start({"--spec", stores_, "-p", "warp-timeline", "-p", "coalescing", "--metrics-port", "0"});
  live.step("launch 1");
  EXPECT_EQ(promtool_objections(await_line(live, count_line(1, kLiveStores))), "");
  live.finish();
}

TEST_F(LiveMetrics, ABusyPortIsAnErrorBeforeTheProgramStarts) {
  LiveRun live = start({"--metrics-port", "0"});
  const std::string port = std::to_string(port_in(live.errors()));
  const RunResult second = run_text({"--metrics-port", port}, {"echo", "started"});
  EXPECT_EQ(second.status, 125);
  EXPECT_EQ(second.out, "");
  EXPECT_THAT(second.err, HasSubstr("127.0.0.1:" + port + ": Address already in use"));
  live.finish();
}

TEST_F(LiveMetrics, TheProgramInheritsNoDescriptor) {
  const Args list = {"ls", "/proc/self/fd"};
  const RunResult served = run_text({"--metrics-port", "0"}, list);
  EXPECT_EQ(served.status, 0) << served.err;
  EXPECT_EQ(served.out, run_text({}, list).out);
}

}  // namespace
}  // namespace ptxprobe::test
