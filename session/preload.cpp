#include "session/preload.h"

#include <cuda.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <stdexcept>

#include "runtime/abi/messages.h"
#include "support/files.h"
#include "support/terminal.h"

namespace ptxprobe::session {
namespace {

using abi::kNvtxVariable;

/// NVTX looks for its library once, so a spec that may come later counts too.
bool may_need_phases(const RunOptions& options, const probes::Spec& spec) {
  return !options.phases.empty() || options.host_trace || !options.trace.empty() || options.watch ||
         spec.probes.empty() || names_field(spec, probes::Field::Phase);
}

bool may_show_stacks(const RunOptions& options, const probes::Spec& spec) {
  return options.host_trace || options.watch || (spec.probes.empty() && !options.measures()) ||
         std::ranges::any_of(spec.probes, probes::needs_stacks);
}

void inject_into_nvtx(std::vector<std::string>& entries, const std::string& agent) {
  const std::string prefix = std::string(kNvtxVariable) + '=';
  const char* own = std::getenv(kNvtxVariable);
  if (own == nullptr || *own == '\0') {
    std::erase(entries, prefix);
    entries.push_back(prefix + agent);
  } else if (own != agent) {
    print_notice(
        "warning: " + prefix + own +
        " is kept, so NVTX ranges go to that tool and are not phases; unset it to have them");
  }
}

}  // namespace

uint32_t needs_of(const RunOptions& options, const probes::Spec& spec) {
  using enum abi::Need;
  const auto bit = [](abi::Need need, bool is_on) {
    return is_on ? static_cast<uint32_t>(need) : 0;
  };
  const bool has_stacks = may_show_stacks(options, spec);
  return bit(HostTrace, options.host_trace) | bit(Cupti, options.measures()) |
         bit(MemoryMap, options.host_trace || needs_memory_map(spec)) |
         bit(Buffers, needs_buffers(spec)) | bit(CompiledLines, has_stacks || options.stalls) |
         bit(Stacks, has_stacks);
}

ptxparse::Version require_driver() {
  if (void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL)) {
    int number = 0;
    if (void* ask = dlsym(driver, "cuDriverGetVersion"))
      reinterpret_cast<decltype(&cuDriverGetVersion)>(ask)(&number);
    dlclose(driver);
    return {number / 1000U, number % 1000U / 10};
  }
  throw std::runtime_error(
      std::string("no NVIDIA driver was found, so the program was not started (") + dlerror() +
      "). Install the driver or add its folder to LD_LIBRARY_PATH; `ptxprobe list`, `check` and "
      "`rewrite` work without one");
}

Preload::Preload() {
  // A link to the agent. GCC's AddressSanitizer stops a program unless the first library's name has
  // "libasan.so" in it, lest another take over malloc. The agent doesn't, and a name needs no
  // change to ASAN_OPTIONS, which is the program's to set.
  const std::string file = "/libptxprobe-agent.so-before-libasan.so";
  const std::string folder = agent_folder();
  name_ = folder + file;
  folder_ = Descriptor(open(folder.c_str(), O_PATH | O_CLOEXEC));
  if (access(name_.c_str(), R_OK) != 0) {
    throw_errno(("the installation is incomplete: " + name_).c_str());
  }
  // The loader splits the list at spaces and colons, expands $, and has no way to quote them.
  if (name_.find_first_of(" :$") != std::string::npos) {
    name_ = "/proc/" + std::to_string(getpid()) + "/fd/" + std::to_string(folder_.get()) + file;
  }
}

std::vector<std::string> Preload::environment(const std::string& socket, const RunOptions& options,
                                              const probes::Spec& spec) const {
  const auto prefix = [](const char* variable) { return std::string(variable) + '='; };
  const std::array own = {prefix("LD_PRELOAD"), prefix(abi::kSocketVariable),
                          prefix(abi::kNeedsVariable)};
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (std::ranges::none_of(own, [&](const std::string& each) { return text.starts_with(each); }))
      entries.emplace_back(text);
  }
  // Last, so that the user's own see the program's calls first.
  const char* earlier = std::getenv("LD_PRELOAD");
  const bool has_earlier = earlier != nullptr && *earlier != '\0';
  entries.push_back(prefix("LD_PRELOAD") + (has_earlier ? earlier + std::string(":") : "") + name_);
  entries.push_back(prefix(abi::kSocketVariable) + socket);
  entries.push_back(prefix(abi::kNeedsVariable) + std::to_string(needs_of(options, spec)));
  if (may_need_phases(options, spec)) inject_into_nvtx(entries, name_);
  return entries;
}

}  // namespace ptxprobe::session
