// Tracks which twins of a context may still have results in GPU memory, and so need a flush.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

namespace ptxprobe::agent {

struct TwinPart;

/// A stream of one context. The per-thread default stream is another one in each thread.
struct StreamKey {
  const void* handle = nullptr;
  uint64_t thread = 0;
  /// CUDA orders the legacy stream's work with that of all blocking streams.
  enum class Kind : uint8_t { NonBlocking, Blocking, Legacy } kind = Kind::NonBlocking;

  bool operator==(const StreamKey& other) const {
    return handle == other.handle && thread == other.thread;
  }
};

/// Launches are ordered by tickets, which grow and are drawn once the driver has taken the launch.
/// Not thread-safe.
class Backlog {
 public:
  /// What a flush that starts now has to fold.
  struct Snapshot {
    std::vector<std::shared_ptr<const TwinPart>> twins;
    uint64_t horizon = 0;  ///< All launches with earlier tickets are complete.
  };

  void begin_launch(const std::shared_ptr<const TwinPart>& twin) {
    streams_.reserve(streams_.size() + launching_ + 1);
    ++twins_.try_emplace(twin.get(), twin).first->second.launching;
    ++launching_;
  }

  /// Follows each begin_launch(), and cannot fail. `stream` is null if the launch was rejected.
  void end_launch(const TwinPart& twin, const StreamKey* stream, uint64_t ticket) {
    Launched& entry = twins_.find(&twin)->second;
    --entry.launching;
    --launching_;
    entry.last = latest_ = ticket;
    if (stream != nullptr) add({*stream, ticket, ticket});
  }

  /// The launches up to `ticket` are complete in `stream`, or in all streams if that is null.
  void complete(const StreamKey* stream, uint64_t ticket) {
    for (Running& running : streams_) {
      if (stream == nullptr || running.stream == *stream) {
        running.first = std::max(running.first, ticket + 1);
      }
    }
    std::erase_if(streams_, [](const Running& running) { return running.first > running.last; });
  }

  /// The stream is destroyed. Its handle may be reused, so only a wait for all completes its
  /// launches.
  void orphan(const StreamKey& stream) {
    const auto found = std::ranges::find(streams_, stream, &Running::stream);
    if (found == streams_.end()) return;
    const Running orphans{{.kind = found->stream.kind}, found->first, found->last};
    streams_.erase(found);
    add(orphans);
  }

  Snapshot snapshot() const {
    Snapshot result{.horizon = latest_ + 1};
    result.twins.reserve(twins_.size());
    for (const auto& [twin, entry] : twins_) result.twins.push_back(entry.twin);
    for (const Running& running : streams_)
      result.horizon = std::min(result.horizon, running.first);
    return result;
  }

  /// A flush that started after the snapshot has left nothing behind.
  void flushed(const Snapshot& snapshot) {
    std::erase_if(twins_, [&](const auto& entry) {
      return entry.second.launching == 0 && entry.second.last < snapshot.horizon;
    });
  }

  bool empty() const { return twins_.empty(); }
  bool has(const TwinPart& twin) const { return twins_.contains(&twin); }
  /// Whether any launch is not known to be complete.
  bool is_running() const { return launching_ != 0 || !streams_.empty(); }
  /// Whether work in the stream would wait for a launch that is not known to be complete.
  bool holds_up(const StreamKey& stream) const {
    return std::ranges::any_of(streams_, [&](const Running& running) {
      const auto [least, most] = std::minmax(stream.kind, running.stream.kind);
      return running.stream == stream ||
             (least == StreamKey::Kind::Blocking && most == StreamKey::Kind::Legacy);
    });
  }

 private:
  struct Launched {
    std::shared_ptr<const TwinPart> twin;
    uint32_t launching = 0;
    uint64_t last = 0;
  };
  struct Running {
    StreamKey stream;
    uint64_t first = 0;
    uint64_t last = 0;
  };

  void add(const Running& launches) {
    const auto found = std::ranges::find(streams_, launches.stream, &Running::stream);
    if (found == streams_.end()) {
      streams_.push_back(launches);
    } else {
      found->stream.kind = std::max(found->stream.kind, launches.stream.kind);
      found->first = std::min(found->first, launches.first);
      found->last = std::max(found->last, launches.last);
    }
  }

  std::unordered_map<const TwinPart*, Launched> twins_;
  std::vector<Running> streams_;
  uint32_t launching_ = 0;
  uint64_t latest_ = 0;
};

}  // namespace ptxprobe::agent
