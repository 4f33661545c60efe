// Tracks which twins of a context may still have results in GPU memory, and so need a flush.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

namespace ptxprobe::agent {

struct LoadedTwin;

/// A stream of one context. The per-thread default stream is another one in each thread.
struct StreamKey {
  const void* handle = nullptr;
  uint64_t thread = 0;

  bool operator==(const StreamKey&) const = default;
};

/// Launches are ordered by tickets, which grow and are drawn once the driver has taken the launch.
/// Not thread-safe.
class Backlog {
 public:
  /// What a flush that starts now has to fold.
  struct Snapshot {
    std::vector<std::shared_ptr<LoadedTwin>> twins;
    uint64_t horizon = 0;  ///< All launches with earlier tickets are complete.
  };

  void begin_launch(const std::shared_ptr<LoadedTwin>& twin);
  /// Follows each begin_launch(), and cannot fail. `stream` is null if the launch was rejected.
  void end_launch(const LoadedTwin& twin, const StreamKey* stream, uint64_t ticket);

  /// The launches up to `ticket` are complete in `stream`, or in all streams if that is null.
  void complete(const StreamKey* stream, uint64_t ticket);
  /// The stream is destroyed. Its handle may be reused, so only a wait for all completes its
  /// launches.
  void orphan(const StreamKey& stream);

  Snapshot snapshot() const;
  /// A flush that started after the snapshot has left nothing behind.
  void flushed(const Snapshot& snapshot);

  bool empty() const { return twins_.empty(); }
  /// Whether any launch is not known to be complete.
  bool is_running() const { return launching_ != 0 || !streams_.empty(); }
  bool is_running(const StreamKey& stream) const;

 private:
  struct Launched {
    std::shared_ptr<LoadedTwin> twin;
    uint32_t launching = 0;
    uint64_t last = 0;
  };
  struct Running {
    StreamKey stream;
    uint64_t first = 0;
    uint64_t last = 0;
  };

  void add(const Running& launches);

  std::vector<Launched> twins_;
  std::vector<Running> streams_;
  uint32_t launching_ = 0;
  uint64_t latest_ = 0;
};

}  // namespace ptxprobe::agent
