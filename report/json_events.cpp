#include "report/json_events.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <unordered_map>
#include <vector>

#include "report/host/addresses.h"
#include "report/json_values.h"

namespace ptxprobe::cli {
namespace {

using collector::Record;

constexpr size_t kBufferBytes = size_t{256} << 10;
/// For the launch, block, warp and lane, with their keys, and the end of the line.
constexpr size_t kMaxPositionBytes = 128;

char* put(char* out, std::string_view text) {
  std::memcpy(out, text.data(), text.size());
  return out + text.size();
}

template <std::integral T>
char* put(char* out, T number) {
  return std::to_chars(out, out + kMaxJsonNumberBytes, number).ptr;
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
      case abi::WordType::Float: return write_json_float(out, std::bit_cast<double>(word));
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
  std::string before_launch;
  std::string before_block;
  std::vector<Slot> slots;
  std::string end;
  size_t max_bytes = 0;  ///< But for the phase.
  size_t phase_slots = 0;
};

size_t max_bytes(const LinePlan& plan) {
  size_t bytes =
      plan.before_launch.size() + plan.before_block.size() + kMaxPositionBytes + plan.end.size();
  for (const Slot& slot : plan.slots) {
    bytes += slot.before.size() + kMaxJsonNumberBytes;
    for (const std::string& choice : slot.choices) bytes += choice.size();
  }
  return bytes;
}

/// It is an object even where no register is live.
bool is_registers(const probes::Expr& expr) {
  return expr.kind == probes::ExprKind::Field && expr.field == probes::Field::Registers;
}

LinePlan plan_lines(const probes::Spec& spec, uint32_t spec_number,
                    const collector::EmitterInfo& source, const collector::Origin& origin) {
  const abi::Emitter& emitter = *source.emitter;
  const probes::Probe& probe = spec.probes.at(emitter.site.probe);
  const std::string host = origin.host.empty() ? "" : R"("host":)" + json_string(origin.host) + ',';
  LinePlan plan;
  plan.before_launch = fmt::format(
      R"({{"type":"event","probe":{},"kernel":{},{}"pid":{},"device":{},"launch":)",
      json_string(probe.name), json_string(source.table->kernel), host, origin.pid, origin.device);
  plan.before_block = fmt::format(R"(,"site":{},"block":[)", emitter.site.id);
  std::string text = R"(,"fields":{)";
  for (size_t i = 0; i < emitter.captures.size(); ++i) {
    const abi::Capture& capture = emitter.captures[i];
    text += (i == 0 ? "" : ",") + json_string(probe.captures.at(i).name) + ':';
    const bool is_list = collector::holds_list(capture);
    const bool is_object = !capture.names.empty() || is_registers(probe.captures[i].expr);
    if (is_list) {
      text += is_object ? '{' : '[';
    } else if (capture.words.empty()) {
      text += json_value(capture.constant);
    }
    for (size_t word = 0; word < capture.words.size(); ++word) {
      if (word != 0) text += ',';
      if (is_list && is_object) text += json_string(capture.names.at(word)) + ':';
      Slot slot{std::exchange(text, ""), capture.words[word]};
      for (const std::string& choice : capture.choices) slot.choices.push_back(json_string(choice));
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
      : addresses_(allocations, spec, origin),
        spec_(spec),
        spec_number_(spec_number),
        output_(output),
        origin_(std::move(origin)),
        buffer_(kBufferBytes) {}

  void take(const Record& record) override {
    const LinePlan& plan = plan_for(*record.source);
    const std::string phase = plan.phase_slots != 0 ? json_string(record.phase) : std::string();
    make_room((plan.max_bytes + plan.phase_slots * phase.size() + addresses_.prepare(record)) *
              std::popcount(record.lanes));
    char* const first = buffer_.data() + used_;
    char* out = write_head(first, plan, record);
    const std::string_view head(first, out);
    uint32_t rank = 0;
    for (uint32_t lanes = record.lanes; lanes != 0; lanes &= lanes - 1, ++rank) {
      if (rank != 0) out = put(out, head);
      out = put(out, std::countr_zero(lanes));
      const collector::Column* column = record.columns.data();
      for (const Slot& slot : plan.slots) out = slot.write(out, (column++)->at(rank), phase);
      out = put(addresses_.write(put(out, plan.end), rank), "}\n");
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

  JsonAddresses addresses_;
  const probes::Spec& spec_;
  uint32_t spec_number_;
  Output& output_;
  collector::Origin origin_;
  std::unordered_map<uint32_t, std::unique_ptr<LinePlan>> plans_;  ///< By emitter.
  std::vector<char> buffer_;
  size_t used_ = 0;
};

}  // namespace

std::unique_ptr<collector::RecordSink> make_json_event_sink(const probes::Spec& spec,
                                                            uint32_t spec_number, Output& output,
                                                            collector::Origin origin,
                                                            const Allocations& allocations) {
  return std::make_unique<JsonEventSink>(spec, spec_number, output, std::move(origin), allocations);
}

}  // namespace ptxprobe::cli
