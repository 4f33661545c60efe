// How long a kernel's first launch waits for its twin, with no GPU and an empty cache.
//
//   ptxprobe-first-launch FILE.ptx SPEC.yaml...
//
// The module is loaded as a program built for sm_90 has it, with machine code and PTX. Each kernel
// is timed as if it were the module's first: parsing, rewriting, checking the arithmetic, and all
// runs of ptxas. The ratio is over one run of ptxas on that kernel alone. Both are wall times.
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <filesystem>
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

#include "injector/injector.h"
#include "injector/service/twin_service.h"
#include "ptxparse/parser.h"
#include "ptxparse/printer.h"
#include "runtime/agent/launch/register_budget.h"
#include "support/files.h"

namespace ptxprobe {
namespace {

constexpr uint32_t kSm = 90;

double seconds_of(const auto& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// For a large grid of blocks of 128 threads on an H100, where only registers limit the occupancy.
abi::RegisterBudget budget_for(uint32_t registers) {
  constexpr agent::Multiprocessors kSms{.count = 132, .registers = 65536};
  agent::Occupancy launch{registers, 128, UINT32_MAX, 16};
  while (agent::registers_for(kSms.registers, launch.block_threads, launch.blocks_per_sm) <
         registers)
    --launch.blocks_per_sm;
  return agent::register_budget(kSms, launch);
}

class Benchmark {
 public:
  explicit Benchmark(const std::string& path) : ptx_(read_input(path)) {
    if (!settings_.ptxas) throw std::runtime_error("there is no ptxas");
    settings_.cache = {};
    const ptxparse::Module module = ptxparse::parse(ptx_);
    architecture_.suffix = injector::target_of(module).suffix;
    const injector::Assembly whole = assemble(ptx_);
    cubin_ = whole.cubin;
    for (const auto& [name, registers] : whole.log.kernel_registers) {
      const std::string alone = ptxparse::print(injector::isolate_kernel(module, name));
      kernels_.push_back({{.kernel = name,
                           .device_sm = kSm,
                           .ptx_sm = module.sm(),
                           .registers = budget_for(registers)},
                          seconds_of([&] { assemble(alone); })});
    }
  }

  void print_row(const std::filesystem::path& path) const {
    const std::vector<probes::SpecSource> sources = {{path, read_input(path)}};
    const probes::Spec spec = probes::load_specs(sources);
    size_t probed = 0;
    double sum_of_logs = 0;
    double worst = 0;
    double longest = 0;
    for (const Kernel& kernel : kernels_) {
      injector::TwinService service(spec, sources, {}, settings_);
      abi::TwinCode code;
      const double seconds = seconds_of([&] {
        const auto image = injector::TwinService::load({.parts = {cubin_, ptx_}});
        code = service.build(*image, kernel.request, {}).code;
      });
      if (code.outcome == abi::Outcome::NoSites) continue;
      if (code.outcome != abi::Outcome::Probed) {
        fmt::print(stderr, "{} got no twin: {}\n", kernel.request.kernel, code.detail);
        continue;
      }
      ++probed;
      sum_of_logs += std::log(seconds / kernel.plain_seconds);
      worst = std::max(worst, seconds / kernel.plain_seconds);
      longest = std::max(longest, seconds);
    }
    fmt::print("| `{}` | {} |", path.stem().string(), probed);
    if (probed != 0) {
      fmt::print(" {:.1f}; {:.1f} | {:.2f} s |",
                 std::exp(sum_of_logs / static_cast<double>(probed)), worst, longest);
    }
    fmt::print("\n");
    std::fflush(stdout);
  }

 private:
  struct Kernel {
    abi::BuildTwin request;
    double plain_seconds = 0;
  };

  injector::Assembly assemble(const std::string& ptx) const {
    injector::Assembly assembly = settings_.ptxas.value().assemble(ptx, architecture_, {});
    if (!assembly.ok()) throw std::runtime_error("ptxas: " + assembly.log.error);
    return assembly;
  }

  injector::TwinSettings settings_ = injector::TwinSettings::find("auto");
  ptxparse::Architecture architecture_{kSm};
  std::string ptx_;
  std::string cubin_;
  std::vector<Kernel> kernels_;
};

}  // namespace
}  // namespace ptxprobe

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() < 2) {
    std::cerr << "usage: ptxprobe-first-launch FILE.ptx SPEC.yaml...\n";
    return 2;
  }
  const ptxprobe::Benchmark benchmark(words.front());
  fmt::print("| Spec | Kernels | Over ptxas: mean; worst | Longest |\n|---|---|---|---|\n");
  for (size_t i = 1; i < words.size(); ++i) benchmark.print_row(words[i]);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
