#include "injector/service/program_assemblers.h"

#include <sys/stat.h>
#include <unistd.h>

#include <fstream>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>

namespace ptxprobe::injector {
namespace {

/// Nothing if it does not run here. Triton loads each kernel as a module of its own, and each
/// module asks, so a ptxas that has answered is remembered.
std::optional<Ptxas> assembler_at(const std::string& path) {
  static std::mutex mutex;
  static std::map<std::string, Ptxas> known;
  if (access(path.c_str(), X_OK) != 0) return std::nullopt;
  const std::lock_guard lock(mutex);
  try {
    return known.try_emplace(path, path).first->second;
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
}

}  // namespace

std::vector<Ptxas> find_program_assemblers(pid_t pid) {
  const std::string maps = "/proc/" + std::to_string(pid) + "/maps";
  struct stat process{};
  if (stat(maps.c_str(), &process) != 0 || process.st_uid != geteuid()) return {};

  constexpr std::string_view kPackages = "-packages/";  // site-packages, or Debian's dist-packages.
  std::set<std::string> folders;
  std::ifstream lines(maps);
  for (std::string line; std::getline(lines, line);) {
    const size_t start = line.find('/');
    const size_t end = line.rfind(kPackages);
    if (end != std::string::npos)
      folders.insert(line.substr(start, end + kPackages.size() - start));
  }

  std::vector<Ptxas> found;
  for (const std::string& folder : folders) {
    for (const char* name :
         {"triton/backends/nvidia/bin/ptxas", "triton/backends/nvidia/bin/ptxas-blackwell",
          "torch/bin/ptxas", "nvidia/cu13/bin/ptxas", "nvidia/cuda_nvcc/bin/ptxas"}) {
      if (auto ptxas = assembler_at(folder + name)) found.push_back(std::move(*ptxas));
    }
  }
  return found;
}

}  // namespace ptxprobe::injector
