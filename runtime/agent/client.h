// The agent's end of the socket to the ptxprobe process, and the memory that the two share.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <string>
#include <tuple>

#include "runtime/abi/socket.h"
#include "runtime/abi/wire.h"
#include "runtime/agent/utilities.h"

namespace ptxprobe::agent {

/// Contact with ptxprobe is lost. That is permanent, unless this is a Stalled.
class Detached : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// ptxprobe's heartbeat has stopped, as under SIGSTOP. It is asked again once the heartbeat moves.
class Stalled : public Detached {
 public:
  using Detached::Detached;
};

/// Thread-safe.
class Client : NonCopyable {
 public:
  /// Connects, or else starts out detached. Throws only if it cannot create the shared memory.
  explicit Client(const std::string& socket_name);
  ~Client() {
    Client* self = this;
    latest.compare_exchange_strong(self, nullptr);
  }

  /// That of the present Agent, which a forked child has to close.
  static inline constinit std::atomic<Client*> latest = nullptr;
  /// Tells it from the process's other clients.
  const uint64_t number = ++last_number_;

  /// Whether settings() are final. They are the defaults until ptxprobe has answered Hello.
  bool finish_hello();
  const abi::AgentSettings& settings() const { return *settings_; }
  abi::SessionHeader& header() const { return *header_.at<abi::SessionHeader>(); }
  uint32_t generation() const { return shared(header().generation).load(); }
  uint32_t pid() const { return pid_; }

  /// These three throw Detached. Only ask() throws Stalled: send() queues its message.
  template <class Message>
  void send(Message message) {
    const std::lock_guard lock(mutex_);
    exchange(Message::kType, abi::to_bytes(std::move(message)), false);
  }
  template <class Message>
  typename Message::Reply ask(Message message) {
    const std::lock_guard lock(mutex_);
    return abi::from_bytes<typename Message::Reply>(
        exchange(Message::kType, abi::to_bytes(std::move(message)), true));
  }
  /// A new zeroed, page-aligned region of the shared memory.
  Mapping allocate(uint64_t size) {
    const std::lock_guard lock(mutex_);
    check_attached();
    return grow(size);
  }

  /// The shared counter of such launches, or `untallied` if ptxprobe cannot be told of a new one.
  uint64_t& tally(const std::string& kernel, abi::Outcome outcome, const std::string& detail);

  void detach() {
    const std::lock_guard lock(mutex_);
    close_descriptors();
  }
  /// The same without the lock, for a forked child.
  void close_descriptors();

 private:
  /// Polls are counted, not timed, so that stopping both processes for a while does no harm.
  static constexpr int kMaxSilentPolls =
      abi::kPatienceNs / 1'000'000 / abi::Socket::kPollMilliseconds;
  /// Programs close descriptors that they didn't open, and the numbers then go to other files.
  using FileIdentity = std::pair<dev_t, ino_t>;

  std::string exchange(abi::MessageType type, std::string payload, bool has_reply,
                       int attached = -1);
  std::string receive_reply();
  void take_settings(const std::string& reply) {
    received_settings_ = abi::from_bytes<abi::AgentSettings>(reply);
    settings_ = &received_settings_;
  }

  /// Reads and discards the reply to a request that timed out.
  void read_late_reply();
  bool is_stalled() const {
    return socket_ && silent_polls_ >= kMaxSilentPolls &&
           shared(header().heartbeat).load() == last_beat_;
  }

  Mapping grow(uint64_t size);
  bool is_heartbeat_alive();
  void check_attached();

  static inline constinit std::atomic<uint64_t> last_number_ = 0;

  std::mutex mutex_;
  uint32_t pid_;
  Descriptor memory_;
  FileIdentity memory_identity_;
  uint64_t memory_size_ = 0;
  Mapping header_;
  std::optional<abi::Socket> socket_;
  FileIdentity socket_identity_;
  const abi::AgentSettings default_settings_;
  abi::AgentSettings received_settings_;
  std::atomic<const abi::AgentSettings*> settings_ = &default_settings_;
  uint32_t last_beat_ = 0;
  int silent_polls_ = 0;
  std::optional<abi::MessageType> unanswered_;  ///< A request that timed out.
  std::map<std::tuple<std::string, abi::Outcome, std::string>, uint32_t> slots_;
};

}  // namespace ptxprobe::agent
