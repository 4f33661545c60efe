#include "session/http_server.h"

#include <fmt/core.h>
#include <fmt/format.h>
#include <netdb.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <memory>
#include <stdexcept>
#include <system_error>

namespace ptxprobe::session {
namespace {

using report::Dialect;

constexpr size_t kMaxRequestBytes = size_t{16} << 10;
constexpr std::string_view kPlainText = "text/plain; charset=utf-8";

std::string response(std::string_view status, std::string_view body, bool has_body = true,
                     std::string_view type = kPlainText) {
  return fmt::format(
      "HTTP/1.1 {}\r\nContent-Type: {}\r\nContent-Length: {}\r\nAllow: GET, HEAD\r\n"
      "Connection: close\r\n\r\n{}",
      status, type, body.size(), has_body ? body : "");
}

/// Takes what comes before the first `separator`, or all, and drops the separator.
std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(taken.size() + 1, text.size()));
  return taken;
}

Dialect dialect_for(std::string_view headers) {
  while (!headers.empty()) {
    std::string line(take_until(headers, '\n'));
    for (char& c : line) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    if (line.starts_with("accept:") && line.find("application/openmetrics-text") != line.npos) {
      return Dialect::OpenMetrics;
    }
  }
  return Dialect::Prometheus;
}

std::string respond(std::string_view request, const HttpServer::Render& render) {
  std::string_view line = take_until(request, '\n');
  const std::string_view method = take_until(line, ' ');
  std::string_view target = take_until(line, ' ');
  if (!line.starts_with("HTTP/1.")) return response("400 Bad Request", "This is not HTTP/1.\n");
  const bool is_get = method == "GET";
  if (!is_get && method != "HEAD") return response("405 Method Not Allowed", "Use GET.\n");
  if (take_until(target, '?') != "/metrics") {
    return response("404 Not Found", "The metrics are at /metrics.\n", is_get);
  }
  try {
    const Dialect dialect = dialect_for(request);
    return response("200 OK", render(dialect), is_get, content_type(dialect));
  } catch (const std::exception& error) {
    return response("500 Internal Server Error", std::string(error.what()) + '\n', is_get);
  }
}

bool is_complete(std::string_view request) {
  return request.find("\n\r\n") != request.npos || request.find("\n\n") != request.npos;
}

std::string authority(const std::string& address, std::string_view port) {
  const bool is_ipv6 = address.find(':') != address.npos;
  return fmt::format("{}:{}", is_ipv6 ? '[' + address + ']' : address, port);
}

}  // namespace

HttpServer::HttpServer(const std::string& address, uint16_t port) {
  const std::string service = std::to_string(port);
  const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(address.c_str(), service.c_str(), &hints, &found) != 0) {
    throw std::runtime_error(
        "--metrics-address takes an IP address such as 127.0.0.1 or ::1, not '" + address + "'");
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  const auto require = [&](bool succeeded) {
    if (succeeded) return;
    const int error = errno;
    throw std::runtime_error(
        fmt::format("cannot serve metrics on {}: {}{}", authority(address, service),
                    std::generic_category().message(error),
                    error == EADDRINUSE ? " (--metrics-port 0 picks a free port)" : ""));
  };
  listener_ = Descriptor(socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  require(listener_.get() >= 0);
  const int yes = 1;  // The closed connections of the run before must not keep the port busy.
  require(setsockopt(listener_.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) == 0);
  require(bind(listener_.get(), found->ai_addr, found->ai_addrlen) == 0);
  require(listen(listener_.get(), SOMAXCONN) == 0);
  require(getsockname(listener_.get(), found->ai_addr, &found->ai_addrlen) == 0);
  char chosen[NI_MAXSERV];
  require(getnameinfo(found->ai_addr, found->ai_addrlen, nullptr, 0, chosen, sizeof chosen,
                      NI_NUMERICSERV) == 0);
  url_ = "http://" + authority(address, chosen) + "/metrics";
  events_ = Descriptor(epoll_create1(EPOLL_CLOEXEC));
  require(events_ && watch(listener_.get(), EPOLLIN));
}

bool HttpServer::watch(int fd, uint32_t events) const {
  // By edges, so that a client that cannot be accepted or has stalled wakes nobody over and over.
  epoll_event event{.events = events | EPOLLET};
  return epoll_ctl(events_.get(), EPOLL_CTL_ADD, fd, &event) == 0;
}

void HttpServer::serve(const Render& render) {
  epoll_event ready[kMaxClients + 1];
  if (epoll_wait(events_.get(), ready, kMaxClients + 1, 0) <= 0) return;
  clients_.remove_if([&](Client& client) { return !advance(client, render); });
  accept_clients();
}

void HttpServer::accept_clients() {
  for (size_t accepted = 0; accepted < kMaxClients / 2; ++accepted) {
    Descriptor socket(accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!socket && errno == ECONNABORTED) continue;
    if (!socket) return;
    if (!watch(socket.get(), EPOLLIN | EPOLLOUT)) continue;
    if (clients_.size() == kMaxClients) clients_.pop_front();
    clients_.push_back({std::move(socket)});
  }
  // The rest wait until these have been heard. This has the listener reported again.
  epoll_event event{.events = EPOLLIN | EPOLLET};
  epoll_ctl(events_.get(), EPOLL_CTL_MOD, listener_.get(), &event);
}

bool HttpServer::advance(Client& client, const Render& render) {
  const int fd = client.socket.get();
  char piece[4096];
  while (client.response.empty()) {
    const ssize_t size = recv(fd, piece, sizeof piece, 0);
    if (size <= 0) return size < 0 && errno == EAGAIN;
    client.request.append(piece, size);
    if (is_complete(client.request)) {
      client.response = respond(client.request, render);
    } else if (client.request.size() > kMaxRequestBytes) {
      client.response = response("431 Request Header Fields Too Large", "It is too long.\n");
    }
  }
  while (client.sent < client.response.size()) {
    const ssize_t size = send(fd, client.response.data() + client.sent,
                              client.response.size() - client.sent, MSG_NOSIGNAL);
    if (size < 0) return errno == EAGAIN;
    client.sent += size;
  }
  // Closing with bytes unread would reset the connection, and could lose the response.
  recv(fd, nullptr, 4 * kMaxRequestBytes, MSG_TRUNC);
  return false;
}

}  // namespace ptxprobe::session
