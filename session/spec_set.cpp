#include "session/spec_set.h"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "recording/recorder.h"
#include "recording/stored_spec.h"

namespace ptxprobe::cli {

SpecSet::SpecSet(Services services, CompiledSpec first)
    : services_(services), present_(add(std::move(first), false)) {}

SpecHold SpecSet::add(CompiledSpec compiled, bool is_embedded) {
  const uint32_t number = compiled.text.sources.empty() ? 0 : ++last_number_;
  if (services_.trace != nullptr && number != 0) {
    trace::Spec stored = stored_spec(compiled.text.sources, compiled.text.overrides, compiled.spec);
    stored.number = number;
    stored.is_embedded = is_embedded;
    services_.trace->writer().define(stored);
  }
  SpecHold spec(new RunSpec(services_, number, std::move(compiled), is_embedded),
                [this](RunSpec* unused) { retire(*std::unique_ptr<RunSpec>(unused)); });
  std::erase_if(all_, [](const std::weak_ptr<RunSpec>& each) { return each.expired(); });
  if (number != 0) all_.push_back(spec);
  return spec;
}

void SpecSet::retire(RunSpec& spec) const try {
  if (spec.number() == 0 || !spec.is_replaced() || !spec.coverage().has_seen_a_launch()) return;
  SpecResults results = spec.final_results();
  results.is_only = false;
  const Sections sections = spec.render(results);
  services_.report.write(sections);
  services_.remarks.keep(std::move(results.summary));
} catch (const std::exception& error) {
  services_.collector.add_gap(fmt::format("spec {}: {}", spec.number(), error.what()));
}

SpecHold SpecSet::present() const {
  const std::lock_guard lock(mutex_);
  return is_on_ ? present_ : nullptr;
}

SpecHold SpecSet::embedded(const injector::Manifest& manifest) {
  SpecText text{manifest.sources, manifest.overrides};
  const std::lock_guard lock(mutex_);
  for (const SpecHold& spec : embedded_) {
    if (spec->text().means_the_same_as(text)) return spec;
  }
  return embedded_.emplace_back(add({std::move(text), injector::spec_of(manifest)}, true));
}

SpecText SpecSet::present_text() const {
  const std::lock_guard lock(mutex_);
  return present_->text();
}

uint32_t SpecSet::load(CompiledSpec compiled) {
  const std::lock_guard turn(turn_);
  note_rates_used();
  SpecHold replaced;  // Let go after the mutex, as that may write its results.
  const std::lock_guard lock(mutex_);
  replaced = std::exchange(present_, add(std::move(compiled), false));
  replaced->mark_replaced();
  // In this order, and before any twin of the new spec is made, each twin gets its own rates.
  services_.collector.outdate_twins();
  services_.collector.set_sample_rates({});
  return present_->number();
}

void SpecSet::set_on(bool is_on) {
  const std::lock_guard turn(turn_);
  const std::lock_guard lock(mutex_);
  if (std::exchange(is_on_, is_on) != is_on) services_.collector.outdate_twins();
}

void SpecSet::set_rate(const std::string& probe, uint32_t rate) {
  const std::lock_guard turn(turn_);
  const std::vector<probes::Probe>& probes = present_->spec().probes;
  const auto found = std::ranges::find(probes, probe, &probes::Probe::name);
  if (found == probes.end()) {
    std::string names;
    for (const probes::Probe& each : probes) names += (names.empty() ? "" : ", ") + each.name;
    throw std::runtime_error(
        fmt::format("there is no probe '{}' whose rate can be changed; {}", probe,
                    names.empty() ? "no spec is loaded" : "the loaded spec has: " + names));
  }
  note_rates_used();
  present_->set_rate(found - probes.begin(), rate);
}

void SpecSet::note_rates_used() {
  uint64_t probed = 0;
  for (const auto& [kind, launches] : services_.collector.collected().launches) {
    if (kind.outcome == abi::Outcome::Probed) probed += launches;
  }
  if (std::exchange(probed_launches_, probed) != probed) present_->note_rates_used();
}

std::vector<SpecHold> SpecSet::alive() const {
  std::vector<SpecHold> specs;
  const std::lock_guard lock(mutex_);
  for (const std::weak_ptr<RunSpec>& each : all_) {
    if (SpecHold spec = each.lock()) specs.push_back(std::move(spec));
  }
  return specs;
}

Status SpecSet::status_of(std::vector<SpecSummary> summaries) const {
  const collector::Collected collected = services_.collector.collected();
  const auto is_named = [&](const std::string& kernel) {
    return present_->coverage().probes_of(kernel).any();
  };
  return {services_.remarks.results(std::move(summaries), collected, is_named),
          is_on_,
          std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count(),
          {collected.processes.begin(), collected.processes.end()}};
}

Status SpecSet::status() {
  const std::lock_guard turn(turn_);
  note_rates_used();
  const std::vector<SpecHold> specs = alive();
  std::vector<SpecSummary> summaries;
  summaries.reserve(specs.size());
  for (const SpecHold& spec : specs) summaries.push_back(spec->results_so_far().summary);
  return status_of(std::move(summaries));
}

void SpecSet::write_snapshot() {
  const std::lock_guard turn(turn_);
  note_rates_used();
  // Held to the end, so that no spec's snapshot comes after its totals.
  const std::vector<SpecHold> specs = alive();
  Sections sections;
  for (const SpecHold& spec : specs) sections += spec->render(spec->results_so_far());
  services_.report.write_snapshot(sections, status_of({}));
}

uint64_t SpecSet::write_checkpoint() {
  const std::lock_guard turn(turn_);
  note_rates_used();
  const std::vector<SpecHold> specs = alive();  // Held to the end, as for a snapshot.
  std::vector<SpecResults> results;
  results.reserve(specs.size());
  for (const SpecHold& spec : specs) results.push_back(spec->results_so_far());
  Results so_far = status_of({}).so_far;
  so_far.warnings = services_.remarks.warnings();
  return services_.trace->checkpoint(results, so_far);
}

void SpecSet::visit_so_far(
    const std::function<void(const probes::Spec&, const SpecResults&)>& visit) {
  const std::lock_guard turn(turn_);
  note_rates_used();
  for (const SpecHold& spec : alive()) visit(spec->spec(), spec->results_so_far());
}

SpecSet::Ending SpecSet::finish() {
  const std::lock_guard turn(turn_);
  note_rates_used();
  const std::vector<SpecHold> specs = alive();
  Sections sections;
  std::vector<SpecSummary> summaries;
  for (const SpecHold& spec : specs) {
    SpecResults results = spec->final_results();
    results.is_only = last_number_ == 1;
    sections += spec->render(results);
    summaries.push_back(std::move(results.summary));
  }
  return {std::move(sections), status_of(std::move(summaries)).so_far};
}

}  // namespace ptxprobe::cli
