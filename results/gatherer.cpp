#include "results/gatherer.h"

#include <optional>

#include "results/tables/tables.h"

namespace ptxprobe {
namespace {

/// Offers records to FirstEvents, and passes them on. It turns nearly all away with one comparison
/// and no lock.
class FirstEventSink : public collector::RecordSink {
 public:
  /// `next` may be null.
  FirstEventSink(FirstEvents& first, collector::Origin origin,
                 std::unique_ptr<collector::RecordSink> next)
      : first_(first), origin_(std::move(origin)), next_(std::move(next)) {}

  void take(const collector::Record& record) override {
    WarpId& cutoff = cutoffs_.at(record.site().probe);
    if (WarpId::of(origin_, record) < cutoff) cutoff = first_.offer(origin_, record);
    if (next_) next_->take(record);
  }
  void flush() override {
    if (next_) next_->flush();
  }
  void forget() override {
    if (next_) next_->forget();
  }

 private:
  FirstEvents& first_;
  collector::Origin origin_;
  std::unique_ptr<collector::RecordSink> next_;
  std::vector<WarpId> cutoffs_ = std::vector(abi::kMaxProbes, FirstEvents::kAfterAll);
};

}  // namespace

class Gatherer::SpecEvents : public collector::EventSink {
 public:
  SpecEvents(const Gatherer& gatherer, const probes::Spec& spec, uint32_t number)
      : first(spec.probes.size(), gatherer.host_.allocations()), gatherer_(gatherer) {
    for (Format* format : gatherer.formats_) {
      sinks_.push_back(format->add_spec(spec, number, gatherer.host_.allocations()));
    }
  }

  std::unique_ptr<collector::RecordSink> open(collector::Origin origin) override {
    auto sink = sinks_.front() ? sinks_.front()(origin) : nullptr;
    if (!sink || gatherer_.formats_.front()->shows_first_events()) {
      sink = std::make_unique<FirstEventSink>(first, origin, std::move(sink));
    }
    return gatherer_.keeps_last_events_ ? last.open(origin, std::move(sink)) : std::move(sink);
  }

  FirstEvents first;
  LastEvents last;

 private:
  const Gatherer& gatherer_;
  std::vector<Format::OpenSink> sinks_;  ///< As the formats.
};

std::shared_ptr<collector::EventSink> Gatherer::add_spec(const probes::Spec& spec,
                                                         uint32_t number) {
  auto events = std::make_shared<SpecEvents>(*this, spec, number);
  events_.add(number, events);
  return events;
}

void Gatherer::add_host_event(const collector::Origin& origin, const abi::HostEvent& event) {
  const std::optional<Allocation> allocation = host_.add(origin, event);
  if (rules_) evidence_.add(origin, event);
  for (Format* format : formats_) format->add_host_event(origin, event, allocation);
}

void Gatherer::add_clock(const collector::Origin& origin, const abi::ClockAlignment& clock) {
  host_.add(origin, clock);
  for (Format* format : formats_) format->add_clock(origin, clock);
}

void Gatherer::add_measurement(const collector::Origin& origin,
                               const abi::Measurement& measurement) {
  evidence_.add(origin, measurement);
  for (Format* format : formats_) format->add_measurement(origin, measurement);
}

void Gatherer::set_rules(RuleSet rules) {
  rules_ = std::move(rules);
  host_.leave_out_probed_times();
  for (Format* format : formats_) format->set_rules(*rules_);
}

void Gatherer::add_kept_events(SpecResults& spec, bool is_final) const {
  if (spec.is_written) return;
  const std::shared_ptr<SpecEvents> events = events_.at(spec.number);
  spec.unfinished = events->last.unfinished();
  for (size_t i = 0; i < spec.probes.size() && is_final; ++i) {
    spec.probes[i].first_events = events->first.of(i);
  }
}

void Gatherer::write_replaced(SpecResults spec) {
  spec.is_only = false;
  add_kept_events(spec, true);
  for (Format* format : formats_) format->write_replaced(spec);

  spec.keep_only_counts();
  const std::lock_guard lock(mutex_);
  replaced_.add(std::move(spec));
}

Results Gatherer::replaced_specs() const {
  const std::lock_guard lock(mutex_);
  return replaced_;
}

void Gatherer::write_snapshot(Results so_far) {
  for (SpecResults& spec : so_far.specs) add_kept_events(spec, false);
  for (Format* format : formats_) format->write_snapshot(so_far);
}

void Gatherer::finish(Results& results) {
  for (SpecResults& spec : results.specs) add_kept_events(spec, true);
  results.host = host_.totals();
  results.measured = measured();
  results.profiles = kernel_profiles(results.measured);
  if (rules_) add_verdict(results, *rules_);
  results.tables = tables_of(results);
  for (Format* format : formats_) format->finish(results);
}

}  // namespace ptxprobe
