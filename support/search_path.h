// Where the toolkit's programs are looked for.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <sstream>
#include <string>
#include <vector>

#include "support/files.h"

namespace ptxprobe {

/// The folders of PATH, in order. An empty entry does not stand for the current folder here.
inline std::vector<std::string> search_path_folders() {
  const char* search_path = std::getenv("PATH");
  std::istringstream entries(search_path != nullptr ? search_path : "");
  std::vector<std::string> folders;
  for (std::string folder; std::getline(entries, folder, ':');) {
    if (!folder.empty()) folders.push_back(folder);
  }
  return folders;
}

/// Each `part`, such as "bin", of NVIDIA's wheels, the later CUDA first. They are those of the
/// environment that pip has put ptxprobe in.
inline std::vector<std::string> wheel_folders(const std::string& part) {
  namespace fs = std::filesystem;
  std::vector<fs::path> sites = {install_root()};  // As after `pip install --target`.
  std::error_code absent;
  for (const char* libraries : {"lib", "lib64"}) {
    for (const auto& entry : fs::directory_iterator(install_root() / libraries, absent)) {
      if (entry.path().filename().string().starts_with("python3"))
        sites.insert(sites.end(), {entry.path() / "site-packages", entry.path() / "dist-packages"});
    }
  }
  std::vector<std::string> folders;
  for (const char* package : {"cu13", "cuda_nvcc", "cuda_nvrtc", "cuda_cupti"}) {
    for (const fs::path& site : sites) {
      const fs::path folder = site / "nvidia" / package / part;
      if (fs::is_directory(folder, absent)) folders.push_back(folder);
    }
  }
  return folders;
}

/// Those of PATH, the CUDA toolkit's own folder of programs, and then the wheels'.
inline std::vector<std::string> toolkit_folders() {
  std::vector<std::string> folders = search_path_folders();
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const char* root = std::getenv(variable)) folders.push_back(std::string(root) + "/bin");
  }
  folders.emplace_back("/usr/local/cuda/bin");
  for (std::string& folder : wheel_folders("bin")) folders.push_back(std::move(folder));
  return folders;
}

}  // namespace ptxprobe
