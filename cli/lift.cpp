// `ptxprobe lift`: writes the kernels that can be lifted, and names what is in the way of the
// others.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <ranges>
#include <set>

#include "cli/commands.h"
#include "cli/kernel_inventory.h"
#include "cli/messages.h"
#include "injector/kernel_names.h"
#include "lifter/closed_libraries.h"
#include "lifter/joined_module.h"
#include "lifter/lifter.h"
#include "ptxparse/printer.h"
#include "support/files.h"
#include "support/status_line.h"
#include "support/subprocess.h"

namespace ptxprobe::cli {
namespace {

/// The cubins for the chosen architecture. `sm_90` takes those for `sm_90a` too.
std::vector<ptxparse::ImageEntry> cubins_to_lift(const LiftCommand& command,
                                                 std::string_view bytes) {
  std::vector<ptxparse::ImageEntry> chosen;
  std::set<uint32_t> numbers;
  std::set<std::string> names;
  for (ptxparse::Fatbin& fatbin : ptxparse::read_image(bytes)) {
    for (ptxparse::ImageEntry& entry : fatbin.entries) {
      if (entry.kind != ptxparse::EntryKind::kCubin) continue;
      const ptxparse::Architecture architecture = entry.architecture;
      numbers.insert(architecture.sm);
      names.insert(architecture.name());
      if (command.architecture.empty() || command.architecture == architecture.name() ||
          command.architecture == ptxparse::Architecture{architecture.sm}.name()) {
        chosen.push_back(std::move(entry));
      }
    }
  }
  const std::string file = input_name(command.input);
  if (names.empty()) throw std::runtime_error(file + " has no machine code");
  if (chosen.empty() || (command.architecture.empty() && numbers.size() > 1)) {
    throw std::runtime_error(fmt::format("{} has machine code for {}: choose one with --arch", file,
                                         fmt::join(names, ", ")));
  }
  // As the driver does, prefer `sm_90a` where a kernel has both.
  std::ranges::sort(chosen, {}, [](const auto& entry) {
    return std::pair(entry.architecture.suffix == '\0', entry.payload.data());
  });
  return chosen;
}

void check_files(const LiftCommand& command, std::string_view bytes) {
  std::error_code absent;
  if (std::filesystem::equivalent(command.input, command.output, absent))
    throw std::runtime_error("the PTX would overwrite " + command.input);
  if (is_closed_file(command.input, bytes)) {
    throw std::runtime_error(input_name(command.input) +
                             " is one of NVIDIA's closed libraries, which may not be decoded");
  }
}

}  // namespace

int execute(const LiftCommand& command) try {
  const std::string bytes = read_input(command.input);
  check_files(command, bytes);
  const std::vector<ptxparse::ImageEntry> cubins = cubins_to_lift(command, bytes);
  const std::optional<lifter::Nvdisasm> nvdisasm = lifter::Nvdisasm::find();
  if (!nvdisasm)
    throw std::runtime_error(fmt::format("nvdisasm was not found; {}", lifter::kHowToGetNvdisasm));
  end_tools_on_signals();
  StatusLine status_line = StatusLine::for_assembly();

  lifter::JoinedModule joined;
  std::set<std::string> seen;
  size_t failures = 0;
  const auto fail = [&](const std::string& kernel, std::string_view lines) {
    ++failures;
    for (const auto line : std::views::split(lines, '\n')) {
      print_error(fmt::format("cannot lift {}: {}", injector::kernel_names(kernel).short_name,
                              std::string_view(line.begin(), line.end())));
    }
  };
  for (size_t i = 0; i < cubins.size(); ++i) {
    const auto busy =
        status_line.show(fmt::format("lifting module {} of {}", i + 1, cubins.size()));
    const std::string cubin = cubins[i].contents();
    std::vector<ptxparse::CubinKernel> kernels;
    std::vector<std::string_view> codes;
    for (const std::string& name : ptxparse::Cubin(cubin).kernels()) {
      if (!probes::selects(command.kernels, injector::kernel_names(name)) ||
          !seen.insert(name).second)
        continue;
      if (lifter::is_closed_kernel(name)) {
        fail(name, explain(abi::Outcome::ClosedLibrary, ""));
      } else {
        codes.push_back(
            kernels.emplace_back(ptxparse::read_cubin_kernel(cubin, name).value()).code);
      }
    }
    if (kernels.empty()) continue;
    auto decoded = nvdisasm->decode(codes, kernels[0].architecture);
    for (size_t k = 0; k < kernels.size(); ++k) {
      try {
        joined.add(lifter::annotated(lifter::lift(kernels[k], std::move(decoded[k]))), i);
      } catch (const lifter::Unliftable& error) {
        fail(kernels[k].name, error.what());
      }
    }
  }
  if (seen.empty()) {
    throw std::runtime_error(fmt::format("{} has no kernels{}", input_name(command.input),
                                         command.kernels.empty() ? "" : " that --kernel selects"));
  }
  if (failures < seen.size()) write_output(command.output, ptxparse::print(joined.module()));
  return failures == 0 ? 0 : kBadInput;
} catch (const ptxparse::ImageError& error) {
  throw std::runtime_error(fmt::format("{}: {}", input_name(command.input), error.what()));
}

}  // namespace ptxprobe::cli
