#include <gmock/gmock.h>
#include <poll.h>
#include <sys/socket.h>

#include <stdexcept>
#include <thread>

#include "session/http_server.h"
#include "tests/support/scrape.h"

namespace ptxprobe::test {
namespace {

using report::Dialect;
using session::HttpServer;
using testing::AllOf;
using testing::EndsWith;
using testing::HasSubstr;
using testing::StartsWith;

class MetricsServer : public testing::Test {
 protected:
  void serve(HttpServer::Render render) {
    thread_ = std::jthread([this, render = std::move(render)](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        pollfd request{server_.fd(), POLLIN};
        if (poll(&request, 1, 10) > 0) server_.serve(render);
      }
    });
  }

  std::string ask(const std::string& request) const {
    return read_response(send_request(port_, request));
  }

  HttpServer server_{"127.0.0.1", 0};
  const uint16_t port_ = port_in(server_.url());
  std::jthread thread_;
};

TEST_F(MetricsServer, AnswersEachKindOfRequest) {
  serve([](Dialect dialect) { return dialect == Dialect::OpenMetrics ? "open" : "plain"; });
  EXPECT_THAT(ask("GET /metrics?a=b HTTP/1.0\n\n"),
              AllOf(HasSubstr("version=0.0.4"), EndsWith("\r\n\r\nplain")));
  EXPECT_THAT(ask("GET /metrics HTTP/1.1\r\nACCEPT: application/openmetrics-text;q=1\r\n\r\n"),
              AllOf(HasSubstr("Type: application/openmetrics-text"), EndsWith("\r\n\r\nopen")));
  EXPECT_THAT(ask("HEAD /metrics HTTP/1.1\r\n\r\n"),
              AllOf(HasSubstr("Content-Length: 5\r\n"), EndsWith("\r\n\r\n")));
  EXPECT_THAT(ask("GET / HTTP/1.1\r\n\r\n"), StartsWith("HTTP/1.1 404 "));
  EXPECT_THAT(ask("POST /metrics HTTP/1.1\r\n\r\n"), StartsWith("HTTP/1.1 405 "));
  EXPECT_THAT(ask("\n\n"), StartsWith("HTTP/1.1 400 "));
  EXPECT_THAT(ask(std::string((16 << 10) + 1, 'x')), StartsWith("HTTP/1.1 431 "));
}

TEST_F(MetricsServer, TellsTheClientOfAFailure) {
  serve([](Dialect) -> std::string { throw std::runtime_error("no luck"); });
  EXPECT_THAT(ask(kGetMetrics), AllOf(StartsWith("HTTP/1.1 500 "), EndsWith("no luck\n")));
}

TEST_F(MetricsServer, SlowClientsHoldUpNobodyAndAreServedInTheEnd) {
  const std::string body(size_t{16} << 20, 'x');  // More than the sockets' buffers take.
  serve([body](Dialect) { return std::string(body); });
  const Descriptor slow_reader = send_request(port_, kGetMetrics);
  const Descriptor slow_writer = send_request(port_, "GET /metrics HTTP/1.1\r\n");
  send_request(port_, kGetMetrics);  // This one leaves at once.
  EXPECT_TRUE(scrape(port_) == body);
  ASSERT_EQ(send(slow_writer.get(), "\r\n", 2, MSG_NOSIGNAL), 2);
  EXPECT_TRUE(read_response(slow_writer).ends_with(body));
  EXPECT_TRUE(read_response(slow_reader).ends_with(body));
}

TEST_F(MetricsServer, SilentClientsMakeRoomForOthers) {
  const Descriptor first = send_request(port_, kGetMetrics);
  std::vector<Descriptor> silent(3 * HttpServer::kMaxClients);
  for (Descriptor& client : silent) client = send_request(port_, "");
  serve([](Dialect) { return "ok"; });
  EXPECT_EQ(scrape(port_), "ok");
  EXPECT_THAT(read_response(first), EndsWith("ok"));
  EXPECT_EQ(read_response(silent.front()), "");
}

TEST(MetricsAddress, MustBeAnIpAddress) {
  EXPECT_THAT([] { HttpServer("127.0.0.1:80", 0); },
              testing::ThrowsMessage<std::runtime_error>(HasSubstr("takes an IP address")));
}

}  // namespace
}  // namespace ptxprobe::test
