#include "report/flight/last_events.h"

#include <algorithm>
#include <bit>
#include <span>
#include <unordered_map>

#include "runtime/abi/site_table.h"

namespace ptxprobe::cli {
namespace {

using collector::Record;

/// Twins from `ptxprobe rewrite` write no marks, and a lane may report its exit after the last lane
/// has written one.
bool is_followed_by_end_mark(const collector::EmitterInfo& info) {
  return info.emitter->site.at != "kernel.exit" &&
         std::ranges::any_of(info.table->emitters, abi::is_end_mark, &abi::Emitter::site);
}

}  // namespace

std::vector<collector::CapturedValue> LastEvent::fields(uint32_t rank) const {
  const size_t count = words.size() / std::popcount(lanes);
  return collector::read_captures(source->emitter.captures,
                                  std::span(words).subspan(rank * count, count), phase);
}

class LastEvents::Sink : public collector::RecordSink {
 public:
  Sink(LastEvents& events, const collector::Origin& origin,
       std::unique_ptr<collector::RecordSink> next)
      : events_(events), pid_(origin.pid), device_(origin.device), next_(std::move(next)) {}

  void take(const Record& record) override {
    const auto [x, y, z] = record.block;
    const WarpName warp{pid_, device_, record.launch, z, y, x, record.warp};
    if (abi::is_end_mark(record.site())) return events_.end(warp);
    if (const auto& source = source_of(*record.source)) events_.note(warp, record, source);
    next_->take(record);
  }

  void flush() override { next_->flush(); }

  void forget() override {
    sources_.clear();
    next_->forget();
  }

 private:
  /// Null if its records say nothing of where a warp is.
  const std::shared_ptr<const EventSource>& source_of(const collector::EmitterInfo& info) {
    const auto [entry, is_new] = sources_.try_emplace(info.number);
    if (is_new && is_followed_by_end_mark(info)) {
      entry->second = std::make_shared<EventSource>(EventSource{info.table->kernel, *info.emitter});
    }
    return entry->second;
  }

  LastEvents& events_;
  uint32_t pid_;
  uint32_t device_;
  std::unique_ptr<collector::RecordSink> next_;
  std::unordered_map<uint32_t, std::shared_ptr<const EventSource>> sources_;  ///< By emitter.
};

std::unique_ptr<collector::RecordSink> LastEvents::open(
    const collector::Origin& origin, std::unique_ptr<collector::RecordSink> next) {
  return std::make_unique<Sink>(*this, origin, std::move(next));
}

UnfinishedWarps LastEvents::unfinished() const {
  const std::lock_guard lock(mutex_);
  return unfinished_;
}

void LastEvents::note(const WarpName& warp, const Record& record,
                      const std::shared_ptr<const EventSource>& source) {
  const uint32_t count = record.source->word_count;
  const uint32_t lanes = std::popcount(record.lanes);
  LastEvent event{source, record.lanes, std::vector<uint64_t>(size_t{lanes} * count),
                  std::string(record.phase)};
  for (size_t i = 0; i < event.words.size(); ++i) {
    event.words[i] = record.columns[i % count].at(i / count);
  }

  const std::lock_guard lock(mutex_);
  // The earlier one goes even if there is no room for this one, since it is not the last.
  if (const auto old = unfinished_.warps.extract(warp)) words_ -= old.mapped().words.size();
  if (unfinished_.warps.size() == kMaxWarps || words_ + event.words.size() > kMaxWords) {
    ++unfinished_.omitted;
    return;
  }
  words_ += event.words.size();
  unfinished_.warps.emplace(warp, std::move(event));
}

void LastEvents::end(const WarpName& warp) {
  const std::lock_guard lock(mutex_);
  if (const auto old = unfinished_.warps.extract(warp)) words_ -= old.mapped().words.size();
}

}  // namespace ptxprobe::cli
