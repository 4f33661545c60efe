#include "session/server.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <fmt/format.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <random>
#include <system_error>

#include "session/process_status.h"
#include "support/sleep.h"
#include "support/subprocess.h"

namespace ptxprobe::session {
namespace {

std::string random_name() {
  std::random_device random;
  return fmt::format("ptxprobe-{}-{:08x}{:08x}{:08x}", getpid(), random(), random(), random());
}

/// An abstract socket has no permissions. Root's program may have changed to another user.
bool is_allowed(const ucred& peer) {
  return peer.uid == geteuid() || (geteuid() == 0 && is_descendant(peer.pid, getpid()));
}

bool has_ended(pid_t pid) { return pid > 0 && kill(pid, 0) != 0 && errno != EPERM; }

/// Each process takes two descriptors. The program was forked earlier, and keeps its own limit.
void allow_many_descriptors() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

bool has_room_for_shared_memory() {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur >= 2 * sizeof(abi::SessionHeader);
}

}  // namespace

Listener::Listener() : name(random_name()), socket(abi::listen_on(name)) {
  if (fcntl(socket.get(), F_SETFL, O_NONBLOCK) != 0) throw_errno("fcntl");
}

Server::Server(Services services, SpecSet& specs, Listener listener)
    : services_(services),
      specs_(specs),
      listener_(std::move(listener)),
      wakeup_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!wakeup_) throw_errno("eventfd");
  allow_many_descriptors();
  if (!has_room_for_shared_memory()) {
    services_.notes.warn(
        "the limit on file size (ulimit -f) also holds for shared memory, and may leave too little "
        "of that to probe with");
  }
}

Server::~Server() {
  listener_.socket = Descriptor();
  for (Worker& worker : workers_) worker.thread.request_stop();
}

void Server::accept() {
  eventfd_t wakeups = 0;
  eventfd_read(wakeup_.get(), &wakeups);
  workers_.remove_if([](const Worker& worker) { return worker.is_done.load(); });

  while (listener_.socket) {
    Descriptor socket(accept4(listening_fd(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!socket) {
      if (errno == EAGAIN || errno == EINTR || errno == ECONNABORTED) return;
      services_.collector.add_gap("later processes ran unprobed: accept: " +
                                  std::generic_category().message(errno));
      listener_.socket = Descriptor();
      return;
    }
    const ucred peer = abi::peer_of(socket);
    if (!is_allowed(peer)) {
      services_.notes.warn(
          fmt::format("a process of another user (uid {}) was not probed", peer.uid));
      continue;
    }
    Worker& worker = workers_.emplace_back();
    worker.peer = peer.pid;
    ++open_;
    worker.thread = std::jthread(
        [this, &worker, peer, socket = std::move(socket)](const std::stop_token& stop) mutable {
          serve(stop, std::move(socket), peer.pid);
          worker.is_done = true;
        });
  }
}

void Server::kill_peers() const {
  for (const Worker& worker : workers_) {
    if (!worker.is_done) kill_tree(worker.peer);
  }
}

void Server::serve(const std::stop_token& stop, Descriptor socket, pid_t peer) {
  Connection connection(services_, specs_, std::move(socket), stop, [this] {
    has_event_to_stop_on_ = true;
    eventfd_write(wakeup_.get(), 1);
  });
  const ToolPatience patience([&] { return !stop.stop_requested() && !has_ended(peer); });
  connection.serve();
  --open_;
  eventfd_write(wakeup_.get(), 1);
  // A program that closes descriptors wholesale may still have probed kernels running.
  while (peer > 0 && !has_ended(peer) && sleep_unless_stopped(stop, std::chrono::milliseconds(20)))
    continue;
  connection.finish();
}

}  // namespace ptxprobe::session
