#include "session/spec_set.h"

#include <fmt/core.h>
#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "recording/stored_spec.h"

namespace ptxprobe::session {

SpecSet::SpecSet(Services services, CompiledSpec first)
    : services_(services), present_(add(std::move(first), false)) {}

SharedSpec SpecSet::add(CompiledSpec compiled, bool is_embedded) {
  const uint32_t number = compiled.text.sources.empty() ? 0 : ++last_number_;
  if (services_.trace != nullptr && number != 0) {
    trace::Spec stored =
        recording::stored_spec(compiled.text.sources, compiled.text.overrides, compiled.spec);
    stored.number = number;
    stored.is_embedded = is_embedded;
    services_.trace->writer().define(stored);
  }
  SharedSpec spec(new RunSpec(services_, number, std::move(compiled), is_embedded),
                  [this](RunSpec* unused) { retire(*std::unique_ptr<RunSpec>(unused)); });
  std::erase_if(all_, [](const std::weak_ptr<RunSpec>& each) { return each.expired(); });
  if (number != 0) all_.push_back(spec);
  return spec;
}

void SpecSet::retire(RunSpec& spec) const try {
  if (spec.number() == 0 || !spec.is_replaced() || !spec.matches().has_seen_a_launch()) return;
  services_.gatherer.write_replaced(spec.final_results());
} catch (const std::exception& error) {
  services_.collector.add_gap(fmt::format("spec {}: {}", spec.number(), error.what()));
}

SharedSpec SpecSet::present() const {
  const std::lock_guard lock(mutex_);
  return is_on_ ? present_ : nullptr;
}

SharedSpec SpecSet::embedded(const injector::Manifest& manifest) {
  SpecText text{manifest.sources, manifest.overrides};
  const std::lock_guard lock(mutex_);
  for (const SharedSpec& spec : embedded_) {
    if (spec->text().means_the_same_as(text)) return spec;
  }
  return embedded_.emplace_back(add({std::move(text), injector::spec_of(manifest)}, true));
}

SpecText SpecSet::present_text() const {
  const std::lock_guard lock(mutex_);
  return present_->text();
}

uint32_t SpecSet::load(CompiledSpec compiled) {
  const std::lock_guard change(change_mutex_);
  note_rates_used();
  SharedSpec replaced;  // Let go after the mutex, as that may write its results.
  const std::lock_guard lock(mutex_);
  replaced = std::exchange(present_, add(std::move(compiled), false));
  replaced->mark_replaced();
  // In this order, and before any twin of the new spec is made, each twin gets its own rates.
  services_.collector.outdate_twins();
  services_.collector.set_sample_rates({});
  return present_->number();
}

void SpecSet::set_on(bool is_on) {
  const std::lock_guard change(change_mutex_);
  const std::lock_guard lock(mutex_);
  if (std::exchange(is_on_, is_on) != is_on) services_.collector.outdate_twins();
}

void SpecSet::set_rate(const std::string& probe, uint32_t rate) {
  const std::lock_guard change(change_mutex_);
  const std::vector<probes::Probe>& probes = present_->spec().probes;
  const auto found = std::ranges::find(probes, probe, &probes::Probe::name);
  if (found == probes.end()) {
    std::string names;
    for (const probes::Probe& each : probes) names += (names.empty() ? "" : ", ") + each.name;
    throw std::runtime_error(
        fmt::format("there is no probe '{}' whose rate can be changed; {}", probe,
                    names.empty() ? "no spec is loaded" : "the loaded spec has: " + names));
  }
  if (found->check)
    throw std::runtime_error(fmt::format("the check of '{}' cannot be sampled", probe));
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

std::vector<SharedSpec> SpecSet::alive() const {
  std::vector<SharedSpec> specs;
  const std::lock_guard lock(mutex_);
  for (const std::weak_ptr<RunSpec>& each : all_) {
    if (SharedSpec spec = each.lock()) specs.push_back(std::move(spec));
  }
  return specs;
}

void SpecSet::add_run(Results& results) const {
  for (SpecResults& spec : services_.gatherer.replaced_specs().specs) results.add(std::move(spec));
  services_.notes.add_to(results, services_.collector.collected(), [&](const std::string& kernel) {
    try {
      return present_->matches().probes_of(kernel).any();
    } catch (const std::runtime_error&) {
      return true;  // Its pattern is too costly to match, which is a gap already.
    }
  });
  results.measured = services_.gatherer.measured();
  results.is_on = is_on_;
  results.seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
}

void SpecSet::with_results(const std::function<void(const Results&)>& use) {
  const std::lock_guard change(change_mutex_);
  note_rates_used();
  // Held to the end, so that no spec's snapshot is written after its totals.
  const std::vector<SharedSpec> specs = alive();
  Results so_far;
  for (const SharedSpec& spec : specs) so_far.add(spec->results_so_far());
  add_run(so_far);
  use(so_far);
}

void SpecSet::write_snapshot() {
  with_results([this](const Results& so_far) { services_.gatherer.write_snapshot(so_far); });
}

Results SpecSet::final_results() {
  const std::lock_guard change(change_mutex_);
  note_rates_used();
  Results results;
  for (const SharedSpec& spec : alive()) results.add(spec->final_results());
  for (SpecResults& spec : results.specs) spec.is_only = last_number_ == 1;
  add_run(results);
  const RunOptions& options = services_.options;
  services_.notes.add_final_warnings(results, options);
  return results;
}

}  // namespace ptxprobe::session
