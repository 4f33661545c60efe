// Headless Chromium, driven over the DevTools protocol on a pair of descriptors. It opens no port.
#pragma once

#include <sys/types.h>

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "support/handles.h"
#include "tests/support/temp_dir.h"

namespace ptxprobe::test {

/// One tab. Members throw std::runtime_error if the browser reports an error or stays silent.
class Browser {
 public:
  static bool is_installed();

  Browser();
  ~Browser();
  Browser(const Browser&) = delete;
  Browser& operator=(const Browser&) = delete;

  /// Returns when the file has loaded and been drawn. Forgets earlier problems and requests.
  void open(const std::string& path);
  /// The value of a JavaScript expression, after the page has drawn what was pending.
  nlohmann::json evaluate(const std::string& expression);
  nlohmann::json call(const std::string& method, nlohmann::json params = nlohmann::json::object());

  /// Exceptions, messages on the console, and breaches of the page's policy.
  const std::vector<std::string>& problems() const { return problems_; }
  /// The address of everything that the page asked for, itself included.
  const std::vector<std::string>& requests() const { return requests_; }

 private:
  /// Takes note of the next message and returns it.
  nlohmann::json receive();
  void stop() const;

  TempDir profile_;
  Descriptor socket_;
  pid_t pid_ = 0;
  std::string unread_;
  std::string session_;
  int last_id_ = 0;
  bool has_loaded_ = false;
  std::vector<std::string> problems_;
  std::vector<std::string> requests_;
};

}  // namespace ptxprobe::test
