#include "session/program.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <system_error>

namespace ptxprobe::session {
namespace {

constexpr int kCannotExecute = 126;
constexpr int kNotFound = 127;

/// The errno that running `path` would give, as far as can be told without trying; or 0.
int exec_error(const std::string& path) {
  struct stat file{};
  if (stat(path.c_str(), &file) != 0) return errno;
  if (S_ISDIR(file.st_mode)) return EISDIR;
  return eaccess(path.c_str(), X_OK) == 0 ? 0 : errno;
}

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

[[noreturn]] void run_child(int gate, const char* path, char** arguments, char** environment) {
  char go = 0;
  if (TEMP_FAILURE_RETRY(recv(gate, &go, 1, 0)) == 1) {
    execvpe(path, arguments, environment);  // Unlike execve, it runs a script that has no #! line.
    const int error = errno;
    send(gate, &error, sizeof error, MSG_NOSIGNAL);
  }
  _exit(kNotFound);
}

}  // namespace

StartError::StartError(const std::string& program, int error)
    : std::runtime_error("cannot run '" + program + "': " + std::generic_category().message(error)),
      status_(error == ENOENT || error == ENOTDIR ? kNotFound : kCannotExecute) {}

std::string find_program(const std::string& name) {
  if (name.empty() || name.find('/') != std::string::npos) {
    if (const int error = exec_error(name)) throw StartError(name, error);
    return name;
  }
  const char* variable = std::getenv("PATH");
  const std::string folders = variable != nullptr ? variable : "/bin:/usr/bin";
  int error = ENOENT;
  for (size_t start = 0; start <= folders.size();) {
    const size_t end = std::min(folders.find(':', start), folders.size());
    std::string path = (end == start ? "." : folders.substr(start, end - start)) + '/' + name;
    const int found = exec_error(path);
    if (found == 0) return path;
    if (found == EACCES && access(path.c_str(), F_OK) == 0) error = EACCES;
    start = end + 1;
  }
  throw StartError(name, error);
}

Program::Program(const std::string& path, std::vector<std::string> arguments,
                 std::vector<std::string> environment)
    : name_(arguments.at(0)) {
  std::vector<char*> argv = pointers_to(arguments);
  std::vector<char*> envp = pointers_to(environment);
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) throw_errno("socketpair");
  gate_ = Descriptor(ends[0]);
  const Descriptor far_end(ends[1]);
  pid_ = fork();
  if (pid_ < 0) throw_errno("fork");
  if (pid_ == 0) {
    close(gate_.get());
    run_child(far_end.get(), path.c_str(), argv.data(), envp.data());
  }
  std::signal(SIGCHLD, SIG_DFL);  // If it was inherited as ignored, no status could be had.
}

Program::~Program() {
  if (!gate_) return;
  gate_ = Descriptor();
  waitpid(pid_, nullptr, 0);
}

void Program::start() {
  const char go = 1;
  int error = 0;
  if (send(gate_.get(), &go, 1, MSG_NOSIGNAL) == 1 &&
      TEMP_FAILURE_RETRY(recv(gate_.get(), &error, sizeof error, MSG_WAITALL)) > 0) {
    throw StartError(name_, error);
  }
  gate_ = Descriptor();
}

std::optional<int> Program::status() {
  int status = 0;
  if (!status_ && waitpid(pid_, &status, WNOHANG) == pid_) {
    status_ = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
  }
  return status_;
}

}  // namespace ptxprobe::session
