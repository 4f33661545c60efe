#include "cli/program_assemblers.h"

#include <sys/stat.h>
#include <unistd.h>

#include <fstream>
#include <set>
#include <stdexcept>
#include <string>

namespace ptxprobe::cli {

std::vector<injector::Ptxas> find_program_assemblers(pid_t pid) {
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

  std::vector<injector::Ptxas> found;
  for (const std::string& folder : folders) {
    for (const char* name :
         {"triton/backends/nvidia/bin/ptxas", "triton/backends/nvidia/bin/ptxas-blackwell",
          "torch/bin/ptxas", "nvidia/cu13/bin/ptxas", "nvidia/cuda_nvcc/bin/ptxas"}) {
      try {
        if (access((folder + name).c_str(), X_OK) == 0) found.emplace_back(folder + name);
      } catch (const std::runtime_error&) {
        continue;  // It does not run here.
      }
    }
  }
  return found;
}

}  // namespace ptxprobe::cli
