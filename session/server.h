// Accepts agents' connections and gives each a thread.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstddef>
#include <list>
#include <string>
#include <thread>

#include "session/connection.h"
#include "support/handles.h"

namespace ptxprobe::session {

/// A listening socket under a random name.
struct Listener {
  Listener();

  std::string name;
  Descriptor socket;
};

/// Driven by one thread's poll loop. Its destructor stops the connections that are still open; by
/// its end, every process's totals are in the collector.
class Server {
 public:
  Server(Services services, SpecSet& specs, Listener listener);
  ~Server();

  /// Readable when accept() has something to do.
  int listening_fd() const { return listener_.socket.get(); }
  /// Readable when a connection has closed, or had an event to stop on, since the last accept().
  int wakeup_fd() const { return wakeup_.get(); }

  /// Takes the connections that are waiting, and never blocks.
  void accept();

  size_t open_connections() const { return open_; }

  /// Whether an agent has asked for the program to be ended. It holds its process still meanwhile.
  bool has_event_to_stop_on() const { return has_event_to_stop_on_; }
  /// Kills the processes that have connected, and their descendants.
  void kill_peers() const;

 private:
  struct Worker {
    pid_t peer = 0;
    std::atomic<bool> is_done = false;
    std::jthread thread;
  };

  void serve(const std::stop_token& stop, Descriptor socket, pid_t peer);

  Services services_;
  SpecSet& specs_;
  Listener listener_;
  Descriptor wakeup_;
  std::atomic<size_t> open_ = 0;
  std::atomic<bool> has_event_to_stop_on_ = false;
  std::list<Worker> workers_;
};

}  // namespace ptxprobe::session
