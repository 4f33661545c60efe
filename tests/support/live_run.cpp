#include "tests/support/live_run.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <sstream>
#include <stdexcept>
#include <thread>

namespace ptxprobe::test {
namespace {

constexpr int kPatienceSeconds = 30;

/// In a process group of its own. Returns 0 if it cannot be started.
pid_t spawn(std::vector<std::string> words, int line, const std::string& errors) {
  std::vector<char*> argv;
  argv.reserve(words.size() + 1);
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, line, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, line, STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, errors.c_str(), O_WRONLY, 0);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  pid_t pid = 0;
  const int error = posix_spawnp(&pid, argv[0], &actions, &attributes, argv.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error == 0 ? pid : 0;
}

}  // namespace

LiveRun::LiveRun(std::string ptxprobe, const std::vector<std::string>& options,
                 const std::vector<std::string>& command,
                 const std::vector<std::string>& environment)
    : ptxprobe_(std::move(ptxprobe)) {
  std::vector<std::string> words = {"env"};
  words.insert(words.end(), environment.begin(), environment.end());
  words.insert(words.end(), {ptxprobe_, "--format", "json", "-o", dir_.write("results", "")});
  words.insert(words.end(), options.begin(), options.end());
  words.insert(words.end(), command.begin(), command.end());
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) throw_errno("socketpair");
  line_ = Descriptor(ends[0]);
  pid_ = spawn(std::move(words), Descriptor(ends[1]).get(), dir_.write("errors", ""));
  if (pid_ == 0) fail("cannot start ptxprobe");
  program_pid_ = static_cast<pid_t>(read_number());
}

LiveRun::~LiveRun() {
  if (has_ended_) return;
  kill(-pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void LiveRun::fail(const std::string& what) const {
  throw std::runtime_error(what + "; " + brief({.err = errors()}));
}

std::uint64_t LiveRun::read_number() {
  std::string digits;
  for (char next = 0; next != '\n'; digits += next) {
    pollfd request{line_.get(), POLLIN, 0};
    if (poll(&request, 1, kPatienceSeconds * 1000) != 1 || read(line_.get(), &next, 1) != 1) {
      fail("the program does not answer");
    }
  }
  return std::stoull(digits);
}

std::uint64_t LiveRun::step(const std::string& text) {
  const std::string line = text + '\n';
  if (send(line_.get(), line.data(), line.size(), MSG_NOSIGNAL) < 0) fail("the program has gone");
  return read_number();
}

std::string LiveRun::ctl(const std::vector<std::string>& words) const {
  std::vector<std::string> command = {ptxprobe_, "ctl", std::to_string(pid_)};
  command.insert(command.end(), words.begin(), words.end());
  const RunResult result = run(command, {.timeout_seconds = kPatienceSeconds});
  if (result.status != 0) fail("ctl " + words.at(0) + " gave " + brief(result));
  return result.out;
}

std::string LiveRun::output() const { return read_file(dir_.file("results")); }

std::vector<Json> LiveRun::lines(const Json& members) const {
  std::vector<Json> found;
  std::istringstream text(output());
  // A last line with no end is still being written.
  for (std::string line; std::getline(text, line) && !text.eof();) {
    if (members.contains("type") && line.find(members["type"].dump()) == line.npos) continue;
    Json object = Json::parse(line);
    Json merged = object;
    merged.update(members);
    if (merged == object) found.push_back(std::move(object));
  }
  return found;
}

std::uint64_t LiveRun::total(std::uint64_t spec) const {
  std::vector<Json> rows = lines({{"type", "aggregate"}, {"probe", "n"}, {"spec", spec}});
  std::erase_if(rows, [](const Json& row) { return row.contains("partial"); });
  if (rows.size() != 1) fail("spec " + std::to_string(spec) + " has totals " + Json(rows).dump());
  return rows[0].at("values").at("n");
}

void LiveRun::await(const std::string& what, const std::function<bool()>& holds) const {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(kPatienceSeconds);
  while (!holds()) {
    if (std::chrono::steady_clock::now() > deadline) fail("waited in vain for " + what);
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

void LiveRun::await_errors(const std::string& text) const {
  await("'" + text + "' on stderr", [&] { return errors().find(text) != std::string::npos; });
}

int LiveRun::end() {
  shutdown(line_.get(), SHUT_WR);
  int status = 0;
  await("the end of the run", [&] { return waitpid(pid_, &status, WNOHANG) == pid_; });
  has_ended_ = true;
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

Results LiveRun::finish() {
  if (const int status = end()) fail("the run ended with " + std::to_string(status));
  Results results = parse_results(output());
  const Summary& summary = results.summary;
  if (!summary.complete || summary.lost != 0 || summary.delivered != results.events.size()) {
    fail("results are missing: " + Json(lines({{"type", "summary"}})).dump().substr(0, 1000));
  }
  return results;
}

}  // namespace ptxprobe::test
