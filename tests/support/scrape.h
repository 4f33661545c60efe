// A client for the servers that these tests start on loopback.
#pragma once

#include <cstdint>
#include <string>

#include "support/handles.h"

namespace ptxprobe::test {

/// The port of the first http://127.0.0.1:PORT/metrics in `text`. Throws if there is none.
uint16_t port_in(const std::string& text);

/// Connects, and sends `request`. Throws if it cannot.
Descriptor send_request(uint16_t port, const std::string& request);
/// All until the server closes. Throws after 30 s of silence.
std::string read_response(const Descriptor& socket);

inline constexpr const char* kGetMetrics = "GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n";
/// The body of the answer to kGetMetrics. Throws unless the status is 200.
std::string scrape(uint16_t port);

bool has_promtool();
/// What `promtool check metrics` objects to; empty if nothing.
std::string promtool_objections(const std::string& text);

}  // namespace ptxprobe::test
