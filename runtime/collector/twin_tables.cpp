#include "runtime/collector/twin_tables.h"

#include <ranges>
#include <stdexcept>

#include "probes/placeholders.h"
#include "runtime/collector/captures.h"
#include "runtime/collector/ledger.h"

namespace ptxprobe::collector {

namespace {

/// Gives an emitter what its launch's stack decides.
void attribute(abi::Emitter& emitter, const TwinEntry& twin, const Attribution& attribution) {
  abi::Site& site = emitter.site;
  const bool is_placed = site.chain != abi::kNoChain && twin.ledger;
  site.stack = attribution.stack_at(twin.table, site.chain, site.opcode);
  for (size_t i = 0; i < emitter.captures.size(); ++i) {
    abi::Capture& capture = emitter.captures[i];
    const Shown shown = is_placed ? twin.ledger->shown_capture(site.probe, i) : Shown::Other;
    capture.constant = attribution.fill(std::move(capture.constant), shown, site.stack);
    for (std::string& choice : capture.choices) {
      if (probes::is_placeholder(choice)) choice = attribution.texts.at(choice);
    }
  }
}

void count_runs(std::vector<EmitterInfo>& emitters) {
  const EmitterInfo* next = nullptr;
  for (EmitterInfo& own : std::views::reverse(emitters)) {
    const bool goes_on = next != nullptr && next->emitter->site.probe == own.emitter->site.probe;
    own.run = goes_on ? next->run + 1 : 1;
    if (own.has_one_word()) own.one_word_run = goes_on ? next->one_word_run + 1 : 1;
    next = &own;
  }
}

}  // namespace

TwinNumbers TwinTables::add(abi::SiteTable table, std::shared_ptr<Ledger> ledger,
                            Attribution attribution) {
  for (const abi::Emitter& emitter : table.emitters) {
    if (word_count(emitter.captures) > abi::kMaxRecordWords) {
      throw std::invalid_argument("a site captures more words than a record holds");
    }
  }
  auto entry = std::make_unique<TwinEntry>(TwinEntry{std::move(table), std::move(ledger)});
  const std::lock_guard lock(mutex_);
  const TwinNumbers numbers{next_.twin, add_part(*entry, 0, std::move(attribution))};
  twins_[next_.twin++] = std::move(entry);
  return numbers;
}

uint32_t TwinTables::split(uint32_t twin, uint32_t stack, Attribution attribution) {
  const std::lock_guard lock(mutex_);
  return add_part(*twins_.at(twin), stack, std::move(attribution));
}

uint32_t TwinTables::add_part(TwinEntry& twin, uint32_t stack, Attribution attribution) {
  const abi::SiteTable& whole = twin.table;
  if (next_.twin == UINT32_MAX || whole.emitters.size() > UINT32_MAX - next_.first_emitter) {
    throw std::length_error("the process has used up the numbers for its probed sites");
  }
  const auto [entry, is_new] = twin.parts.try_emplace(stack, TwinPart{std::move(attribution)});
  TwinPart& part = entry->second;
  if (whole.emitters.empty()) return next_.first_emitter;
  if (!is_new) return part.emitters.front().number;
  part.table = {whole.kernel, whole.probes, whole.sites, whole.emitters};
  for (abi::Emitter& emitter : part.table.emitters) {
    attribute(emitter, twin, part.attribution);
    part.emitters.push_back({next_.first_emitter++,
                             static_cast<uint32_t>(word_count(emitter.captures)), &part.table,
                             &emitter, twin.ledger.get(), phase_columns(emitter.captures)});
  }
  count_runs(part.emitters);
  for (const EmitterInfo& emitter : part.emitters) emitters_[emitter.number] = &emitter;
  return part.emitters.front().number;
}

const TwinPart* TwinTables::find_part(uint32_t twin, uint32_t stack) const {
  const std::lock_guard lock(mutex_);
  const auto found = twins_.find(twin);
  if (found == twins_.end()) return nullptr;
  const auto part = found->second->parts.find(stack);
  return part != found->second->parts.end() ? &part->second : nullptr;
}

const TwinEntry* TwinTables::find_twin(uint32_t twin) const {
  const std::lock_guard lock(mutex_);
  const auto found = twins_.find(twin);
  return found != twins_.end() ? found->second.get() : nullptr;
}

const EmitterInfo* TwinTables::find_emitter(uint32_t number) const {
  const std::lock_guard lock(mutex_);
  const auto found = emitters_.find(number);
  return found != emitters_.end() ? found->second : nullptr;
}

std::unique_ptr<TwinEntry> TwinTables::remove(uint32_t twin) {
  const std::lock_guard lock(mutex_);
  std::unique_ptr<TwinEntry> entry = std::move(twins_.at(twin));
  twins_.erase(twin);
  for (const auto& [stack, part] : entry->parts) {
    for (const EmitterInfo& emitter : part.emitters) emitters_.erase(emitter.number);
  }
  return entry;
}

}  // namespace ptxprobe::collector
