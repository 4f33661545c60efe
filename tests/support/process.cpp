#include "tests/support/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <sstream>
#include <stdexcept>

#include "tests/support/temp_dir.h"

namespace ptxprobe::test {

RunResult run(const std::vector<std::string>& command, const RunOptions& options) {
  const TempDir dir;
  const std::string in = dir.write("in", options.input);
  const std::string out = dir.file("out");
  const std::string err = dir.file("err");

  std::vector<std::string> words = {"timeout", "-k", "5", std::to_string(options.timeout_seconds),
                                    "env"};
  words.insert(words.end(), options.environment.begin(), options.environment.end());
  words.insert(words.end(), command.begin(), command.end());
  std::vector<char*> argv;
  argv.reserve(words.size() + 1);
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, in.c_str(), O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, out.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, err.c_str(), O_WRONLY | O_CREAT, 0600);
  pid_t pid = 0;
  const int error = posix_spawnp(&pid, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  int status = 0;
  if (error != 0 || waitpid(pid, &status, 0) != pid) {
    throw std::runtime_error("cannot run " + command.front());
  }
  RunResult result{WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status),
                   read_file(out)};
  std::istringstream lines(read_file(err));
  for (std::string line; std::getline(lines, line);) {
    (line.starts_with("ptxprobe: still ") ? result.progress : result.err) +=
        lines.eof() ? line : line + '\n';
  }
  return result;
}

}  // namespace ptxprobe::test
