#include "runtime/collector/checks/places.h"

#include "probes/glob.h"

namespace ptxprobe::collector {

std::string Place::line() const {
  const abi::Frame* frame = stack ? stack->caller() : nullptr;
  return frame != nullptr && frame->line != 0 ? probes::base_name(frame->place()) : "";
}

void Places::add(uint32_t number, Place place) {
  const std::lock_guard lock(mutex_);
  places_[number] = std::move(place);
}

void Places::add(abi::AddFlow flow) {
  const std::lock_guard lock(mutex_);
  sources_.emplace(flow.to, flow.from);
}

std::optional<Place> Places::find(uint32_t number) const {
  const std::lock_guard lock(mutex_);
  const auto found = places_.find(number);
  return found != places_.end() ? std::optional(found->second) : std::nullopt;
}

std::set<uint32_t> Places::sources_of(const abi::BufferNote& buffer) const {
  const std::lock_guard lock(mutex_);
  std::set<uint32_t> found;
  for (std::vector<uint32_t> left = {buffer.written_at, buffer.given_at}; !left.empty();) {
    const uint32_t place = left.back();
    left.pop_back();
    if (place == 0 || !found.insert(place).second) continue;
    for (auto [source, end] = sources_.equal_range(place); source != end; ++source)
      left.push_back(source->second);
  }
  return found;
}

}  // namespace ptxprobe::collector
