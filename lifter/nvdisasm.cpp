#include "lifter/nvdisasm.h"

#include <fmt/format.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <filesystem>

#include "lifter/unliftable.h"
#include "support/search_path.h"
#include "support/subprocess.h"

namespace ptxprobe::lifter {

Nvdisasm::Nvdisasm(std::string path) : path_(std::move(path)) {
  ToolResult version = run_tool({path_, "--version"}, "", std::chrono::seconds(30));
  if (!version.failure.empty() || !version.log.starts_with("nvdisasm")) {
    throw std::runtime_error(fmt::format("{} is not an nvdisasm that runs", path_));
  }
  banner_ = std::move(version.log);
}

std::optional<Nvdisasm> Nvdisasm::find() {
  if (const char* chosen = std::getenv("PTXPROBE_NVDISASM"); chosen != nullptr && *chosen != '\0')
    return Nvdisasm(chosen);
  std::error_code ignored;
  const std::filesystem::path own =
      std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path();
  std::vector<std::string> paths = {own.parent_path() / "libexec/ptxprobe/nvdisasm"};
  for (const std::string& folder : toolkit_folders()) paths.push_back(folder + "/nvdisasm");
  return first_of(paths);
}

std::optional<Nvdisasm> Nvdisasm::first_of(const std::vector<std::string>& paths) {
  for (const std::string& path : paths) {
    try {
      if (access(path.c_str(), X_OK) == 0) return Nvdisasm(path);
    } catch (const std::runtime_error&) {
      continue;
    }
  }
  return std::nullopt;
}

std::string Nvdisasm::list(std::string_view code, ptxparse::Architecture architecture) const {
  if (architecture.suffix == 'f') architecture.suffix = '\0';
  // Given a cubin it would read all of it, which takes seconds for PyTorch's.
  ToolResult result = run_tool(
      {path_, "--binary", "SM" + architecture.name().substr(3), "--no-dataflow", kToolInput}, code,
      std::chrono::minutes(10));
  if (!result.failure.empty()) {
    const size_t error = std::min(result.log.find("nvdisasm "), result.log.size());
    throw Unliftable(fmt::format("nvdisasm {}: {:.200}", result.failure,
                                 result.log.substr(error, result.log.find('\n', error) - error)));
  }
  return std::move(result.log);
}

std::vector<std::vector<Instruction>> Nvdisasm::decode(const std::vector<std::string_view>& codes,
                                                       ptxparse::Architecture architecture) const {
  std::string joined;
  for (const std::string_view code : codes) joined += code;
  const std::string text = list(joined, architecture);
  std::string_view listing = text;
  std::vector<std::vector<Instruction>> all;
  uint64_t base = 0;
  for (const std::string_view code : codes) {
    all.push_back(take_instructions(listing, code, base));
    base += code.size();
  }
  return all;
}

}  // namespace ptxprobe::lifter
