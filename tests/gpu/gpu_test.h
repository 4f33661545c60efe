// The fixture of the tests that need a GPU. They find everything relative to their own program.
#pragma once

#include <gtest/gtest.h>

#include <map>

#include "tests/gpu/scenarios/facts.h"
#include "tests/support/probed_run.h"

namespace ptxprobe::test {

using Words = std::vector<std::string>;

/// Whether the driver is the stand-in, whose clock means nothing. PTXPROBE_TEST_STANDIN says so.
bool on_standin();
/// The path of bin/ptxprobe.
std::string ptxprobe_path();
/// The path of `name` in libexec/ptxprobe.
std::string program(const std::string& name);
/// The command that runs a scenario of gpu-scenarios.
Words scenario_command(const std::string& name);
/// The option that loads `name` from share/ptxprobe/samples.
Words sample_spec(const std::string& name);
/// The options that load `probes`, each of which is one probe in YAML, followed by `options`.
Words inline_spec(const Words& probes, const Words& options = {});

/// Under `--code ptx`.
inline Words with_ptx_only(Words options) {
  options.insert(options.end(), {"--code", "ptx"});
  return options;
}

/// Triggers for every_site().
constexpr const char* kAlways = "size > 0";
constexpr const char* kGlobal = R"(space == "global")";

/// The probes `loads`, `stores` and `atomics`, which capture each access that meets `when`, and
/// `entries`, `exits` and `branches`, which count lanes in `n`.
Words every_site(const std::string& when = kAlways);

/// Rows of integers, in no particular order.
using Table = std::vector<std::vector<std::uint64_t>>;

/// Succeeds if the events of `probe`, cut down to `fields`, are exactly the rows of `expected`.
testing::AssertionResult has_events(const Results& results, const std::string& probe,
                                    const std::vector<const char*>& fields, Table expected);

/// What a program has noted on stderr, by name. A later note replaces an earlier one.
using Notes = std::map<std::string, std::uint64_t>;
Notes parse_notes(const std::string& err);

struct Probed : ProbedRun {
  Notes notes;
};

struct Gpu {
  int multiprocessors = 0;
  int warps_per_multiprocessor = 0;
  int major_version = 0;  ///< Of its compute capability.
  int count = 0;          ///< Of all GPUs. The other members describe the first.
};

/// Skips where there is no GPU. On failure, prints how the last run of ptxprobe ended.
class GpuTest : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  const Gpu& gpu() const { return gpu_; }

  /// Runs `command` under ptxprobe. Throws unless that ends with `status` and writes a summary.
  Probed probe_only(const Words& options, const Words& command, int status = 0);

  /// Runs `command` plain and under ptxprobe. Expects the same stdout, and complete results with
  /// no event lost; or else exactly one gap with each of the texts in `gaps`.
  Probed probe(const Words& options, const Words& command, const Words& gaps = {});

  /// probe() for a scenario, with every_site(when). Expects every launch to be probed, and
  /// `threads` threads in all to enter and to exit.
  Probed probe_every_site(const std::string& name, std::uint64_t threads = scenario::kThreads,
                          const std::string& when = kAlways, const Words& gaps = {});

  /// Runs ptxprobe with exactly these arguments.
  RunResult run_ptxprobe(const Words& arguments);

  /// Whether this GPU can run the scenario.
  static bool supports(const std::string& name);

 private:
  Gpu gpu_;
  RunResult last_run_;
};

inline bool contains(const std::string& text, const char* part) {
  return text.find(part) != std::string::npos;
}

}  // namespace ptxprobe::test
