// ptxprobe-large-page FILE [EVENTS [ACCESSES]]: writes the page of a made-up run, in which each
// warp makes ACCESSES accesses, and measures what that costs and how long Chromium takes to open
// it.
#include <fmt/core.h>
#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <ctime>
#include <stdexcept>

#include "benchmarks/html/synthetic_run.h"
#include "report/formats.h"
#include "tests/report/html/browser/browser.h"

namespace {

using namespace ptxprobe;

void write_page(const std::string& file, uint64_t events, uint32_t accesses) {
  Output output(file);
  output.begin();
  events = benchmark::feed_synthetic_run(*report::make_html_format(output), events, accesses);
  if (const std::string error = output.close(); !error.empty()) throw std::runtime_error(error);
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  fmt::print(
      "{} events made and binned in {:.1f} s of CPU time and {} MiB; the page has {:.1f} MiB\n",
      events, static_cast<double>(std::clock()) / CLOCKS_PER_SEC, usage.ru_maxrss >> 10,
      static_cast<double>(std::filesystem::file_size(file)) / (1 << 20));
}

double thread_time(test::Browser& browser) {
  const nlohmann::json reply = browser.call("Performance.getMetrics");
  for (const nlohmann::json& metric : reply.at("metrics")) {
    if (metric.at("name") == "ThreadTime") return metric.at("value");
  }
  throw std::runtime_error("chromium gives no ThreadTime");
}

/// The CPU time is that of the page's main thread, on which other work on the machine has less
/// effect.
void time_opening(const std::string& file) {
  test::Browser browser;
  std::array<double, 3> wall = {};
  std::array<double, 3> cpu = {};
  for (size_t i = 0; i < wall.size(); ++i) {
    browser.call("Page.navigate", {{"url", "about:blank"}});
    browser.call("Performance.enable", {{"timeDomain", "threadTicks"}});
    const auto start = std::chrono::steady_clock::now();
    browser.open(file);
    wall[i] = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    cpu[i] = thread_time(browser);
    browser.call("Performance.disable");
    if (!browser.problems().empty()) throw std::runtime_error(browser.problems().front());
  }
  std::ranges::sort(wall);
  std::ranges::sort(cpu);
  fmt::print("opened and drawn in {:.2f} s, with {:.2f} s of CPU time (medians of 3)\n", wall[1],
             cpu[1]);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2 || argc > 4) {
    fmt::print(stderr, "usage: ptxprobe-large-page FILE [EVENTS [ACCESSES]]\n");
    return 2;
  }
  write_page(argv[1], argc > 2 ? std::stoull(argv[2]) : 100'000'000,
             argc > 3 ? std::stoul(argv[3]) : 8);
  if (test::Browser::is_installed()) {
    time_opening(argv[1]);
  } else {
    fmt::print("chromium is not installed, so the page was not opened\n");
  }
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "ptxprobe-large-page: {}\n", error.what());
  return 1;
}
