#include "recording/replay.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <list>
#include <map>
#include <set>
#include <span>
#include <stdexcept>
#include <utility>

#include "recording/format/little_endian.h"
#include "recording/replayed_run.h"
#include "support/text.h"

namespace ptxprobe::recording {
namespace {

/// A pipe may never end. This is more than any one damaged chunk can take.
constexpr uint64_t kMostDamageInPipes = 2 * trace::kMaxPayloadBytes;

/// Nothing if it can't be told without using the input up.
std::optional<std::string> host_of(const TraceInput& input) try {
  if (!input.can_reopen) return {};
  trace::ChunkReader reader(input.open());
  const std::optional<trace::Chunk> first = reader.next();
  if (!first || !trace::is_readable(first->version) || first->type != trace::Run::kType) return {};
  return trace::decode<trace::Run>(first->payload).host;
} catch (const trace::FormatError&) {
  return {};
}

bool may_have_several_hosts(const std::vector<TraceInput>& inputs) {
  if (inputs.size() < 2) return false;
  std::set<std::optional<std::string>> hosts;
  for (const TraceInput& input : inputs) hosts.insert(host_of(input));
  return hosts.size() > 1 || hosts.contains(std::nullopt);
}

class Replay {
 public:
  Replay(const std::vector<TraceInput>& inputs, Format& format, const ReplayHooks& hooks)
      : hooks_(hooks),
        is_alone_(inputs.size() == 1),
        gatherer_({&format}),
        merger_(gatherer_, may_have_several_hosts(inputs)) {}

  void read(const TraceInput& input) {
    trace::ChunkReader reader(input.open(), input.can_reopen ? UINT64_MAX : kMostDamageInPipes);
    std::set<uint64_t> found;
    bool may_search = input.can_reopen;
    std::optional<uint16_t> other_version;
    while (const std::optional<trace::Chunk> chunk = reader.next()) {
      if (!trace::is_readable(chunk->version)) {
        other_version = chunk->version;
        continue;
      }
      ReplayedRun& run = run_numbered(chunk->run, input);
      found.insert(chunk->run);
      run.take(*chunk, [&] {
        if (std::exchange(may_search, false)) search(input);
      });
      hooks_.progress(bytes_before_ + reader.offset());
    }
    bytes_before_ += reader.offset();
    for (const uint64_t number : found) by_number_.at(number)->close_sinks();

    const trace::Damage& damage = reader.damage();
    if (other_version) {
      gaps_.push_back(fmt::format("{} is in format {}, which {}", input.name, *other_version,
                                  *other_version > trace::kVersion
                                      ? "only a later ptxprobe can read"
                                      : "no release of ptxprobe wrote"));
    } else if (found.empty()) {
      gaps_.push_back(input.name + (reader.offset() == 0
                                        ? " is empty"
                                        : " is not a trace, or nothing in it is intact"));
    }
    if (!found.empty() && damage.bytes != 0) {
      gaps_.push_back(fmt::format("{} has {} damaged or cut short, in {} from byte {}", input.name,
                                  counted(damage.bytes, "byte that is", "bytes that are"),
                                  counted(damage.places, "place"), damage.first_offset));
    }
    if (damage.was_given_up) {
      gaps_.push_back(
          fmt::format("{} was read no further after {} MiB with nothing intact (a named file is "
                      "read to its end)",
                      input.name, kMostDamageInPipes >> 20));
    }
  }

  Results finish() {
    if (runs_.empty()) throw std::runtime_error(fmt::format("{}", fmt::join(gaps_, "; ")));
    Results results{.warnings = of_all_runs(&ReplayedRun::warnings),
                    .gaps = of_all_runs(&ReplayedRun::gaps)};
    results.gaps.insert(results.gaps.begin(), gaps_.begin(), gaps_.end());
    for (ReplayedRun& run : runs_) run.finish(results);
    hooks_.end();
    merger_.finish(results);
    for (SpecResults& spec : results.specs) spec.keep_only_counts();
    return results;
  }

 private:
  ReplayedRun& run_numbered(uint64_t number, const TraceInput& input) {
    if (runs_.empty()) hooks_.begin();
    ReplayedRun*& run = by_number_[number];
    if (run == nullptr) run = &runs_.emplace_back(merger_, input.name, is_alone_ && runs_.empty());
    return *run;
  }

  /// For all its runs at once, so that no input is read more than twice.
  void search(const TraceInput& input) {
    trace::ChunkReader reader(input.open());
    while (const std::optional<trace::Chunk> chunk = reader.next()) {
      if (trace::is_readable(chunk->version)) run_numbered(chunk->run, input).define(*chunk);
    }
  }

  /// Each message once. With several runs, it says which it is from.
  std::vector<std::string> of_all_runs(std::vector<std::string> (ReplayedRun::*of)() const) const {
    if (runs_.size() == 1) return (runs_.front().*of)();
    std::vector<std::string> messages;
    std::map<std::string, std::vector<std::string>> names;
    for (const ReplayedRun& run : runs_) {
      for (const std::string& message : (run.*of)()) {
        if (!names.contains(message)) messages.push_back(message);
        names[message].push_back(run.name());
      }
    }
    for (std::string& message : messages) {
      const std::vector<std::string>& whose = names.at(message);
      message = whose.size() == runs_.size()
                    ? "in each trace: " + message
                    : fmt::format("in {}: {}", fmt::join(whose, " and in "), message);
    }
    return messages;
  }

  const ReplayHooks& hooks_;
  const bool is_alone_;
  Gatherer gatherer_;
  Merger merger_;
  std::list<ReplayedRun> runs_;
  std::map<uint64_t, ReplayedRun*> by_number_;
  std::vector<std::string> gaps_;  ///< Of the inputs as files.
  uint64_t bytes_before_ = 0;
};

}  // namespace

TraceInput trace_in_memory(std::string_view bytes, std::string name) {
  return {std::move(name), [bytes] {
            return [rest = bytes](std::span<char> buffer) mutable {
              const size_t size = rest.copy(buffer.data(), buffer.size());
              rest.remove_prefix(size);
              return size;
            };
          }};
}

Results replay(const std::vector<TraceInput>& inputs, Format& format, const ReplayHooks& hooks) {
  Replay replay(inputs, format, hooks);
  for (const TraceInput& input : inputs) replay.read(input);
  return replay.finish();
}

}  // namespace ptxprobe::recording
