// --host-trace, with the programs of scenarios/host_main.cpp.
#include <chrono>

#include "tests/gpu/host_run.h"

namespace ptxprobe::test {
namespace {

using HostTrace = HostTest;

int64_t number(const Json& object, const char* key) { return object.at(key).get<int64_t>(); }

int64_t time_of_day() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

TEST_F(HostTrace, HasEveryCallThatSucceeded) {
  const HostRun run = run_json({"--host-trace"}, {"calls"});
  const Notes notes = parse_notes(run.process.err);
  EXPECT_EQ(pick(run.calls("copy"), {"name", "source_memory", "memory", "bytes", "stream"}),
            Json::parse(R"([
      ["cuMemcpyHtoD", "host", "device", 11, 2], ["cuMemcpyDtoH", "device", "host", 12, 2],
      ["cuMemcpyHtoDAsync", "pinned", "device", 13, 1], ["cuMemcpyAsync", "device", "managed", 14, 1],
      ["cuMemcpy", "host", "device", 15, 2], ["cuMemcpyDtoDAsync", "device", "device", 16, 3],
      ["cuMemcpy2D", "host", "device", 30, 2]])"));
  EXPECT_EQ(run.calls("copy").at(0).at("address"), notes.at("words"));
  EXPECT_EQ(pick(run.calls("fill"), {"bytes", "stream"}), Json::parse("[[40, 1]]"));
  EXPECT_EQ(
      pick(run.calls("launch"), {"name", "grid", "block", "shared_bytes", "stream", "probed"}),
      Json::parse(R"([["fill", [2, 3, 1], [4, 1, 2], 64, 1, false]])"));
  const uint64_t pitched = 8 * notes.at("pitch");
  EXPECT_EQ(pick(run.calls("allocate"), {"bytes"}), (Json{1024, 2000, 3000, pitched, 5000}));
  EXPECT_EQ(pick(run.calls("free"), {"name", "allocation"}), Json::parse(R"json([
      ["cuMemFreeAsync", 5], ["cuMemFree", 4], ["cuMemFree", 3], ["cuMemFreeHost", 2],
      ["(context destroyed)", 1]])json"));
  EXPECT_EQ(pick(run.calls("wait"), {"name"}), (Json{"cuCtxSynchronize", "cuStreamSynchronize"}));

  const Json totals = run.totals();
  EXPECT_EQ(totals.at("create_stream").at("count"), 1);
  EXPECT_EQ(totals.at("create_context").at("count"), 1);
  EXPECT_EQ(pick(totals.at("never_freed"), {"address", "bytes"}),
            Json::array({Json{notes.at("words"), 1024}}));
  EXPECT_EQ(totals.at("memory").at(1).at("peak_bytes"), 1024 + pitched + 5000);
  EXPECT_EQ(run.summary.warnings, Words{});  // So all of them were timed.
  EXPECT_TRUE(run.summary.complete);
}

TEST_F(HostTrace, AddressesAreThoseOfAllocationsAtTheTimeOfTheLaunch) {
  const Words options =
      inline_spec({"{at: store, capture: {t: tid.x, at: addr}}"}, {"--host-trace"});
  const std::vector<Json> events = run_json(options, {"addresses"}).all("event");
  ASSERT_EQ(events.size(), 8U);
  for (const Json& event : events) {
    const int64_t launch = number(event, "launch");
    const int64_t offset = (launch == 0 ? 128 : 256) + 4 * number(event.at("fields"), "t");
    EXPECT_EQ(event.at("allocations"),
              (Json{{"at", {{"allocation", 2 + launch}, {"offset", offset}}}}));
  }
  const std::string text = run_text(options, {"addresses"}).err;
  for (const char* part : {"#2+132 of 256 B", "#3+268 of 512 B", "== Where the time went",
                           "== Kernels", "== Memory", "== Never freed"}) {
    EXPECT_NE(text.find(part), std::string::npos) << part;
  }
}

TEST_F(HostTrace, AllClocksAreOnOneAxis) {
  const int64_t before = time_of_day();
  const HostRun run = run_json(
      inline_spec({"{at: [kernel.entry, kernel.exit], capture: [time]}"}, {"--host-trace"}),
      {"overlap"});
  const int64_t after = time_of_day();
  const Json device = run.totals().at("devices").at(0);
  const int64_t error = number(device, "clock_error_ns");
  const std::vector<Json> launches = run.calls("launch");
  ASSERT_EQ(run.events.size(), 4U);
  for (const Event& event : run.events) {
    const Json& launch = launches.at(event.launch);
    const auto time = static_cast<int64_t>(event.u64("time") + number(device, "clock_offset_ns"));
    EXPECT_GT(number(launch, "begin"), before);
    EXPECT_GE(time + 2 * error, number(launch, "gpu_begin"));
    EXPECT_GE(time + error, number(launch, "begin"));
    EXPECT_LE(time - error, number(launch, "gpu_end") + error);
    EXPECT_LE(number(launch, "gpu_end") - error, number(run.calls("wait").back(), "end"));
    EXPECT_LT(number(run.calls("wait").back(), "end"), after);
  }
  if (!on_standin()) {
    EXPECT_LT(error, 1'000'000);
  }
}

TEST_F(HostTrace, StreamsThatOverlapCountOnce) {
  const HostRun run = run_json({"--host-trace"}, {"overlap"});
  const Json device = run.totals().at("devices").at(0);
  const std::vector<Json> launches = run.calls("launch");
  ASSERT_EQ(launches.size(), 2U);
  int64_t sum = 0;
  for (const Json& launch : launches) {
    EXPECT_GE(
        number(launch, "gpu_end") + number(device, "clock_error_ns") - number(launch, "begin"),
        100'000'000);
    sum += number(launch, "gpu_end") - number(launch, "gpu_begin");
  }
  const int64_t shared =
      std::min(number(launches[0], "gpu_end"), number(launches[1], "gpu_end")) -
      std::max(number(launches[0], "gpu_begin"), number(launches[1], "gpu_begin"));
  EXPECT_EQ(number(device, "kernels_ns"), sum - std::max<int64_t>(shared, 0));
  EXPECT_EQ(run.totals().at("kernels").at(0).at("gpu_ns"), sum);
}

// The program does not wait for them either.
TEST_F(HostTrace, DependentLaunchesAreTimedAndCounted) {
  if (gpu().major_version < 9) GTEST_SKIP() << "this GPU has no dependent launches";
  const HostRun run = run_json({"--host-trace"}, {"dependent"});
  EXPECT_EQ(run.totals().at("kernels").at(0).at("timed"), 2);
  ASSERT_EQ(run.summary.warnings.size(), 1U);
  EXPECT_NE(run.summary.warnings[0].find(": 1 programmatic dependent launch"), std::string::npos);
}

TEST_F(HostTrace, SeesThroughTheCudaRuntime) {
  if (on_standin()) GTEST_SKIP() << "the CUDA runtime needs a real driver";
  const RunResult traced = run_ptxprobe({"--host-trace", "--", program("sample-spmv")});
  EXPECT_EQ(traced.out, run({program("sample-spmv")}).out);
  for (const char* part : {"== Kernels", "host to device", "device to host", "== Memory"}) {
    EXPECT_NE(traced.err.find(part), std::string::npos) << part;
  }
  EXPECT_EQ(traced.err.find("warning"), std::string::npos);
}

TEST_F(HostTrace, EventsSurviveAKill) {
  const HostRun run = run_json({"--host-trace"}, {"crash"}, 137);
  const std::vector<Json> launches = run.calls("launch");
  EXPECT_EQ(pick(launches, {"phase"}), (Json{"doomed", "doomed"}));
  EXPECT_FALSE(launches.at(0).at("gpu_end").is_null());
  EXPECT_TRUE(launches.at(1).at("gpu_end").is_null());
  EXPECT_EQ(run.calls("phase").size(), 1U);
  EXPECT_NE(run.process.err.find("1 launch or transfer has no GPU time"), std::string::npos);
}

// 50,000 ranges are twice what the log holds.
TEST_F(HostTrace, AFullLogMakesTheProgramWait) {
  const RunResult run = run_text({"--host-trace"}, {"flood", "50000"});
  EXPECT_NE(run.err.find("range  50,000"), std::string::npos) << run.err;
  EXPECT_EQ(run.err.find("dropped"), std::string::npos);
}

TEST_F(HostTrace, WhatIsDroppedIsCounted) {
  RunResult run = run_text({"--host-trace", "--overflow", "drop"}, {"flood", "50000"});
  std::erase(run.err, ',');  // Numbers have separators.
  const auto number_before = [&](const std::string& text) -> uint64_t {
    const size_t end = run.err.find(text);
    if (end == std::string::npos) return 0;
    return std::stoull(run.err.substr(run.err.rfind(' ', end - 1)));
  };
  const uint64_t kept = std::stoull(run.err.substr(run.err.find("  range ") + 8));
  EXPECT_EQ(kept + number_before(" host event"), 50000U) << run.err;
}

TEST_F(HostTrace, ItsHooksAreHandedOutOnlyWhenItIsOn) {
  EXPECT_EQ(run_text({}, {"look-up"}).out, "driver\ndriver\n");
  EXPECT_EQ(run_text({"--host-trace"}, {"look-up"}).out, "agent\nagent\n");
  const HostRun run = run_json(inline_spec({"{at: store, capture: [addr]}"}), {"calls"});
  EXPECT_EQ(run.lines.size(), 48U + 1);  // The stores and the summary.
  EXPECT_FALSE(run.lines.at(0).contains("allocations"));
}

// The program checks that the kernel, which gives up after 15 s, has seen the flag.
TEST_F(HostTrace, ACopyCanSignalAProbedKernel) {
  for (const char* option : {"--host-trace", "--verbose"}) {
    const HostRun run =
        run_json(inline_spec({"{at: store, capture: [value]}"}, {option}), {"signal"});
    ASSERT_EQ(run.events.size(), 1U) << option;
    EXPECT_EQ(run.events[0].u64("value"), 1U);
  }
}

}  // namespace
}  // namespace ptxprobe::test
