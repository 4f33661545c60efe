// A format that keeps all that it is given.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "recording/replay.h"

namespace ptxprobe::test {

class KeptReport : public Format {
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
    std::vector<recording::TraceInput> inputs;
    inputs.reserve(traces.size());
    for (const std::string_view bytes : traces) inputs.push_back(recording::trace_in_memory(bytes));
    results = recording::replay(inputs, *this);
  }

  std::multiset<Event> events;
  std::vector<std::pair<collector::Origin, abi::HostEvent>> host_events;
  std::vector<abi::ClockAlignment> clocks;
  size_t host_events_before_a_record = 0;
  std::vector<SpecResults> specs;
  Results results;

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

    KeptReport& report;
    collector::Origin origin;
  };

  OpenSink add_spec(const probes::Spec&, uint32_t, const Allocations&) override {
    return
        [this](const collector::Origin& origin) { return std::make_unique<Sink>(*this, origin); };
  }
  void add_host_event(const collector::Origin& origin, const abi::HostEvent& event,
                      const std::optional<Allocation>&) override {
    host_events.emplace_back(origin, event);
  }
  void add_clock(const collector::Origin&, const abi::ClockAlignment& clock) override {
    clocks.push_back(clock);
  }
  void write_replaced(const SpecResults& spec) override { specs.push_back(spec); }
  void write_snapshot(const Results& so_far) override { finish(so_far); }
  void finish(const Results& all) override {
    std::ranges::copy(unwritten_specs(all), std::back_inserter(specs));
  }
};

}  // namespace ptxprobe::test
