#include "tests/oracle/workload.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>

namespace ptxprobe::oracle {
namespace {

constexpr int kTimeoutSeconds = 120;

/// Files are found from this program's own place, so that a copy of the tree works anywhere.
std::string in_build_tree(const char* path) {
  return std::filesystem::canonical("/proc/self/exe").parent_path().parent_path().parent_path() /
         path;
}

test::RunOptions on_standin(uint32_t seed) {
  return {.environment = {"LD_LIBRARY_PATH=" + in_build_tree("tests/standin"),
                          fmt::format("PTXPROBE_STANDIN_SEED={}", seed)},
          .timeout_seconds = kTimeoutSeconds};
}

void require_success(const char* what, const test::RunResult& result) {
  if (result.status != 0)
    throw std::runtime_error(
        fmt::format("{}: status {}\n{}", what, result.status, result.err.substr(0, 3000)));
}

std::vector<Memory> read_memory(const std::string& path, bool expect_standin) {
  std::istringstream file(test::read_file(path));
  std::string line;
  std::getline(file, line);
  if ((line.find("stand-in") != std::string::npos) != expect_standin) {
    throw std::runtime_error("the kernel ran on the wrong device: " + line);
  }
  std::vector<Memory> all;
  while (std::getline(file, line)) {
    std::istringstream in(line);
    Memory& memory = all.emplace_back();
    in >> memory.name >> std::hex >> memory.address;
    for (uint32_t word = 0; in >> word;) memory.words.push_back(word);
  }
  std::filesystem::remove(path);  // So that no later run can pass on this one's results.
  return all;
}

}  // namespace

bool on_real_gpu() {
  const char* driver = std::getenv("PTXPROBE_ORACLE_DRIVER");
  return driver != nullptr && std::string_view(driver) == "real";
}

Workload compiled_workload(const std::string& kernel, std::array<uint32_t, 3> grid,
                           std::array<uint32_t, 3> block) {
  return {test::read_file(in_build_tree("tests/oracle/kernels.ptx")), kernel, grid, block};
}

Experiment::Experiment(Workload workload) : workload_(std::move(workload)) {
  dir_.write("kernel.ptx", workload_.ptx);
}

std::vector<std::string> Experiment::runner_command() const {
  const auto& [ptx, kernel, grid, block, seed, options] = workload_;
  const uint32_t threads = grid[0] * grid[1] * grid[2] * workload_.block_threads();
  std::vector<std::string> command = {in_build_tree("tests/bin/oracle_runner"),
                                      "--kernel=" + kernel,
                                      fmt::format("--grid={},{},{}", grid[0], grid[1], grid[2]),
                                      fmt::format("--block={},{},{}", block[0], block[1], block[2]),
                                      fmt::format("--buffer=in,4096,{}", seed + 1),
                                      fmt::format("--buffer=out,{},0", threads * 16),
                                      "--buffer=sums,16,0",
                                      "--symbol=table",
                                      "--symbol=tally",
                                      "--dump=" + dump_path(),
                                      dir_.file("kernel.ptx")};
  command.insert(command.end(), options.begin(), options.end());
  return command;
}

test::RunOptions Experiment::subject_options() const {
  test::RunOptions options = on_standin(workload_.seed + 1000);
  if (on_real_gpu()) options.environment.clear();
  options.environment.push_back("XDG_CACHE_HOME=" + dir_.file("cache"));
  options.environment.insert(options.environment.end(), environment.begin(), environment.end());
  return options;
}

Truth Experiment::truth() const {
  test::RunOptions options = on_standin(workload_.seed);
  options.environment.push_back("PTXPROBE_STANDIN_LOG=" + dir_.file("events"));
  require_success("the original kernel on the stand-in", test::run(runner_command(), options));
  return {read_memory(dump_path(), true), standin::read_events(dir_.file("events"))};
}

std::vector<Memory> Experiment::read_dump() const {
  return read_memory(dump_path(), !on_real_gpu());
}

std::vector<Memory> Experiment::run_plain() const {
  require_success("the original kernel", test::run(runner_command(), subject_options()));
  return read_dump();
}

std::vector<std::string> Experiment::probed_command(const std::string& spec,
                                                    const std::vector<std::string>& options) const {
  std::vector<std::string> command = {
      in_build_tree("bin/ptxprobe"), "--format", "json", "-o", results_path(), "--spec",
      dir_.write("spec.yaml", spec)};
  // The stand-in can't run machine code, so assembling would only cost time.
  if (!on_real_gpu() && std::ranges::count(options, "--assembler") == 0) {
    command.insert(command.end(), {"--assembler", "driver"});
  }
  command.insert(command.end(), options.begin(), options.end());
  command.emplace_back("--");
  const std::vector<std::string> runner = runner_command();
  command.insert(command.end(), runner.begin(), runner.end());
  return command;
}

Observation Experiment::observe(const test::RunResult& process) const {
  require_success("the probed kernel", process);
  Observation observation = {{test::parse_results(test::read_file(results_path())), process},
                             read_dump()};
  const test::Summary& summary = observation.summary;
  if (!summary.present) throw std::runtime_error("the results end without a summary");
  if (!summary.skipped.empty()) {
    throw std::runtime_error(fmt::format("the kernel ran unprobed: {}: {}\n{}",
                                         summary.skipped[0].reason, summary.skipped[0].hint,
                                         process.err));
  }
  return observation;
}

std::string Experiment::dumped_twin() const {
  for (const auto& file : std::filesystem::directory_iterator(dir_.file("dump"))) {
    if (file.path().string().ends_with(".twin.ptx")) return test::read_file(file.path());
  }
  throw std::runtime_error("no twin was dumped");
}

Observation Experiment::run_probed(const std::string& spec,
                                   const std::vector<std::string>& options) const {
  return observe(test::run(probed_command(spec, options), subject_options()));
}

}  // namespace ptxprobe::oracle
