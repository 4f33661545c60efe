// Running a kernel for the truth, plainly, and under ptxprobe.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "tests/standin/interpreter/event_log.h"
#include "tests/support/probed_run.h"
#include "tests/support/temp_dir.h"

namespace ptxprobe::oracle {

/// A kernel of three parameters: `in`, 4096 seeded words; `out`, 16 zeroed words for each thread;
/// and `sums`, 16 zeroed words. Its module has the variables `table` and `tally`.
struct Workload {
  std::string ptx;
  std::string kernel = "k";
  std::array<uint32_t, 3> grid = {1, 1, 1};
  std::array<uint32_t, 3> block = {32, 1, 1};
  uint32_t seed = 1;  ///< Of `in`, and of the stand-in's interleaving.
  std::vector<std::string> runner_options;

  uint32_t block_threads() const { return block[0] * block[1] * block[2]; }
};

/// A kernel of kernels.cu.
Workload compiled_workload(const std::string& kernel, std::array<uint32_t, 3> grid,
                           std::array<uint32_t, 3> block);

/// A buffer or variable after the run.
struct Memory {
  std::string name;
  uint64_t address = 0;
  std::vector<uint32_t> words;
};

/// What the original kernel does on the stand-in.
struct Truth {
  std::vector<Memory> memory;
  std::vector<standin::Event> events;
};

struct Observation : test::ProbedRun {
  std::vector<Memory> memory;
};

/// Whether PTXPROBE_ORACLE_DRIVER=real asks for plain and probed runs on the machine's own driver.
/// The truth always comes from the stand-in.
bool on_real_gpu();

/// One workload's files and runs. Members throw std::runtime_error, with its stderr, if a run
/// fails.
class Experiment {
 public:
  explicit Experiment(Workload workload);

  const Workload& workload() const { return workload_; }
  const test::TempDir& dir() const { return dir_; }
  /// Added to the environment of plain and probed runs.
  std::vector<std::string> environment;

  Truth truth() const;
  /// With no probes, and on the stand-in under another interleaving than the truth's.
  std::vector<Memory> run_plain() const;
  Observation run_probed(const std::string& spec,
                         const std::vector<std::string>& options = {}) const;

  /// Makes later runs keep their twin's PTX, which dumped_twin() then reads.
  void dump_twin() { environment.push_back("PTXPROBE_DUMP=" + dir_.file("dump")); }
  std::string dumped_twin() const;

  /// The steps of run_probed(), for tests that interfere with the run.
  std::vector<std::string> probed_command(const std::string& spec,
                                          const std::vector<std::string>& options) const;
  test::RunOptions subject_options() const;
  std::string dump_path() const { return dir_.file("memory"); }
  std::string results_path() const { return dir_.file("results"); }
  std::vector<Memory> read_dump() const;
  Observation observe(const test::RunResult& process) const;

 private:
  std::vector<std::string> runner_command() const;

  Workload workload_;
  test::TempDir dir_;
};

}  // namespace ptxprobe::oracle
