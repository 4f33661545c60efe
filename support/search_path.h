// Where the toolkit's programs are looked for.
#pragma once

#include <cstdlib>
#include <sstream>
#include <string>
#include <vector>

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

/// Those, and then the CUDA toolkit's own folder of programs.
inline std::vector<std::string> toolkit_folders() {
  std::vector<std::string> folders = search_path_folders();
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const char* root = std::getenv(variable)) folders.push_back(std::string(root) + "/bin");
  }
  folders.emplace_back("/usr/local/cuda/bin");
  return folders;
}

}  // namespace ptxprobe
