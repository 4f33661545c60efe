#include "results/kept_events.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <span>
#include <unordered_map>

#include "runtime/abi/site_table.h"

namespace ptxprobe {
namespace {

/// Twins from `ptxprobe rewrite` write no marks, and a lane may report its exit after the last lane
/// has written one.
bool is_followed_by_end_mark(const collector::EmitterInfo& info) {
  return info.emitter->site.at != "kernel.exit" &&
         std::ranges::any_of(info.table->emitters, abi::is_end_mark, &abi::Emitter::site);
}

}  // namespace

std::string WarpId::block_text() const {
  return fmt::format("{},{},{}", block_x, block_y, block_z);
}

WarpId FirstEvents::offer(const collector::Origin& origin, const collector::Record& record) {
  const WarpId warp = WarpId::of(origin, record);
  const std::lock_guard lock(mutex_);
  std::vector<KeptEvent>& kept = kept_[record.site().probe];
  size_t at = std::ranges::upper_bound(kept, warp, {}, &KeptEvent::warp) - kept.begin();
  uint32_t rank = 0;
  for (uint32_t lanes = record.lanes; lanes != 0 && at < kKept; lanes &= lanes - 1) {
    KeptEvent event{warp, static_cast<uint32_t>(std::countr_zero(lanes)),
                    record.source->table->kernel, record.site(), captured_values(record, rank++)};
    for (const collector::CapturedValue& field : event.fields) {
      const auto* address = field.is_list ? nullptr : std::get_if<uint64_t>(&field.elements[0]);
      event.allocations.push_back(
          address != nullptr ? allocations_.find(origin, *address, warp.launch) : std::nullopt);
    }
    kept.insert(kept.begin() + at++, std::move(event));
  }
  if (kept.size() < kKept) return kAfterAll;
  kept.resize(kKept);
  return kept.back().warp;
}

std::vector<KeptEvent> FirstEvents::of(size_t probe) const {
  const std::lock_guard lock(mutex_);
  return kept_.at(probe);
}

std::vector<collector::CapturedValue> LastEvent::fields(uint32_t rank) const {
  const size_t count = words.size() / std::popcount(lanes);
  return collector::read_captures(source->emitter.captures,
                                  std::span(words).subspan(rank * count, count), phase);
}

class LastEvents::Sink : public collector::RecordSink {
 public:
  Sink(LastEvents& events, collector::Origin origin, std::unique_ptr<collector::RecordSink> next)
      : events_(events), origin_(std::move(origin)), next_(std::move(next)) {}

  void take(const collector::Record& record) override {
    const WarpId warp = WarpId::of(origin_, record);
    if (abi::is_end_mark(record.site())) return events_.replace(warp, std::nullopt);
    if (const auto& source = source_of(*record.source)) {
      const size_t count = record.source->word_count;
      std::vector<uint64_t> words(count * std::popcount(record.lanes));
      for (size_t i = 0; i < words.size(); ++i) words[i] = record.columns[i % count].at(i / count);
      events_.replace(warp, {{source, record.lanes, std::move(words), std::string(record.phase)}});
    }
    next_->take(record);
  }

  void flush() override { next_->flush(); }

  void forget() override {
    sources_.clear();
    next_->forget();
  }

 private:
  using Source = std::shared_ptr<const LastEvent::Source>;

  /// Null if its records say nothing of where a warp is.
  const Source& source_of(const collector::EmitterInfo& info) {
    const auto [entry, is_new] = sources_.try_emplace(info.number);
    if (is_new && is_followed_by_end_mark(info)) {
      entry->second.reset(new LastEvent::Source{info.table->kernel, *info.emitter});
    }
    return entry->second;
  }

  LastEvents& events_;
  collector::Origin origin_;
  std::unique_ptr<collector::RecordSink> next_;
  std::unordered_map<uint32_t, Source> sources_;  ///< By emitter.
};

std::unique_ptr<collector::RecordSink> LastEvents::open(
    const collector::Origin& origin, std::unique_ptr<collector::RecordSink> next) {
  return std::make_unique<Sink>(*this, origin, std::move(next));
}

UnfinishedWarps LastEvents::unfinished() const {
  const std::lock_guard lock(mutex_);
  return unfinished_;
}

void LastEvents::replace(const WarpId& warp, std::optional<LastEvent> event) {
  const std::lock_guard lock(mutex_);
  // The earlier one goes even if there is no room for this one, since it is not the last.
  if (const auto old = unfinished_.warps.extract(warp)) words_ -= old.mapped().words.size();
  if (!event) return;
  if (unfinished_.warps.size() == kMaxWarps || words_ + event->words.size() > kMaxWords) {
    ++unfinished_.omitted;
    return;
  }
  words_ += event->words.size();
  unfinished_.warps.emplace(warp, std::move(*event));
}

}  // namespace ptxprobe
