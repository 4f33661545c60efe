#include "report/json/event_lines.h"

#include <fmt/core.h>
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <unordered_map>
#include <vector>

#include "results/value.h"

namespace ptxprobe::report {
namespace {

using collector::Record;

constexpr size_t kBufferBytes = size_t{256} << 10;
/// For the launch, block, warp and lane, with their keys; or for an allocation and an offset.
constexpr size_t kMaxPositionBytes = 128;

char* put(char* out, std::string_view text) {
  std::memcpy(out, text.data(), text.size());
  return out + text.size();
}

template <std::integral T>
char* put(char* out, T number) {
  return std::to_chars(out, out + kMaxNumberBytes, number).ptr;
}

/// As json_of(): one that is not finite is a string.
char* put_float(char* out, double value) {
  return std::isfinite(value) ? write_float(out, value)
                              : put(write_float(put(out, "\""), value), "\"");
}

/// A captured word, and the fixed text before it.
struct Slot {
  std::string before;
  abi::WordType type;
  std::vector<std::string> choices;  ///< As JSON.

  /// `phase` is the record's, as JSON.
  char* write(char* out, uint64_t word, std::string_view phase) const {
    out = put(out, before);
    switch (type) {
      case abi::WordType::Bool: return put(out, word != 0 ? "true" : "false");
      case abi::WordType::Signed: return put(out, static_cast<int64_t>(word));
      case abi::WordType::Unsigned: return put(out, word);
      case abi::WordType::Float: return put_float(out, std::bit_cast<double>(word));
      case abi::WordType::Phase:
        if (word > abi::kNoPhaseWord) return put(out, phase);
        [[fallthrough]];
      case abi::WordType::Choice:
        if (word < choices.size()) return put(out, choices[word]);
    }
    return put(out, "null");
  }
};

/// Everything that the lines of one emitter share, escaped once.
struct LinePlan {
  /// A captured `addr`, for the line's `allocations` member.
  struct Address {
    size_t slot = 0;
    std::string opening;  ///< Up to the allocation's number.
  };

  std::string before_launch;
  std::string before_block;
  std::vector<Slot> slots;
  std::string end;
  std::vector<Address> addresses;
  size_t max_bytes = 0;  ///< But for the phase.
  size_t phase_slots = 0;
};

size_t max_bytes(const LinePlan& plan) {
  size_t bytes =
      plan.before_launch.size() + plan.before_block.size() + kMaxPositionBytes + plan.end.size();
  for (const Slot& slot : plan.slots) {
    bytes += slot.before.size() + kMaxNumberBytes;
    for (const std::string& choice : slot.choices) bytes += choice.size();
  }
  for (const LinePlan::Address& address : plan.addresses) {
    bytes += address.opening.size() + kMaxPositionBytes;
  }
  return bytes;
}

LinePlan plan_lines(const probes::Spec& spec, uint32_t spec_number,
                    const collector::EmitterInfo& source, const collector::Origin& origin) {
  const abi::Emitter& emitter = *source.emitter;
  const probes::Probe& probe = spec.probes.at(emitter.site.probe);
  const std::string host = origin.host.empty() ? "" : R"("host":)" + json_text(origin.host) + ',';
  LinePlan plan;
  plan.before_launch = fmt::format(
      R"({{"type":"event","probe":{},"kernel":{},{}"pid":{},"device":{},"launch":)",
      json_text(probe.name), json_text(source.table->kernel), host, origin.pid, origin.device);
  plan.before_block = fmt::format(R"(,"site":{},"block":[)", emitter.site.id);
  std::string text = R"(,"fields":{)";
  for (size_t i = 0; i < emitter.captures.size(); ++i) {
    const abi::Capture& capture = emitter.captures[i];
    text += (i == 0 ? "" : ",") + json_text(probe.captures.at(i).name) + ':';
    const bool is_list = collector::holds_list(capture);
    const bool is_object =
        !capture.names.empty() || is_field(probe.captures[i].expr, probes::Field::Registers);
    if (is_list) {
      text += is_object ? '{' : '[';
    } else if (capture.words.empty()) {
      text += json_text(json_of(capture.constant));
    }
    if (is_field(probe.captures[i].expr, probes::Field::Addr) && capture.words.size() == 1) {
      plan.addresses.push_back(
          {plan.slots.size(), json_text(probe.captures[i].name) + R"(:{"allocation":)"});
    }
    for (size_t word = 0; word < capture.words.size(); ++word) {
      if (word != 0) text += ',';
      if (is_list && is_object) text += json_text(capture.names.at(word)) + ':';
      Slot slot{std::exchange(text, ""), capture.words[word]};
      for (const std::string& choice : capture.choices) slot.choices.push_back(json_text(choice));
      plan.slots.push_back(std::move(slot));
    }
    if (is_list) text += is_object ? '}' : ']';
  }
  plan.end = text + fmt::format("}},\"spec\":{}", spec_number);
  plan.max_bytes = max_bytes(plan);
  plan.phase_slots = std::ranges::count(plan.slots, abi::WordType::Phase, &Slot::type);
  return plan;
}

class JsonEventSink : public collector::RecordSink {
 public:
  JsonEventSink(const probes::Spec& spec, uint32_t spec_number, Output& output,
                collector::Origin origin, const Allocations& allocations)
      : allocations_(allocations),
        spec_(spec),
        spec_number_(spec_number),
        output_(output),
        origin_(std::move(origin)),
        buffer_(kBufferBytes) {}

