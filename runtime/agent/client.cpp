#include "runtime/agent/client.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

namespace ptxprobe::agent {
namespace {

std::pair<dev_t, ino_t> identity_of(const Descriptor& fd) {
  struct stat file{};
  if (fstat(fd.get(), &file) != 0) return {};
  return {file.st_dev, file.st_ino};
}

}  // namespace

Client::Client(const std::string& socket_name)
    : pid_(getpid()),
      memory_(above_standard_streams(Descriptor(memfd_create("ptxprobe", MFD_CLOEXEC)))) {
  if (!memory_) throw_errno("memfd_create");
  memory_identity_ = identity_of(memory_);
  header_ = grow(sizeof(abi::SessionHeader));
  try {
    socket_.emplace(abi::connect_to(socket_name), [this] { return is_heartbeat_alive(); });
    socket_identity_ = identity_of(socket_->descriptor());
    take_settings(
        exchange(abi::Hello::kType, abi::to_bytes(abi::Hello{.pid = pid_}), true, memory_.get()));
  } catch (const Stalled&) {
    return;  // finish_hello() goes on from here.
  } catch (const std::runtime_error&) {
    close_descriptors();
  }
}

bool Client::finish_hello() {
  const std::lock_guard lock(mutex_);
  if (unanswered_ != abi::Hello::kType) return true;
  if (is_stalled()) return false;
  try {
    check_attached();
    silent_polls_ = 0;
    socket_->flush();
    take_settings(receive_reply());
  } catch (const abi::Timeout&) {
    return false;
  } catch (const std::runtime_error&) {
    close_descriptors();
    unanswered_.reset();
  }
  return true;
}

uint64_t& Client::tally(const std::string& kernel, abi::Outcome outcome,
                        const std::string& detail) {
  const std::lock_guard lock(mutex_);
  auto key = std::make_tuple(kernel, outcome, detail);
  if (const auto found = slots_.find(key); found != slots_.end()) {
    return header().tallies[found->second];
  }
  const auto slot = static_cast<uint32_t>(slots_.size());
  // A message that has to wait may never be sent.
  if (slot == abi::kMaxTallies || (is_stalled() && socket_->has_unsent_bytes())) {
    return header().untallied;
  }
  try {
    exchange(abi::AddTally::kType, abi::to_bytes(abi::AddTally{slot, kernel, outcome, detail}),
             false);
  } catch (const Detached&) {
    return header().untallied;
  }
  slots_.emplace(std::move(key), slot);
  return header().tallies[slot];
}

std::string Client::exchange(abi::MessageType type, std::string payload, bool has_reply,
                             int attached) {
  check_attached();
  try {
    if (is_stalled() || unanswered_ == abi::Hello::kType) {
      if (has_reply) throw abi::Timeout();
      socket_->post(type, std::move(payload));
      return {};
    }
    silent_polls_ = 0;
    if (has_reply) {
      read_late_reply();
      unanswered_ = type;
    }
    socket_->send(type, std::move(payload), attached);
    return has_reply ? receive_reply() : std::string();
  } catch (const abi::Timeout& error) {
    if (has_reply) throw Stalled(error.what());
    return {};
  } catch (const std::exception& error) {
    close_descriptors();
    throw Detached(error.what());
  }
}

std::string Client::receive_reply() {
  std::optional<abi::Packet> reply = socket_->receive();
  if (!reply) throw std::runtime_error("ptxprobe has closed the connection");
  unanswered_.reset();
  return std::move(reply->payload);
}

void Client::read_late_reply() {
  if (!unanswered_) return;
  const bool is_twin = unanswered_ == abi::BuildTwin::kType;
  socket_->flush();
  const std::string reply = receive_reply();
  if (!is_twin) return;
  if (const auto code = abi::from_bytes<abi::TwinCode>(reply);
      code.outcome == abi::Outcome::Probed) {
    socket_->post(abi::DropTwin::kType, abi::to_bytes(abi::DropTwin{code.twin}));
  }
}

Mapping Client::grow(uint64_t size) {
  size = round_up(size, sysconf(_SC_PAGESIZE));
  // Exceeding this limit would kill the program with SIGXFSZ.
  if (rlimit limit{};
      getrlimit(RLIMIT_FSIZE, &limit) == 0 && memory_size_ + size > limit.rlim_cur) {
    throw std::runtime_error("the shared memory would exceed the limit on file size (ulimit -f)");
  }
  if (ftruncate(memory_.get(), static_cast<off_t>(memory_size_ + size)) != 0) {
    throw_errno("ftruncate");
  }
  return {memory_.get(), std::exchange(memory_size_, memory_size_ + size), size};
}

bool Client::is_heartbeat_alive() {
  const uint32_t beat = shared(header().heartbeat).load();
  silent_polls_ = std::exchange(last_beat_, beat) == beat ? silent_polls_ + 1 : 0;
  return silent_polls_ < kMaxSilentPolls;
}

void Client::check_attached() {
  if (socket_ && identity_of(socket_->descriptor()) == socket_identity_ &&
      identity_of(memory_) == memory_identity_) {
    return;
  }
  close_descriptors();
  throw Detached("there is no connection to ptxprobe");
}

void Client::close_descriptors() {
  if (socket_ && identity_of(socket_->descriptor()) != socket_identity_) {
    socket_->descriptor().release();
  }
  if (identity_of(memory_) != memory_identity_) memory_.release();
  socket_.reset();
  memory_ = Descriptor();
}

}  // namespace ptxprobe::agent
