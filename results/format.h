// The interface of whatever receives results: an output format, or the trace.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "results/results.h"

namespace ptxprobe {

/// Events are passed on as they arrive, since there may be billions. All else comes as Results.
/// Thread-safe.
class Format {
 public:
  virtual ~Format() = default;

  /// Whether it shows ProbeResults::first_events, which are not gathered otherwise.
  virtual bool shows_first_events() const { return false; }

  /// Called from any thread. The sinks that it returns are used concurrently.
  using OpenSink = std::function<std::unique_ptr<collector::RecordSink>(const collector::Origin&)>;

  /// What takes the spec's events, or null. It is kept until the spec's results have been written,
  /// and both references outlive it.
  virtual OpenSink add_spec(const probes::Spec& /*spec*/, uint32_t /*number*/,
                            const Allocations& /*allocations*/) {
    return nullptr;
  }

  /// `allocation` is the one that the event has made or freed.
  virtual void add_host_event(const collector::Origin& /*origin*/, const abi::HostEvent& /*event*/,
                              const std::optional<Allocation>& /*allocation*/) {}
  virtual void add_clock(const collector::Origin& /*origin*/,
                         const abi::ClockAlignment& /*clock*/) {}
  virtual void add_measurement(const collector::Origin& /*origin*/,
                               const abi::Measurement& /*measurement*/) {}
  /// The run is a profile. This comes before its host events.
  virtual void set_rules(const RuleSet& /*rules*/) {}

  /// The final results of a spec that was replaced while the run went on.
  virtual void write_replaced(const SpecResults& spec) = 0;
  virtual void write_snapshot(const Results& so_far) = 0;
  /// Called once, last.
  virtual void finish(const Results& results) = 0;
};

/// Finds what is kept for a spec by its number, for as long as someone else keeps it alive.
/// Thread-safe.
template <class T>
class BySpec {
 public:
  void add(uint32_t spec, const std::shared_ptr<T>& kept) {
    const std::lock_guard lock(mutex_);
    std::erase_if(all_, [](const auto& entry) { return entry.second.expired(); });
    all_[spec] = kept;
  }

  std::shared_ptr<T> at(uint32_t spec) const {
    const std::lock_guard lock(mutex_);
    return std::shared_ptr<T>(all_.at(spec));
  }

 private:
  mutable std::mutex mutex_;
  std::map<uint32_t, std::weak_ptr<T>> all_;
};

}  // namespace ptxprobe
