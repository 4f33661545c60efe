// Hooks on the calls that start a program. They put the agent back into a child's environment, as
// after `env -i` or `LD_PRELOAD=libjemalloc.so`, so that the child's launches are seen too.
#include <alloca.h>
#include <dlfcn.h>
#include <spawn.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdio>
#include <cstdlib>

#include "runtime/agent/agent.h"
#include "runtime/agent/background.h"
#include "runtime/agent/environment.h"

using namespace ptxprobe::agent;

namespace {

#define PTXPROBE_NEXT(name) \
  decltype(&::name) name = reinterpret_cast<decltype(&::name)>(real_dlsym()(RTLD_NEXT, #name))

/// The C library's functions that the hooks hide.
struct Next {
  PTXPROBE_NEXT(execve);
  PTXPROBE_NEXT(execvpe);
  PTXPROBE_NEXT(fexecve);
  PTXPROBE_NEXT(posix_spawn);
  PTXPROBE_NEXT(posix_spawnp);
  PTXPROBE_NEXT(system);
  PTXPROBE_NEXT(popen);
};

const Next& real() {
  static const Next functions;
  return functions;
}

/// A look-up takes a lock, which a forked child must not.
[[gnu::constructor]] void look_up_early() { real(); }

/// Calls `start` with `arguments` and then the completed environment.
int with_agent(auto* start, char* const* given, auto... arguments) {
  const ChildEnvironment environment(given);
  if (environment.is_complete()) return start(arguments..., given);
  return start(arguments..., environment.complete(alloca(environment.bytes())));
}

/// Calls `start` with `first` and the arguments in `rest`, up to the null that ends them.
template <class Start>
int with_arguments(const char* first, va_list rest, const Start& start) {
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

/// The C library gives a shell the process's own environment, which is not the agent's to change.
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

extern "C" {

int execve(const char* path, char* const* words, char* const* given) noexcept {
  return with_agent(real().execve, given, path, words);
}

int execvpe(const char* file, char* const* words, char* const* given) noexcept {
  return with_agent(real().execvpe, given, file, words);
}

int fexecve(int fd, char* const* words, char* const* given) noexcept {
  return with_agent(real().fexecve, given, fd, words);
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
  return with_agent(real().posix_spawn, given, pid, path, actions, attributes, words);
}

int posix_spawnp(pid_t* pid, const char* file, const posix_spawn_file_actions_t* actions,
                 const posix_spawnattr_t* attributes, char* const* words, char* const* given) {
  return with_agent(real().posix_spawnp, given, pid, file, actions, attributes, words);
}

int system(const char* command) {
  report_if_unseen(command);
  return real().system(command);
}

FILE* popen(const char* command, const char* mode) {
  report_if_unseen(command);
  return real().popen(command, mode);
}

}  // extern "C"
