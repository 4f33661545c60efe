// Keeps the environment variables that configure the agent, which a program may clear or replace.
// They are saved at load time. Hooks on the calls that start a program put them back for the child,
// as after `env -i` or `LD_PRELOAD=libjemalloc.so`, so that its launches are seen too.
#include <alloca.h>
#include <dlfcn.h>
#include <spawn.h>
#include <unistd.h>

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/agent/agent.h"

namespace ptxprobe::agent {
namespace {

constexpr std::string_view kPreload = "LD_PRELOAD";

/// The value in NAME=value, or null if the entry is another variable's.
const char* value_in(const char* entry, std::string_view name) {
  const bool is_named = std::strncmp(entry, name.data(), name.size()) == 0;
  return is_named && entry[name.size()] == '=' ? entry + name.size() + 1 : nullptr;
}

struct Startup {
  Startup() {
    Dl_info own{};
    if (std::getenv(abi::kSocketVariable) == nullptr) return;
    if (dladdr(reinterpret_cast<void*>(&setting), &own) == 0) return;
    agent = own.dli_fname;
    for (const char* name : {abi::kSocketVariable, abi::kNeedsVariable}) {
      if (const char* value = std::getenv(name))
        entries.push_back(name + ('=' + std::string(value)));
    }
  }

  std::string agent;                 ///< As LD_PRELOAD names it.
  std::vector<std::string> entries;  ///< NAME=value. None outside ptxprobe.
};

/// Never destroyed, since a program can start a child as it exits.
const Startup& at_startup() {
  static const auto* const saved = new Startup;
  return *saved;
}

/// A child's environment, with whatever it lacks of the agent and its settings. It takes no lock
/// and allocates nothing, because it is made between `vfork` and `exec`.
class ChildEnvironment {
 public:
  /// `given` may be null, which is empty.
  explicit ChildEnvironment(char* const* given) noexcept : given_(given) {
    if (at_startup().entries.empty()) return;
    for (; given != nullptr && given[count_] != nullptr; ++count_) {
      if (const char* value = value_in(given[count_], kPreload)) preloaded_ = value;
      has_socket_ = has_socket_ || value_in(given[count_], abi::kSocketVariable) != nullptr;
    }
    has_agent_ = std::strstr(preloaded_, "libptxprobe-agent.so") != nullptr;
    // After a `chroot` the agent's file may be out of reach, and preloading it would print an
    // error.
    is_complete_ = (has_agent_ && has_socket_) || access(at_startup().agent.c_str(), R_OK) != 0;
  }

  /// Whether the agent is in `given` already, or is not wanted there.
  bool is_complete() const { return is_complete_; }

  /// The size of the buffer that complete() needs.
  size_t bytes() const {
    return (count_ + at_startup().entries.size() + 2) * sizeof(char*) + kPreload.size() +
           std::strlen(preloaded_) + at_startup().agent.size() + sizeof "=:";
  }

  char* const* complete(void* room) const {
    char** const entries = static_cast<char**>(room);
    char** next = entries;
    for (char* entry : std::span(given_, count_)) {
      if (has_agent_ || value_in(entry, kPreload) == nullptr) *next++ = entry;
    }
    if (!has_socket_) {
      for (const std::string& entry : at_startup().entries)
        *next++ = const_cast<char*>(entry.c_str());
    }
    if (!has_agent_) {
      char* text = reinterpret_cast<char*>(next + 2);
      *next++ = text;
      for (const std::string_view part : std::initializer_list<std::string_view>{
               kPreload, "=", preloaded_, *preloaded_ != '\0' ? ":" : "", at_startup().agent}) {
        text = std::ranges::copy(part, text).out;
      }
      *text = '\0';
    }
    *next = nullptr;
    return entries;
  }

