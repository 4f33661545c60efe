// Kernels from other projects. Each is lifted or refused, and what is lifted assembles with the
// original's layout. Where the interpreter can run the original on made-up arguments, both agree.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <random>

#include "lifter/check.h"
#include "ptxparse/parser.h"
#include "ptxparse/printer.h"
#include "tests/lifter/runner.h"
#include "tests/support/temp_dir.h"

namespace ptxprobe::lifter {
namespace {

constexpr size_t kBufferWords = 16384;  // For each pointer.

/// The interpreter does not define every bit of what these give.
bool is_inexact(const std::string& ptx) {
  return std::ranges::any_of(
      std::array{".approx", ".full", "%clock", "%globaltimer", "%smid", "%warpid"},
      [&](const char* word) { return ptx.find(word) != std::string::npos; });
}

/// Parameters of 64 bits get buffers of small numbers, and the others a small number.
std::vector<uint32_t> run_with_any_arguments(const std::string& ptx,
                                             const ptxparse::Function& kernel) {
  const Device device;
  std::vector<std::vector<uint64_t>> values;
  std::vector<void*> arguments;
  for (const ptxparse::Variable& parameter : kernel.params) {
    const bool is_pointer = parameter.byte_size() == 8 && parameter.type != "f64";
    const uint64_t value = is_pointer ? device.buffer() + 4 * kBufferWords * values.size() : 3;
    arguments.push_back(values.emplace_back(parameter.byte_size() / 8 + 1, value).data());
  }
  std::vector<uint32_t> memory(kBufferWords * values.size());
  std::mt19937 random;
  for (uint32_t& word : memory) word = 1 + random() % 30;
  Size block = {1, 1, 1};
  if (const auto* required = kernel.directive("reqntid"))
    std::ranges::copy(required->values, block.begin());
  arguments.erase(arguments.begin());
  return device.run(Device::load(ptx), kernel.name, {1, 1, 1}, block, 32768, memory, arguments);
}

struct Tally {
  size_t lifted = 0;
  size_t refused = 0;
  size_t compared = 0;
};

void check_file(const std::string& ptx, const std::string& cubin, const LiftedModule& lifted,
                uint32_t sm, Tally& tally) {
  tally.refused += lifted.refusals.size();
  tally.lifted += lifted.kernels.size();
  if (lifted.kernels.empty()) return;
  const std::string again = assemble(
      lifted.ptx, ptxparse::Architecture{sm, ptxparse::Cubin(cubin).architecture().suffix});
  const ptxparse::Module module = ptxparse::parse(ptx);
  for (const auto& [name, ignored] : lifted.kernels) {
    EXPECT_NO_THROW(check_layout(ptxparse::read_cubin_kernel(cubin, name).value(), again)) << name;
    const ptxparse::Function& kernel = *module.find_function(name);
    if (kernel.params.empty() || kernel.params[0].byte_size() != 8 ||
        is_inexact(ptxparse::print(kernel)))
      continue;
    std::vector<uint32_t> wanted;
    try {
      wanted = run_with_any_arguments(ptx, kernel);
    } catch (const std::runtime_error&) {
      continue;
    }
    ++tally.compared;
    EXPECT_NO_THROW(EXPECT_TRUE(run_with_any_arguments(lifted.ptx, kernel) == wanted) << name)
        << name;
  }
}

class Corpus : public testing::TestWithParam<uint32_t> {};

TEST_P(Corpus, IsLiftedRightOrRefused) {
  const std::filesystem::path corpus = PTXPROBE_TEST_INPUTS "/ptx-corpus";
  if (!std::filesystem::exists(corpus)) GTEST_SKIP() << "no corpus at " << corpus;
  setenv("PTXPROBE_STANDIN_DEADLOCK_MS", "300", 1);
  const ptxparse::Architecture architecture{GetParam(), GetParam() >= 90 ? 'a' : '\0'};
  std::vector<std::filesystem::path> paths;
  std::vector<std::string> cubins;
  for (const auto& file : std::filesystem::recursive_directory_iterator(corpus)) {
    if (file.path().extension() != ".ptx") continue;
    try {
      cubins.push_back(assemble(test::read_file(file.path()), architecture, {"--fmad=false"}));
      paths.push_back(file.path());
    } catch (const std::runtime_error&) {
      continue;  // It is for another architecture, or needs linking.
    }
  }
  const std::vector<LiftedModule> lifted = lift_modules(cubins);
  Tally tally;
  for (size_t i = 0; i < paths.size(); ++i) {
    SCOPED_TRACE(paths[i].string());
    EXPECT_NO_THROW(check_file(test::read_file(paths[i]), cubins[i], lifted[i], GetParam(), tally));
  }
  std::cout << fmt::format("{} lifted, {} of them compared; {} refused\n", tally.lifted,
                           tally.compared, tally.refused);
  EXPECT_GT(tally.compared, 20U);
}

INSTANTIATE_TEST_SUITE_P(Lifted, Corpus, testing::ValuesIn(kLiftedArchitectures),
                         testing::PrintToStringParamName());

}  // namespace

}  // namespace ptxprobe::lifter
