#include "session/controller.h"

#include <fmt/core.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <stdexcept>

#include "report/json/json_format.h"
#include "report/prometheus/run_metrics.h"
#include "report/text/run_text.h"
#include "support/terminal.h"
#include "support/text.h"

namespace ptxprobe::session {
namespace {

/// Throws probes::SpecError.
std::string read_again(const std::string& path) {
  std::error_code absent;
  if (std::filesystem::is_other(path, absent)) {  // Opening a pipe could wait for ever.
    throw probes::SpecError({.file = path, .message = "the spec is no longer a regular file"});
  }
  return probes::read_spec_file(path).text;
}

}  // namespace

Controller::Controller(const RunOptions& options, SpecSet& specs, const std::string& agent_socket)
    : specs_(specs),
      socket_(agent_socket),
      stopped_(eventfd(0, EFD_CLOEXEC)),
      interval_(std::chrono::duration_cast<Clock::duration>(
          std::chrono::duration<double>(options.interval_seconds))) {
  if (!stopped_) throw_errno("eventfd");
  if (options.interval_seconds > 0) next_snapshot_ = Clock::now() + interval_;
  if (options.watch) watcher_.emplace();
  watch_present_spec();
  if (options.metrics_port) {
    metrics_.emplace(options.metrics_address, *options.metrics_port);
    if (*options.metrics_port == 0 || options.verbose)
      print_notice("metrics at " + metrics_->url());
  }
}

void Controller::start() {
  thread_ = std::jthread([this](const std::stop_token& stop) {
    try {
      run(stop);
    } catch (const std::exception& error) {
      print_notice(std::string("warning: the run can no longer be changed: ") + error.what());
      socket_.close();
      metrics_.reset();
    }
  });
}

void Controller::run(const std::stop_token& stop) {
  const std::stop_callback wake(stop, [this] { eventfd_write(stopped_.get(), 1); });
  for (await_work(); !stop.stop_requested(); await_work()) {
    socket_.serve([this](ControlRequest request) { return answer(std::move(request)); });
    if (watcher_ && watcher_->take_change()) reload_changed_files();
    if (metrics_) metrics_->serve([this](auto dialect) { return metrics_text(dialect); });
    if (next_snapshot_ && Clock::now() >= *next_snapshot_) {
      specs_.write_snapshot();
      // Those that a slow reader has made late are left out.
      *next_snapshot_ += ((Clock::now() - *next_snapshot_) / interval_ + 1) * interval_;
    }
  }
}

void Controller::await_work() const {
  std::optional<Clock::time_point> until = next_snapshot_;
  if (const auto due = watcher_ ? watcher_->due() : std::nullopt) {
    until = std::min(*due, until.value_or(*due));
  }
  int milliseconds = -1;
  if (until) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(*until - Clock::now());
    milliseconds = static_cast<int>(std::max<int64_t>(left.count(), 0));
  }
  std::array<pollfd, 4> requests = {{{stopped_.get(), POLLIN},
                                     {socket_.fd(), POLLIN},
                                     {watcher_ ? watcher_->fd() : -1, POLLIN},
                                     {metrics_ ? metrics_->fd() : -1, POLLIN}}};
  poll(requests.data(), requests.size(), milliseconds);
}

ControlReply Controller::answer(ControlRequest request) {
  using Verb = ControlRequest::Verb;
  switch (request.verb) {
    case Verb::Load: {
      const std::string loaded = load(std::move(request.spec));
      specs_.set_on(true);
      watch_present_spec();
      return {.text = loaded + '\n'};
    }
    case Verb::Off: specs_.set_on(false); return {};
    case Verb::On: specs_.set_on(true); return {};
    case Verb::Sample: specs_.set_rate(request.probe, std::max(request.rate, 1U)); return {};
    case Verb::Snapshot: specs_.write_snapshot(); return {};
    case Verb::Status: {
      ControlReply reply;
      specs_.with_results([&](const Results& so_far) {
        reply.text = request.format == report::ReportFormat::Json ? report::json_status(so_far)
                                                                  : report::text_status(so_far);
      });
      return reply;
    }
  }
  throw std::runtime_error("this ptxprobe does not know that request");
}

std::string Controller::load(SpecText text) {
  CompiledSpec compiled(std::move(text));
  const size_t probes = compiled.spec.probes.size();
  const uint32_t number = specs_.load(std::move(compiled));
  last_error_.clear();
  return fmt::format("loaded spec {}: {}", number, counted(probes, "probe"));
}

std::string Controller::metrics_text(report::Dialect dialect) {
  std::string text;
  specs_.with_results([&](const Results& so_far) { text = report::metrics_text(so_far, dialect); });
  return text;
}

void Controller::watch_present_spec() {
  if (watcher_) watcher_->watch(specs_.present_text().paths);
}

void Controller::reload_changed_files() try {
  const SpecText present = specs_.present_text();
  SpecText text = present;
  for (size_t i = 0; i < text.paths.size(); ++i) {
    if (!text.paths[i].empty()) text.sources.at(i).text = read_again(text.paths[i]);
  }
  if (!text.means_the_same_as(present)) print_notice(load(std::move(text)));
  last_error_.clear();
} catch (const std::exception& error) {
  const std::string message = error_text(error);
  if (std::exchange(last_error_, message) == message) return;
  print_lines(message + "ptxprobe: the spec was not loaded, and the old one stays\n");
}

}  // namespace ptxprobe::session