 private:
  char* const* given_;
  size_t count_ = 0;
  const char* preloaded_ = "";  ///< The value of LD_PRELOAD.
  bool has_agent_ = false;
  bool has_socket_ = false;
  bool is_complete_ = true;
};

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name.
#define PTXPROBE_NEXT(name) \
  decltype(&::name) name = reinterpret_cast<decltype(&::name)>(real_dlsym()(RTLD_NEXT, #name))
// NOLINTEND(bugprone-macro-parentheses)

/// The C library's functions that the hooks hide.
struct LibcFunctions {
  PTXPROBE_NEXT(execve);
  PTXPROBE_NEXT(execvpe);
  PTXPROBE_NEXT(fexecve);
  PTXPROBE_NEXT(posix_spawn);
  PTXPROBE_NEXT(posix_spawnp);
  PTXPROBE_NEXT(system);
  PTXPROBE_NEXT(popen);
};

const LibcFunctions& libc() {
  static const LibcFunctions functions;
  return functions;
}

/// At load time, since these allocate and take locks, which a forked child must not.
[[gnu::constructor]] void initialise_early() {
  at_startup();
  libc();
}

/// Calls `start` with `arguments` and then the completed environment.
int with_agent(auto* start, char* const* given, auto... arguments) {
  const ChildEnvironment environment(given);
  if (environment.is_complete()) return start(arguments..., given);
  return start(arguments..., environment.complete(alloca(environment.bytes())));
}

/// Calls `start` with `first` and the arguments in `rest`, up to the null that ends them.
int with_arguments(const char* first, va_list rest, const auto& start) {
  va_list counted;
  va_copy(counted, rest);
  size_t count = 1;
  for (const char* word = first; word != nullptr; word = va_arg(counted, const char*)) ++count;
  va_end(counted);
  auto** words = static_cast<char**>(alloca(count * sizeof(char*)));
  words[0] = const_cast<char*>(first);
  for (size_t i = 1; i < count; ++i) words[i] = va_arg(rest, char*);
  return start(words);
}

/// system() and popen() pass on the process's own environment, which the agent must not change.
void report_if_unseen(const char* command) {
  if (command == nullptr || ChildEnvironment(environ).is_complete()) return;
  quietly([] {
    Agent::report({.text =
                       "the program took ptxprobe out of its environment and then called system() "
                       "or popen(), so launches from that command are not seen",
                   .is_gap = true});
  });
}

}  // namespace

const char* setting(const char* variable) noexcept {
  if (const char* value = std::getenv(variable)) return value;
  for (const std::string& entry : at_startup().entries) {
    if (const char* value = value_in(entry.c_str(), variable)) return value;
  }
  return nullptr;
}

uint32_t needs_in_environment() noexcept {
  const char* sum = setting(abi::kNeedsVariable);
  return sum != nullptr ? static_cast<uint32_t>(std::strtoul(sum, nullptr, 10)) : 0;
}

}  // namespace ptxprobe::agent

using namespace ptxprobe::agent;

extern "C" {

int execve(const char* path, char* const* words, char* const* given) noexcept {
  return with_agent(libc().execve, given, path, words);
}

int execvpe(const char* file, char* const* words, char* const* given) noexcept {
  return with_agent(libc().execvpe, given, file, words);
}

int fexecve(int fd, char* const* words, char* const* given) noexcept {
  return with_agent(libc().fexecve, given, fd, words);
}

int execv(const char* path, char* const* words) noexcept { return execve(path, words, environ); }

int execvp(const char* file, char* const* words) noexcept { return execvpe(file, words, environ); }

int execl(const char* path, const char* first, ...) noexcept {
  va_list rest;
  va_start(rest, first);
  const int result = with_arguments(first, rest, [&](char** words) { return execv(path, words); });
  va_end(rest);
  return result;
}

int execlp(const char* file, const char* first, ...) noexcept {
  va_list rest;
  va_start(rest, first);
  const int result = with_arguments(first, rest, [&](char** words) { return execvp(file, words); });
  va_end(rest);
  return result;
}

int execle(const char* path, const char* first, ...) noexcept {
  va_list rest;
  va_start(rest, first);
  const int result = with_arguments(
      first, rest, [&](char** words) { return execve(path, words, va_arg(rest, char* const*)); });
  va_end(rest);
  return result;
}

int posix_spawn(pid_t* pid, const char* path, const posix_spawn_file_actions_t* actions,
                const posix_spawnattr_t* attributes, char* const* words, char* const* given) {
  return with_agent(libc().posix_spawn, given, pid, path, actions, attributes, words);
}

int posix_spawnp(pid_t* pid, const char* file, const posix_spawn_file_actions_t* actions,
                 const posix_spawnattr_t* attributes, char* const* words, char* const* given) {
  return with_agent(libc().posix_spawnp, given, pid, file, actions, attributes, words);
}

int system(const char* command) {
  report_if_unseen(command);
  return libc().system(command);
}

FILE* popen(const char* command, const char* mode) {
  report_if_unseen(command);
  return libc().popen(command, mode);
}

}  // extern "C"
