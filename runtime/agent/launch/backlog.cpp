#include "runtime/agent/launch/backlog.h"

#include <algorithm>

namespace ptxprobe::agent {

void Backlog::begin_launch(const std::shared_ptr<LoadedTwin>& twin) {
  streams_.reserve(streams_.size() + launching_ + 1);
  auto entry = std::ranges::find(twins_, twin, &Launched::twin);
  if (entry == twins_.end()) entry = twins_.insert(entry, {twin});
  ++entry->launching;
  ++launching_;
}

void Backlog::end_launch(const LoadedTwin& twin, const StreamKey* stream, uint64_t ticket) {
  const auto entry =
      std::ranges::find(twins_, &twin, [](const Launched& each) { return each.twin.get(); });
  --entry->launching;
  --launching_;
  entry->last = latest_ = ticket;
  if (stream != nullptr) add({*stream, ticket, ticket});
}

void Backlog::complete(const StreamKey* stream, uint64_t ticket) {
  for (Running& running : streams_) {
    if (stream == nullptr || running.stream == *stream) {
      running.first = std::max(running.first, ticket + 1);
    }
  }
  std::erase_if(streams_, [](const Running& running) { return running.first > running.last; });
}

void Backlog::orphan(const StreamKey& stream) {
  const auto found = std::ranges::find(streams_, stream, &Running::stream);
  if (found == streams_.end()) return;
  const Running orphans{{}, found->first, found->last};
  streams_.erase(found);
  add(orphans);
}

Backlog::Snapshot Backlog::snapshot() const {
  Snapshot result{.horizon = latest_ + 1};
  for (const Launched& entry : twins_) result.twins.push_back(entry.twin);
  for (const Running& running : streams_) result.horizon = std::min(result.horizon, running.first);
  return result;
}

void Backlog::flushed(const Snapshot& snapshot) {
  std::erase_if(twins_, [&](const Launched& entry) {
    return entry.launching == 0 && entry.last < snapshot.horizon;
  });
}

bool Backlog::is_running(const StreamKey& stream) const {
  return std::ranges::find(streams_, stream, &Running::stream) != streams_.end();
}

void Backlog::add(const Running& launches) {
  const auto found = std::ranges::find(streams_, launches.stream, &Running::stream);
  if (found == streams_.end()) {
    streams_.push_back(launches);
  } else {
    found->first = std::min(found->first, launches.first);
    found->last = std::max(found->last, launches.last);
  }
}

}  // namespace ptxprobe::agent
