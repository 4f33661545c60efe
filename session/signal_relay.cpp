#include "session/signal_relay.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <vector>

#include "session/process_status.h"

namespace ptxprobe::session {
namespace {

/// The signals that have come, apart from SIGCHLD.
std::vector<signalfd_siginfo> take_signals(int fd) {
  std::vector<signalfd_siginfo> signals;
  for (signalfd_siginfo info{}; read(fd, &info, sizeof info) == sizeof info;) {
    if (info.ssi_signo != SIGCHLD) signals.push_back(info);
  }
  return signals;
}

bool is_ignored(int signal) {
  struct sigaction action{};
  return sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

}  // namespace

GroupSignalDetector::GroupSignalDetector() {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return;
  const Descriptor far_end(ends[0]);
  input_ = Descriptor(ends[1]);
  // Another program, not a fork: a signal to every process named ptxprobe must not reach it.
  char name[] = "cat";
  char* arguments[] = {name, nullptr};
  char* environment[] = {nullptr};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, far_end.get(), STDIN_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  if (posix_spawn(&pid_, "/bin/cat", &actions, nullptr, arguments, environment) != 0) pid_ = -1;
  posix_spawn_file_actions_destroy(&actions);
}

GroupSignalDetector::~GroupSignalDetector() {
  if (pid_ < 0) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

bool GroupSignalDetector::has_seen(int signal) const {
  // The kernel signals a group's newest members first, so the detector has it before ptxprobe does.
  return pid_ >= 0 && (process_status(pid_, "ShdPnd", 16) >> (signal - 1) & 1) != 0;
}

SignalRelay::SignalRelay() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGCHLD}) {
    sigaddset(&signals, signal);
  }
  fd_ = Descriptor(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!fd_) throw_errno("signalfd");
  sigaddset(&signals, SIGPIPE);
  sigaddset(&signals, SIGXFSZ);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  detector_.emplace();
}

bool SignalRelay::relay_to(pid_t program) {
  bool is_interrupt = false;
  bool is_detector_spent = false;
  for (const signalfd_siginfo& info : take_signals(fd())) {
    const auto signal = static_cast<int>(info.ssi_signo);
    is_interrupt = is_interrupt || signal == SIGINT;
    const bool is_for_group = detector_->has_seen(signal);
    is_detector_spent = is_detector_spent || is_for_group;
    const bool is_from_keyboard = info.ssi_code == SI_KERNEL && signal != SIGHUP;
    const bool has_arrived = (is_for_group || is_from_keyboard) && getpgid(program) == getpgrp();
    // A program that signals its parent does not mean itself.
    if (!has_arrived && static_cast<pid_t>(info.ssi_pid) != program) kill(program, signal);
  }
  if (is_detector_spent) detector_.emplace();
  return is_interrupt;
}

bool SignalRelay::take_stop_request() {
  for (const signalfd_siginfo& info : take_signals(fd())) {
    const auto signal = static_cast<int>(info.ssi_signo);
    if (signal != SIGUSR1 && signal != SIGUSR2 && !is_ignored(signal)) return true;
  }
  return false;
}

}  // namespace ptxprobe::session
