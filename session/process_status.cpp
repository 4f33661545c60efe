#include "session/process_status.h"

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <string>
#include <vector>

namespace ptxprobe::session {

uint64_t process_status(pid_t pid, std::string_view name, int base) {
  const std::string label = std::string(name) + ':';
  std::ifstream in("/proc/" + std::to_string(pid) + "/status");
  for (std::string line; std::getline(in, line);) {
    if (line.starts_with(label)) return std::strtoull(line.c_str() + label.size(), nullptr, base);
  }
  return 0;
}

pid_t parent_of(pid_t pid) { return static_cast<pid_t>(process_status(pid, "PPid", 10)); }

bool is_descendant(pid_t pid, pid_t ancestor) {
  while (pid > 1 && pid != ancestor) pid = parent_of(pid);
  return pid == ancestor;
}

void kill_tree(pid_t root) {
  if (root <= 0) return;  // To kill(), these are whole groups.
  std::map<pid_t, std::vector<pid_t>> children;
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", unreadable)) {
    const auto pid = static_cast<pid_t>(std::strtol(entry.path().filename().c_str(), nullptr, 10));
    if (pid > 0) children[parent_of(pid)].push_back(pid);
  }
  std::vector<pid_t> killed = {root};
  for (size_t i = 0; i < killed.size(); ++i) {
    kill(killed[i], SIGKILL);
    if (const auto next = children.extract(killed[i])) {
      killed.insert(killed.end(), next.mapped().begin(), next.mapped().end());
    }
  }
}

}  // namespace ptxprobe::session
