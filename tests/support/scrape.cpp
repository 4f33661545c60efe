#include "tests/support/scrape.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <stdexcept>

#include "tests/support/process.h"

namespace ptxprobe::test {

uint16_t port_in(const std::string& text) {
  const std::string start = "http://127.0.0.1:";
  const size_t at = text.find(start);
  if (at == text.npos) throw std::runtime_error("no address in: " + text);
  return std::stoi(text.substr(at + start.size()));
}

Descriptor send_request(uint16_t port, const std::string& request) {
  Descriptor client(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const timeval patience{.tv_sec = 30};
  setsockopt(client.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  if (connect(client.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      send(client.get(), request.data(), request.size(), MSG_NOSIGNAL) < 0) {
    throw_errno("sending a request");
  }
  return client;
}

std::string read_response(const Descriptor& socket) {
  std::string response;
  for (std::string piece(1 << 16, '\0');;) {
    const ssize_t size = recv(socket.get(), piece.data(), piece.size(), 0);
    if (size < 0) throw_errno("reading a response");
    if (size == 0) return response;
    response.append(piece, 0, size);
  }
}

std::string scrape(uint16_t port) {
  const std::string response = read_response(send_request(port, kGetMetrics));
  if (!response.starts_with("HTTP/1.1 200 ")) throw std::runtime_error(response);
  return response.substr(response.find("\r\n\r\n") + 4);
}

bool has_promtool() { return run({"sh", "-c", "command -v promtool"}).status == 0; }

std::string promtool_objections(const std::string& text) {
  const RunResult result = run({"promtool", "check", "metrics"}, {.input = text});
  return result.out + result.err + (result.status == 0 ? "" : "it failed");
}

}  // namespace ptxprobe::test
