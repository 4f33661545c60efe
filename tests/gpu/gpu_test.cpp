#include "tests/gpu/gpu_test.h"

#include <cuda.h>
#include <dlfcn.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <sstream>

namespace ptxprobe::test {
namespace {

std::filesystem::path own_folder() {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path();
}

RunOptions run_options() { return {.environment = {"SAMPLE_NOTES=1"}, .timeout_seconds = 40}; }

// Creates no context, so the programs under test have the device to themselves. The driver stays
// loaded: that keeps the GPU initialised, which saves each of them a second or so.
std::optional<Gpu> find_gpu() {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (driver == nullptr) return std::nullopt;
  const auto init = reinterpret_cast<decltype(&cuInit)>(dlsym(driver, "cuInit"));
  const auto attribute =
      reinterpret_cast<decltype(&cuDeviceGetAttribute)>(dlsym(driver, "cuDeviceGetAttribute"));
  const auto get_count =
      reinterpret_cast<decltype(&cuDeviceGetCount)>(dlsym(driver, "cuDeviceGetCount"));
  int count = 0;
  int multiprocessors = 0;
  int threads = 0;
  int major = 0;
  if (init == nullptr || attribute == nullptr || init(0) != CUDA_SUCCESS || get_count == nullptr ||
      get_count(&count) != CUDA_SUCCESS ||
      attribute(&multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 0) != CUDA_SUCCESS ||
      attribute(&threads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 0) != CUDA_SUCCESS ||
      attribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0) != CUDA_SUCCESS) {
    return std::nullopt;
  }
  return Gpu{multiprocessors, threads / 32, major, count};
}

RunResult without_notes(RunResult result) {
  std::istringstream lines(result.err);
  result.err.clear();
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with("note ")) result.err += line + "\n";
  }
  return result;
}

std::string first_row_not_in(const Table& rows, const Table& other) {
  Table difference;
  std::ranges::set_difference(rows, other, std::back_inserter(difference));
  if (difference.empty()) return "none";
  return std::to_string(difference.size()) + ", first " + testing::PrintToString(difference[0]);
}

}  // namespace

bool on_standin() { return std::getenv("PTXPROBE_TEST_STANDIN") != nullptr; }

std::string ptxprobe_path() { return own_folder() / "../../bin/ptxprobe"; }

std::string program(const std::string& name) { return own_folder() / name; }

Words scenario_command(const std::string& name) { return {program("gpu-scenarios"), name}; }

Words sample_spec(const std::string& name) {
  return {"--spec", own_folder() / "../../share/ptxprobe/samples" / name};
}

Words inline_spec(const Words& probes, const Words& options) {
  Words words;
  for (const std::string& probe : probes) words.insert(words.end(), {"-e", probe});
  words.insert(words.end(), options.begin(), options.end());
  return words;
}

Words every_site(const std::string& when) {
  const std::string capture =
      ", when: '" + when + "', capture: [thread, addr, value, space, size]}";
  return inline_spec({"{name: loads, at: load" + capture, "{name: stores, at: store" + capture,
                      "{name: atomics, at: atomic" + capture,
                      "{name: entries, at: kernel.entry, aggregate: {n: count()}}",
                      "{name: exits, at: kernel.exit, aggregate: {n: count()}}",
                      "{name: branches, at: branch, aggregate: {n: count()}}"});
}

testing::AssertionResult has_events(const Results& results, const std::string& probe,
                                    const std::vector<const char*>& fields, Table expected) {
  Table actual;
  for (const Event& event : results.events) {
    if (event.probe != probe) continue;
    auto& row = actual.emplace_back();
    for (const char* field : fields) row.push_back(event.u64(field));
  }
  std::ranges::sort(actual);
  std::ranges::sort(expected);
  if (actual == expected) return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << probe << " gave " << actual.size() << " events, expected " << expected.size()
         << "; missing: " << first_row_not_in(expected, actual)
         << "; unexpected: " << first_row_not_in(actual, expected);
}

Notes parse_notes(const std::string& err) {
  Notes notes;
  std::istringstream lines(err);
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    std::string tag;
    std::string name;
    std::uint64_t value = 0;
    if (words >> tag >> name >> value && tag == "note") notes[name] = value;
  }
  return notes;
}

void GpuTest::SetUp() {
  const std::optional<Gpu> found = find_gpu();
  ASSERT_TRUE(found || !on_standin()) << "the stand-in is not on LD_LIBRARY_PATH";
  if (!found) GTEST_SKIP() << "needs an NVIDIA GPU and its driver";
  gpu_ = *found;
}

void GpuTest::TearDown() {
  if (HasFailure()) std::cout << "ptxprobe: " << brief(without_notes(last_run_)) << '\n';
}

Probed GpuTest::probe_only(const Words& options, const Words& command, int status) {
  Words words = on_standin() ? Words{"--assembler", "driver"} : Words{};
  const char* code = std::getenv("PTXPROBE_TEST_CODE");
  if (code != nullptr && std::ranges::count(options, "--code") == 0)
    words.insert(words.end(), {"--code", code});
  words.insert(words.end(), options.begin(), options.end());
  Probed probed = {run_probed(ptxprobe_path(), words, command, run_options())};
  last_run_ = probed.process;
  if (probed.process.status != status) throw std::runtime_error("unexpected exit status");
  if (!probed.summary.present) throw std::runtime_error("the results don't end with a summary");
  probed.notes = parse_notes(probed.process.err);
  return probed;
}

Probed GpuTest::probe(const Words& options, const Words& command, const Words& gaps) {
  const RunResult plain = run(command, run_options());
  if (plain.status != 0) {
    throw std::runtime_error("the program fails without ptxprobe: " + brief(without_notes(plain)));
  }
  Probed probed = probe_only(options, command);
  EXPECT_EQ(probed.process.out, plain.out);
  EXPECT_EQ(probed.summary.complete, gaps.empty());
  std::vector<testing::Matcher<std::string>> expected_gaps;
  for (const std::string& text : gaps) expected_gaps.emplace_back(testing::HasSubstr(text));
  EXPECT_THAT(probed.summary.gaps, testing::UnorderedElementsAreArray(expected_gaps));
  EXPECT_EQ(probed.summary.lost, 0U);
  EXPECT_EQ(probed.summary.delivered, probed.events.size());
  return probed;
}

Probed GpuTest::probe_every_site(const std::string& name, std::uint64_t threads,
                                 const std::string& when, const Words& gaps) {
  Probed probed = probe(every_site(when), scenario_command(name), gaps);
  for (const Skipped& skipped : probed.summary.skipped) {
    ADD_FAILURE() << skipped.kernel << " ran unprobed: " << skipped.reason << ": " << skipped.hint;
  }
  EXPECT_EQ(probed.total("entries", "n"), threads);
  EXPECT_EQ(probed.total("exits", "n"), threads);
  return probed;
}

RunResult GpuTest::run_ptxprobe(const Words& arguments) {
  Words command = {ptxprobe_path()};
  command.insert(command.end(), arguments.begin(), arguments.end());
  last_run_ = run(command, run_options());
  return last_run_;
}

bool GpuTest::supports(const std::string& name) {
  return run(scenario_command(name), run_options()).status != scenario::kUnsupported;
}

}  // namespace ptxprobe::test
