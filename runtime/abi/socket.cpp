#include "runtime/abi/socket.h"

#include <poll.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <utility>

namespace ptxprobe::abi {
namespace {

struct PacketHeader {
  MessageType type;
  uint32_t size;
};

/// Room for one descriptor in a message.
struct alignas(cmsghdr) Control {
  char bytes[CMSG_SPACE(sizeof(int))] = {};
};

void throw_unless_transient() {
  if (errno != EAGAIN && errno != EINTR) throw_errno("socket");
}

Descriptor open_socket(std::string_view name, decltype(&::connect) attach, const char* what) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  const size_t length = name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
  Descriptor fd =
      above_standard_streams(Descriptor(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)));
  if (!fd || attach(fd.get(), reinterpret_cast<sockaddr*>(&address),
                    offsetof(sockaddr_un, sun_path) + 1 + length) != 0) {
    throw_errno(what);
  }
  return fd;
}

}  // namespace

Descriptor listen_on(std::string_view name) {
  Descriptor fd = open_socket(name, &::bind, "bind");
  if (listen(fd.get(), SOMAXCONN) != 0) throw_errno("listen");
  return fd;
}

Descriptor connect_to(std::string_view name) {
  Descriptor fd = open_socket(name, &::connect, "connect");
  const uint32_t uid = peer_of(fd).uid;
  if (uid != geteuid() && uid != 0) throw std::runtime_error("the socket is another user's");
  return fd;
}

ucred peer_of(const Descriptor& socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) {
    throw_errno("getsockopt");
  }
  return peer;
}

void Socket::flush() {
  while (!write_some()) await(POLLOUT);
}

void Socket::post(MessageType type, std::string payload, int attached) {
  if (payload.size() > UINT32_MAX) throw std::runtime_error("a message is larger than 4 GiB");
  const PacketHeader header{type, static_cast<uint32_t>(payload.size())};
  payload.insert(0, reinterpret_cast<const char*>(&header), sizeof header);
  outgoing_ = outgoing_.empty() ? std::move(payload) : std::move(outgoing_) + payload;
  write_some(attached);
}

std::optional<Packet> Socket::receive() {
  PacketHeader header{};
  if (!read_up_to(sizeof header)) return {};
  std::memcpy(&header, incoming_.data(), sizeof header);
  if (header.type > MessageType::Stop) throw std::runtime_error("an unknown message came");
  if (!read_up_to(sizeof header + header.size)) return {};
  received_ = 0;
  incoming_.erase(0, sizeof header);
  return Packet{header.type, std::exchange(incoming_, {}), std::exchange(attached_, Descriptor())};
}

bool Socket::write_some(int attached) {
  while (has_unsent_bytes()) {
    iovec piece{outgoing_.data() + sent_, outgoing_.size() - sent_};
    msghdr message{.msg_iov = &piece, .msg_iovlen = 1};
    Control control;
    if (attached >= 0) {
      message.msg_control = control.bytes;
      message.msg_controllen = sizeof control.bytes;
      cmsghdr* rights = CMSG_FIRSTHDR(&message);
      *rights = {CMSG_LEN(sizeof attached), SOL_SOCKET, SCM_RIGHTS};
      std::memcpy(CMSG_DATA(rights), &attached, sizeof attached);
    }
    const ssize_t sent = sendmsg(fd_.get(), &message, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent < 0) {
      throw_unless_transient();
      return false;
    }
    sent_ += sent;
    attached = -1;
  }
  std::string().swap(outgoing_);  // It may have held a large module.
  sent_ = 0;
  return true;
}

bool Socket::read_up_to(size_t size) {
  if (incoming_.size() < size) incoming_.resize(size);
  while (received_ < size) {
    iovec piece{incoming_.data() + received_, size - received_};
    Control control;
    msghdr message{.msg_iov = &piece,
                   .msg_iovlen = 1,
                   .msg_control = control.bytes,
                   .msg_controllen = sizeof control.bytes};
    const ssize_t got = recvmsg(fd_.get(), &message, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
    if (got == 0 || (got < 0 && errno == ECONNRESET)) return false;
    if (got < 0) {
      throw_unless_transient();
      await(POLLIN);
      continue;
    }
    received_ += got;
    if (const cmsghdr* rights = CMSG_FIRSTHDR(&message);
        rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(rights), sizeof fd);
      attached_ = Descriptor(fd);
    }
  }
  return true;
}

void Socket::await(short event) {
  pollfd request{fd_.get(), event, 0};
  if (poll(&request, 1, kPollMilliseconds) == 0 && !keep_waiting_()) throw Timeout();
}

}  // namespace ptxprobe::abi
