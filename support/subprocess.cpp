#include "support/subprocess.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <memory>
#include <system_error>
#include <thread>
#include <utility>

#include "support/handles.h"

namespace ptxprobe {
namespace {

constexpr int kOutputDescriptor = 3;

thread_local const ToolPatience* innermost_patience = nullptr;

constinit std::atomic<pid_t> running_tool = 0;  // For end_with_tool().

void end_with_tool(int signal) {
  if (const pid_t tool = running_tool) kill(-tool, SIGKILL);
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

class MemoryFile {
 public:
  explicit MemoryFile(std::string_view content = {}) {
    const Descriptor created(memfd_create("ptxprobe-tool", MFD_CLOEXEC));
    if (!created) throw_errno("memfd_create");
    // Above the numbers that the child gets, so that placing one file cannot close another.
    file_ = Descriptor(fcntl(created.get(), F_DUPFD_CLOEXEC, kOutputDescriptor + 1));
    if (!file_) throw_errno("fcntl");
    for (size_t done = 0; done < content.size();) {
      const ssize_t count = pwrite(fd(), content.data() + done, content.size() - done, done);
      if (count < 0 && errno != EINTR) throw_errno("write");
      if (count > 0) done += count;
    }
  }

  int fd() const { return file_.get(); }

  std::string content() const {
    std::string bytes;
    std::array<char, 65536> buffer;
    while (const ssize_t count = pread(fd(), buffer.data(), buffer.size(), bytes.size())) {
      if (count < 0 && errno != EINTR) throw_errno("read");
      if (count > 0) bytes.append(buffer.data(), count);
    }
    return bytes;
  }

 private:
  Descriptor file_;
};

class Spawner {
 public:
  Spawner(int input, int log, int output) {
    posix_spawn_file_actions_init(&actions_);
    posix_spawn_file_actions_adddup2(&actions_, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions_, log, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions_, log, STDERR_FILENO);
    posix_spawn_file_actions_adddup2(&actions_, output, kOutputDescriptor);

    sigset_t signals;
    posix_spawnattr_init(&attributes_);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes_, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes_, &signals);
    posix_spawnattr_setpgroup(&attributes_, 0);
    posix_spawnattr_setflags(
        &attributes_, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETPGROUP);
  }
  Spawner(const Spawner&) = delete;
  Spawner& operator=(const Spawner&) = delete;
  ~Spawner() {
    posix_spawnattr_destroy(&attributes_);
    posix_spawn_file_actions_destroy(&actions_);
  }

  /// Returns 0 or an errno.
  int start(std::vector<std::string> command, pid_t& pid) const {
    std::vector<char*> words;
    words.reserve(command.size() + 1);
    for (std::string& word : command) words.push_back(word.data());
    words.push_back(nullptr);
    return posix_spawn(&pid, words[0], &actions_, &attributes_, words.data(), environ);
  }

 private:
  posix_spawn_file_actions_t actions_;
  posix_spawnattr_t attributes_;
};

/// Returns ToolResult::failure. It polls, because SIGCHLD is the whole process's and older kernels
/// have no pidfd.
std::string wait_for(pid_t pid, std::chrono::milliseconds timeout) {
  using namespace std::chrono_literals;
  const auto start = std::chrono::steady_clock::now();
  const std::function<bool()> is_still_wanted = ToolPatience::of_this_thread();
  running_tool = pid;
  const std::shared_ptr<void> forget(nullptr, [](void*) { running_tool = 0; });
  int status = 0;
  for (;;) {
    const pid_t ended = waitpid(pid, &status, WNOHANG);
    if (ended == pid) break;
    // With SIGCHLD ignored no status is kept, and only the output can tell.
    if (ended < 0 && errno == ECHILD) return {};
    const std::chrono::nanoseconds elapsed = std::chrono::steady_clock::now() - start;
    const bool is_wanted = is_still_wanted();
    if (elapsed >= timeout || !is_wanted) {
      kill(-pid, SIGKILL);
      while (waitpid(pid, &status, 0) < 0 && errno == EINTR) {
      }
      if (!is_wanted) throw ToolStopped();
      return fmt::format("did not finish within {:g} s", timeout.count() / 1000.0);
    }
    std::this_thread::sleep_for(std::clamp<std::chrono::nanoseconds>(elapsed / 32, 500us, 20ms));
  }
  if (WIFSIGNALED(status)) return fmt::format("was killed by signal {}", WTERMSIG(status));
  if (WEXITSTATUS(status) != 0) return fmt::format("exited with status {}", WEXITSTATUS(status));
  return {};
}

}  // namespace

ToolPatience::ToolPatience(std::function<bool()> is_wanted)
    : is_wanted_(std::move(is_wanted)), outer_(std::exchange(innermost_patience, this)) {}

ToolPatience::~ToolPatience() { innermost_patience = outer_; }

std::function<bool()> ToolPatience::of_this_thread() {
  if (innermost_patience != nullptr) return innermost_patience->is_wanted_;
  return [] { return true; };
}

void end_tools_on_signals() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    if (std::signal(signal, end_with_tool) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
}

ToolResult run_tool(const std::vector<std::string>& command, std::string_view input,
                    std::chrono::milliseconds timeout) {
  const MemoryFile input_file(input);
  const MemoryFile log;
  const MemoryFile output;
  pid_t pid = 0;
  if (const int error = Spawner(input_file.fd(), log.fd(), output.fd()).start(command, pid)) {
    return {.failure = "could not be started: " + std::generic_category().message(error)};
  }
  return {wait_for(pid, timeout), log.content(), output.content()};
}

}  // namespace ptxprobe
