#include "report/first_events.h"

#include <algorithm>
#include <bit>

namespace ptxprobe::cli {
namespace {

constexpr WarpPosition kAfterAll = {.pid = UINT32_MAX, .launch = UINT64_MAX};

}  // namespace

/// Turns nearly every record away with one comparison and no lock.
class FirstEvents::Sink : public collector::RecordSink {
 public:
  Sink(FirstEvents& owner, collector::Origin origin)
      : owner_(owner), origin_(std::move(origin)), cutoffs_(owner.kept_.size(), kAfterAll) {}

  void take(const collector::Record& record) override {
    const auto [x, y, z] = record.block;
    const WarpPosition position{origin_.pid, record.launch, z, y, x, record.warp};
    WarpPosition& cutoff = cutoffs_.at(record.site().probe);
    if (position < cutoff) cutoff = owner_.offer(record, position, origin_);
  }
  void flush() override {}

 private:
  FirstEvents& owner_;
  collector::Origin origin_;
  std::vector<WarpPosition> cutoffs_;
};

std::unique_ptr<collector::RecordSink> FirstEvents::open(collector::Origin origin) {
  return std::make_unique<Sink>(*this, std::move(origin));
}

void FirstEvents::find_holders(KeptEvent& event, const collector::Origin& origin) const {
  if (allocations_ == nullptr || allocations_->empty()) return;
  for (const collector::CapturedValue& field : event.fields) {
    std::optional<Allocation>& holder = event.holders.emplace_back();
    const auto* address = field.is_list ? nullptr : std::get_if<uint64_t>(&field.elements.front());
    if (address != nullptr) holder = allocations_->find(origin, *address, event.position.launch);
  }
}

WarpPosition FirstEvents::offer(const collector::Record& record, WarpPosition position,
                                const collector::Origin& origin) {
  const std::lock_guard lock(mutex_);
  std::vector<KeptEvent>& kept = kept_[record.site().probe];
  size_t at = std::ranges::upper_bound(kept, position, {}, &KeptEvent::position) - kept.begin();
  uint32_t rank = 0;
  for (uint32_t lanes = record.lanes; lanes != 0 && at < kKept; lanes &= lanes - 1) {
    const auto added =
        kept.insert(kept.begin() + at++,
                    {position, static_cast<uint32_t>(std::countr_zero(lanes)),
                     record.source->table->kernel, record.site(), captured_values(record, rank++)});
    find_holders(*added, origin);
  }
  if (kept.size() < kKept) return kAfterAll;
  kept.resize(kKept);
  return kept.back().position;
}

}  // namespace ptxprobe::cli
