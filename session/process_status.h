// What the kernel says about another process, and about its family.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string_view>

namespace ptxprobe::session {

/// The number called `name` in /proc/PID/status, read in `base`; 0 if there is none.
uint64_t process_status(pid_t pid, std::string_view name, int base);

/// 0 if it has none.
pid_t parent_of(pid_t pid);

bool is_descendant(pid_t pid, pid_t ancestor);

/// Sends SIGKILL to `root` and all its descendants. Parents go first, so that no script sees its
/// command end and starts the next.
void kill_tree(pid_t root);

}  // namespace ptxprobe::session