  void take(const Record& record) override {
    const LinePlan& plan = plan_for(*record.source);
    const std::string phase = plan.phase_slots != 0 ? json_text(record.phase) : std::string();
    make_room((plan.max_bytes + plan.phase_slots * phase.size()) * std::popcount(record.lanes));
    char* const first = buffer_.data() + used_;
    char* out = write_head(first, plan, record);
    const std::string_view head(first, out);
    const bool has_allocations = !plan.addresses.empty() && !allocations_.empty();
    if (std::exchange(latest_launch_, record.launch) != record.launch) latest_.reset();
    uint32_t rank = 0;
    for (uint32_t lanes = record.lanes; lanes != 0; lanes &= lanes - 1, ++rank) {
      if (rank != 0) out = put(out, head);
      out = put(out, std::countr_zero(lanes));
      const collector::LaneWords* column = record.columns.data();
      for (const Slot& slot : plan.slots) out = slot.write(out, (column++)->at(rank), phase);
      out = put(out, plan.end);
      if (has_allocations) out = write_allocations(out, plan, record, rank);
      out = put(out, "}\n");
    }
    used_ = out - buffer_.data();
  }

  void flush() override { output_.write({buffer_.data(), std::exchange(used_, 0)}); }

 private:
  /// The part of a line that all lanes share.
  static char* write_head(char* out, const LinePlan& plan, const Record& record) {
    out = put(put(out, plan.before_launch), record.launch);
    out = put(put(out, plan.before_block), record.block[0]);
    out = put(put(out, ","), record.block[1]);
    out = put(put(out, ","), record.block[2]);
    out = put(put(out, R"(],"warp":)"), record.warp);
    return put(out, R"(,"lane":)");
  }

  char* write_allocations(char* out, const LinePlan& plan, const Record& record, uint32_t rank) {
    const char* const start = out;
    for (const auto& [slot, opening] : plan.addresses) {
      const uint64_t address = record.columns[slot].at(rank);
      if (!latest_ || !latest_->holds(address, record.launch)) {
        latest_ = allocations_.find(origin_, address, record.launch);
        if (!latest_) continue;
      }
      out = put(put(out, out == start ? R"(,"allocations":{)" : ","), opening);
      out = put(put(put(out, latest_->number), R"(,"offset":)"), latest_->offset_of(address));
      out = put(out, "}");
    }
    return out == start ? out : put(out, "}");
  }

  const LinePlan& plan_for(const collector::EmitterInfo& source) {
    std::unique_ptr<LinePlan>& plan = plans_[source.number];
    if (!plan) plan = std::make_unique<LinePlan>(plan_lines(spec_, spec_number_, source, origin_));
    return *plan;
  }

  void make_room(size_t bytes) {
    if (bytes <= buffer_.size() - used_) return;
    flush();
    buffer_.resize(std::max(buffer_.size(), bytes));
  }

  const Allocations& allocations_;
  const probes::Spec& spec_;
  uint32_t spec_number_;
  Output& output_;
  collector::Origin origin_;
  std::unordered_map<uint32_t, std::unique_ptr<LinePlan>> plans_;  ///< By emitter.
  std::vector<char> buffer_;
  size_t used_ = 0;
  std::optional<Allocation> latest_;  ///< Found for a record of `latest_launch_`.
  uint64_t latest_launch_ = 0;
};

}  // namespace

std::unique_ptr<collector::RecordSink> make_json_event_sink(const probes::Spec& spec,
                                                            uint32_t spec_number, Output& output,
                                                            collector::Origin origin,
                                                            const Allocations& allocations) {
  return std::make_unique<JsonEventSink>(spec, spec_number, output, std::move(origin), allocations);
}

}  // namespace ptxprobe::report
