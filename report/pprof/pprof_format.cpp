// GPU time by call stack, as the protocol buffer that pprof reads.
#include <map>
#include <ranges>

#include "probes/glob.h"
#include "report/formats.h"
#include "report/protobuf.h"
#include "results/profile.h"
#include "support/terminal.h"
#include "support/text.h"

namespace ptxprobe::report {
namespace {

// Field numbers, as in pprof's proto/profile.proto.
enum class Profile : uint8_t {
  SampleType = 1,
  Sample = 2,
  Location = 4,
  Function = 5,
  StringTable = 6,
  DurationNanos = 10
};
enum class ValueType : uint8_t { Type = 1, Unit = 2 };
enum class Sample : uint8_t { LocationId = 1, Value = 2 };
enum class Place : uint8_t { Id = 1, Line = 4 };
enum class Line : uint8_t { FunctionId = 1, Line = 2 };
enum class Function : uint8_t { Id = 1, Name = 2, Filename = 4 };

class ProfileWriter {
 public:
  std::string write(const Results& results) {
    text("");
    // pprof shows the last by default.
    for (const auto& [type, unit] : {std::pair("calls", "count"), {"gpu_time", "nanoseconds"}}) {
      std::string out;
      Protobuf<ValueType>(out)
          .number(ValueType::Type, text(type))
          .number(ValueType::Unit, text(unit));
      profile_.bytes(Profile::SampleType, out);
    }
    for (const ProfileSample& sample : profile_of(results)) add(sample);
    profile_.number(Profile::DurationNanos, results.host.span);
    return std::move(bytes_);
  }

 private:
  // Each of these writes its entry at the first use.
  int64_t text(const std::string& own) {
    const auto [entry, is_new] = texts_.try_emplace(own, texts_.size());
    if (is_new) profile_.bytes(Profile::StringTable, printable(own));
    return entry->second;
  }

  uint64_t function(const abi::Frame& frame) {
    // pprof takes what is in angle brackets for template arguments, unless the name has more.
    const bool needs_file = frame.function.empty() || frame.function.starts_with('<');
    const std::string name = frame.function.empty() ? probes::base_name(frame.place())
                             : needs_file ? probes::base_name(frame.file) + ' ' + frame.function
                                          : frame.function;
    const std::pair numbers(text(name), text(frame.file));
    const auto [entry, is_new] = functions_.try_emplace(numbers, functions_.size() + 1);
    if (!is_new) return entry->second;
    std::string out;
    Protobuf<Function>(out)
        .number(Function::Id, entry->second)
        .number(Function::Name, numbers.first)
        .number(Function::Filename, numbers.second);
    profile_.bytes(Profile::Function, out);
    return entry->second;
  }

  uint64_t place(const abi::Frame& frame) {
    const std::pair key(function(frame), frame.line);
    const auto [entry, is_new] = places_.try_emplace(key, places_.size() + 1);
    if (!is_new) return entry->second;
    std::string line;
    Protobuf<Line>(line).number(Line::FunctionId, key.first).number(Line::Line, frame.line);
    std::string out;
    Protobuf<Place>(out).number(Place::Id, entry->second).bytes(Place::Line, line);
    profile_.bytes(Profile::Location, out);
    return entry->second;
  }

  void add(const ProfileSample& sample) {
    std::vector<uint64_t> places;
    places.reserve(sample.path.size());
    for (const ProfileNode& node : sample.path | std::views::reverse)
      places.push_back(place(node.frame));
    const std::array values = {sample.calls, sample.gpu_time};
    std::string out;
    Protobuf<Sample>(out).packed(Sample::LocationId, places).packed(Sample::Value, values);
    profile_.bytes(Profile::Sample, out);
  }

  std::string bytes_;
  Protobuf<Profile> profile_{bytes_};
  std::map<std::string, int64_t> texts_;
  std::map<std::pair<int64_t, int64_t>, uint64_t> functions_;
  std::map<std::pair<uint64_t, uint32_t>, uint64_t> places_;
};

class PprofFormat : public Format {
 public:
  explicit PprofFormat(Output& output) : output_(output) {}

  void write_replaced(const SpecResults& /*spec*/) override {}
  void write_snapshot(const Results& /*so_far*/) override {
    std::call_once(snapshot_noticed_, print_notice,
                   "--format pprof has no snapshots: the profile is written when the run ends");
  }
  void finish(const Results& results) override {
    if (results.host.stacks.empty()) {
      print_notice(
          "warning: the profile is empty, as no launch was timed; a trace needs --host-trace for "
          "it");
    }
    output_.write(ProfileWriter().write(results));
  }

 private:
  Output& output_;
  std::once_flag snapshot_noticed_;
};

}  // namespace

std::unique_ptr<Format> make_pprof_format(Output& output) {
  return std::make_unique<PprofFormat>(output);
}

}  // namespace ptxprobe::report
