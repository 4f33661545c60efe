// As much of HTTP as a scraper needs: GET and HEAD of /metrics, once on each connection.
//
// It shares the process's descriptors with the connections of probed programs, so it keeps few
// clients, and it never waits for one.
#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <string>

#include "report/prometheus/exposition.h"
#include "support/handles.h"

namespace ptxprobe::session {

/// For one thread at a time.
class HttpServer {
 public:
  /// With one more, the client that came first is dropped.
  static constexpr size_t kMaxClients = 32;

  /// Listens at once. `address` is an IPv4 or IPv6 address, and port 0 picks a free port. Throws
  /// std::runtime_error.
  HttpServer(const std::string& address, uint16_t port);

  /// Such as "http://127.0.0.1:9400/metrics".
  const std::string& url() const { return url_; }

  /// Readable when serve() has something to do.
  int fd() const { return events_.get(); }

  using Render = std::function<std::string(report::Dialect)>;
  /// Does what can be done without waiting. If `render` throws, the client is told why.
  void serve(const Render& render);

 private:
  struct Client {
    Descriptor socket;
    std::string request;
    std::string response;  ///< Empty until the request is complete.
    size_t sent = 0;
  };

  bool watch(int fd, uint32_t events) const;
  void accept_clients();
  /// Returns false once there is no more to do for it.
  static bool advance(Client& client, const Render& render);

  Descriptor listener_;
  Descriptor events_;
  std::string url_;
  std::list<Client> clients_;  ///< The oldest first.
};

}  // namespace ptxprobe::session
