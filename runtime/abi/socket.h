// Framed messages over an abstract Unix socket, which leaves nothing in the file system.
#pragma once

#include <sys/socket.h>

#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "runtime/abi/messages.h"
#include "support/handles.h"

namespace ptxprobe::abi {

struct Packet {
  MessageType type = MessageType::Reply;
  std::string payload;
  Descriptor attached;
};

/// A socket gave up waiting. The next call resumes where that one stopped.
class Timeout : public std::runtime_error {
 public:
  Timeout() : std::runtime_error("the other process does not answer") {}
};

/// One end of a connection. Failures throw std::runtime_error.
class Socket {
 public:
  /// Asked after each kPollMilliseconds without progress; false gives up.
  using KeepWaiting = std::function<bool()>;
  static constexpr int kPollMilliseconds = 100;

  Socket(Descriptor fd, KeepWaiting keep_waiting)
      : fd_(std::move(fd)), keep_waiting_(std::move(keep_waiting)) {}

  /// `attached` can only go with a connection's first message.
  void send(MessageType type, std::string payload, int attached = -1) {
    post(type, std::move(payload), attached);
    flush();
  }
  /// Sends as much as can go without waiting, and leaves the rest to later calls.
  void post(MessageType type, std::string payload, int attached = -1);
  bool has_unsent_bytes() const { return sent_ != outgoing_.size(); }
  /// Sends what post() has left.
  void flush();
  /// Empty when the other end has closed.
  std::optional<Packet> receive();

  Descriptor& descriptor() { return fd_; }

 private:
  /// Returns whether all is sent.
  bool write_some(int attached = -1);
  /// Until `incoming_` has `size` bytes. False if the other end has closed.
  bool read_up_to(size_t size);
  void await(short event);

  Descriptor fd_;
  KeepWaiting keep_waiting_;
  std::string outgoing_;
  size_t sent_ = 0;
  std::string incoming_;  ///< The packet that is arriving.
  size_t received_ = 0;
  Descriptor attached_;
};

Descriptor listen_on(std::string_view name);
/// Anyone can listen under an abstract name, so this throws unless it is this user or root.
Descriptor connect_to(std::string_view name);

/// Who is at the other end of a connection.
ucred peer_of(const Descriptor& socket);

}  // namespace ptxprobe::abi
