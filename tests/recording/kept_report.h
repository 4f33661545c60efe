// A report that keeps all that it is given.
#pragma once

#include <bit>
#include <set>

#include "recording/replay.h"

namespace ptxprobe::test {

class KeptReport : public cli::Report, public collector::HostSink {
 public:
  struct Event {
    collector::Origin origin;
    uint32_t thread = 0;  ///< In its block.
    std::vector<abi::Value> fields;

    bool operator<(const Event& other) const {
      return std::tie(origin, thread, fields) < std::tie(other.origin, other.thread, other.fields);
    }
    bool operator==(const Event&) const = default;
  };

  explicit KeptReport(const std::vector<std::string_view>& traces) {
    std::vector<cli::TraceInput> inputs;
    inputs.reserve(traces.size());
    for (const std::string_view bytes : traces) inputs.push_back(cli::trace_in_memory(bytes));
    results = cli::replay(inputs, *this);
  }

  std::multiset<Event> events;
  std::vector<std::pair<collector::Origin, abi::HostEvent>> host_events;
  std::vector<abi::ClockAlignment> clocks;
  size_t host_events_before_a_record = 0;
  std::vector<cli::SpecResults> specs;
  cli::Results results;

 private:
  struct Sink : collector::RecordSink {
    Sink(KeptReport& its_report, collector::Origin its_origin)
        : report(its_report), origin(std::move(its_origin)) {}

    void take(const collector::Record& record) override {
      if (report.events.empty()) report.host_events_before_a_record = report.host_events.size();
      uint32_t rank = 0;
      for (uint32_t lanes = record.lanes; lanes != 0; lanes &= lanes - 1) {
        Event event{origin, record.warp * 32 + std::countr_zero(lanes)};
        for (const auto& value : captured_values(record, rank++)) {
          event.fields.push_back(value.elements.at(0));
        }
        report.events.insert(std::move(event));
      }
    }
    void flush() override {}

    KeptReport& report;
    collector::Origin origin;
  };

  struct Spec : cli::SpecReport {
    explicit Spec(KeptReport& its_report) : report(its_report) {}

    std::unique_ptr<collector::RecordSink> open(collector::Origin origin) override {
      return std::make_unique<Sink>(report, std::move(origin));
    }
    cli::Sections render(const cli::SpecResults& its) override {
      report.specs.push_back(its);
      return {};
    }

    KeptReport& report;
  };

  std::unique_ptr<cli::SpecReport> add_spec(const probes::Spec&, uint32_t) override {
    return std::make_unique<Spec>(*this);
  }
  collector::HostSink* host_sink() override { return this; }
  void write(const cli::Sections&) override {}
  void write_snapshot(const cli::Sections&, const cli::Status&) override {}
  void finish(const cli::Sections&, const cli::Results&) override {}
  void take(const collector::Origin& origin, const abi::HostEvent& event) override {
    host_events.emplace_back(origin, event);
  }
  void align(const collector::Origin&, const abi::ClockAlignment& clock) override {
    clocks.push_back(clock);
  }
};

}  // namespace ptxprobe::test
