#include "tests/oracle/compare.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

namespace ptxprobe::oracle {
namespace {

using standin::Event;

constexpr size_t kDifferencesShown = 6;

bool is_access(const std::string& kind) {
  return kind == "load" || kind == "store" || kind == "atomic";
}

bool may_move(const std::string& space) {
  return space == "local" || (space == "shared" && on_real_gpu());
}

std::string place(const Event& event, const std::vector<Memory>& memory, uint64_t origin) {
  if (event.space == "shared" || event.space == "local")
    return fmt::format("{:#x}", event.address - origin);
  for (const Memory& piece : memory) {
    const uint64_t offset = event.address - piece.address;
    if (offset < piece.words.size() * 4) return fmt::format("{}+{:#x}", piece.name, offset);
  }
  return fmt::format("nowhere({:#x})", event.address);
}

Lines describe(const std::vector<Event>& events, const std::vector<Memory>& memory) {
  std::map<std::string, uint64_t> origins;
  for (const Event& event : events) {
    if (!may_move(event.space)) continue;
    uint64_t& origin = origins.emplace(event.space, event.address).first->second;
    origin = std::min(origin, event.address);
  }
  Lines lines;
  for (const Event& event : events) {
    std::string line = fmt::format("{} launch={} block={} warp={} lane={}", event.kind,
                                   event.launch, event.block, event.warp, event.lane);
    // Falling off the end of a kernel has no line, so exits are only counted.
    if (!event.kind.starts_with("kernel.")) {
      line = fmt::format("line {}: {}", event.ptx_line, line);
      if (!on_real_gpu())
        line +=
            fmt::format(" mask={:#x}{}", event.active_mask, event.divergent ? " divergent" : "");
    }
    if (event.kind == "branch") line += event.taken ? " taken" : " not taken";
    if (is_access(event.kind)) {
      line += fmt::format(" {} {} size={} value=", event.space,
                          place(event, memory, origins[event.space]), event.size);
      for (const uint64_t element : event.value) line += fmt::format("{:#x} ", element);
    }
    lines.push_back(std::move(line));
  }
  return lines;
}

uint64_t half_bits(double value) {
  const int exponent = std::max(std::ilogb(value), -14);
  // The leading 1 of a normal number carries into the exponent.
  const auto mantissa = static_cast<uint64_t>(std::ldexp(std::abs(value), 10 - exponent));
  return (std::signbit(value) ? 0x8000 : 0) + (static_cast<uint64_t>(exponent + 14) << 10) +
         mantissa;
}

/// The bits in memory of a captured element. Throws if `type` can't have that value. A float may
/// be moved as an integer; those of 16 bits are halves here.
uint64_t element_bits(const test::Json& element, const std::string& type, unsigned bytes) {
  if (element.is_number_float() || type[0] == 'f') {
    if (bytes == 2) return half_bits(element);
    return bytes == 4 ? std::bit_cast<uint32_t>(element.get<float>())
                      : std::bit_cast<uint64_t>(element.get<double>());
  }
  const uint64_t bits = bits_of(element);
  const unsigned spare = 64 - 8 * bytes;
  const uint64_t extended =
      type[0] == 's' ? static_cast<int64_t>(bits << spare) >> spare : bits << spare >> spare;
  const bool is_negative = type[0] == 's' && static_cast<int64_t>(bits) < 0;
  if (extended != bits || element.is_number_unsigned() == is_negative) {
    throw std::runtime_error(element.dump() + " is no value of type " + type);
  }
  return bits << spare >> spare;
}

Event to_event(const test::Event& reported, const Workload& workload) {
  Event event = {
      reported.probe, reported.kernel, reported.launch, 0, linear_block(reported, workload),
      reported.warp,  reported.lane};
  if (event.kind.starts_with("kernel_")) {
    event.kind[6] = '.';
    return event;
  }
  event.ptx_line = reported.u64("ptx_line");
  event.active_mask = reported.u64("active_mask");
  if (event.kind == "branch") {
    event.taken = bits_of(reported.fields.at("taken")) != 0;
    event.divergent = bits_of(reported.fields.at("divergent")) != 0;
    return event;
  }
  event.space = reported.fields.at("space");
  event.address = reported.u64("addr");
  event.size = reported.u64("size");
  const test::Json& value = reported.fields.at("value");
  const std::string type = reported.fields.at("type");
  const unsigned bytes = event.size / value.size();
  const unsigned packed = std::stoul(type.substr(1)) / 8 / bytes;  // In each element of the log.
  unsigned index = 0;
  for (const test::Json& element : value) {  // A number iterates as a list of one.
    if (index % packed == 0) event.value.push_back(0);
    event.value.back() |= element_bits(element, type, bytes) << (index++ % packed * 8 * bytes);
  }
  return event;
}

/// Describes the lines of `some` that `others` lacks. Both are sorted.
std::string difference(const char* heading, const Lines& some, const Lines& others) {
  Lines extra;
  std::ranges::set_difference(some, others, std::back_inserter(extra));
  if (extra.empty()) return "";
  std::string text = fmt::format("\n{} of {} {}:", extra.size(), some.size(), heading);
  extra.resize(std::min(extra.size(), kDifferencesShown));
  for (const std::string& line : extra) text += "\n  " + line;
  return text;
}

testing::AssertionResult verdict(const std::string& complaint) {
  return complaint.empty() ? testing::AssertionSuccess() : testing::AssertionFailure() << complaint;
}

}  // namespace

Kinds every_kind() { return {"kernel.entry", "kernel.exit", "load", "store", "atomic", "branch"}; }

std::string capture_spec(const Kinds& kinds) {
  std::string spec = "probes:\n";
  for (const std::string& kind : kinds) {
    std::string name = kind;
    std::ranges::replace(name, '.', '_');
    const char* fields = "lane";
    if (kind == "branch") fields = "ptx_line, active_mask, taken, divergent";
    if (is_access(kind)) fields = "ptx_line, active_mask, space, addr, size, type, value";
    spec += fmt::format("  - {{name: {}, at: {}, capture: [{}]}}\n", name, kind, fields);
  }
  return spec;
}

std::vector<std::span<const Event>> warp_executions(const Truth& truth) {
  std::vector<std::span<const Event>> executions;
  for (std::span<const Event> rest = truth.events; !rest.empty();) {
    executions.push_back(rest.first(std::popcount(rest[0].active_mask)));
    rest = rest.subspan(executions.back().size());
  }
  return executions;
}

Lines true_events(const Truth& truth, const Kinds& kinds) {
  std::vector<Event> events;
  for (const Event& event : truth.events) {
    if (std::ranges::count(kinds, event.kind) != 0) events.push_back(event);
  }
  return describe(events, truth.memory);
}

Lines reported_events(const Observation& observation, const Workload& workload) {
  std::vector<Event> events;
  events.reserve(observation.events.size());
  for (const test::Event& event : observation.events) events.push_back(to_event(event, workload));
  return describe(events, observation.memory);
}

uint64_t linear_block(const test::Event& event, const Workload& workload) {
  return event.block[0] +
         uint64_t{workload.grid[0]} * (event.block[1] + workload.grid[1] * event.block[2]);
}

uint64_t bits_of(const test::Json& number) {
  if (number.is_boolean()) return number.get<bool>() ? 1 : 0;
  if (!number.is_number_integer()) throw std::runtime_error(number.dump() + " is no integer");
  return number.get<uint64_t>();
}

testing::AssertionResult same_lines(Lines expected, Lines actual) {
  std::ranges::sort(expected);
  std::ranges::sort(actual);
  return verdict(difference("true but not reported", expected, actual) +
                 difference("reported but not true", actual, expected));
}

testing::AssertionResult only_lines_of(Lines expected, Lines actual) {
  std::ranges::sort(expected);
  std::ranges::sort(actual);
  return verdict(difference("reported but not true", actual, expected));
}

testing::AssertionResult same_memory(const std::vector<Memory>& expected,
                                     const std::vector<Memory>& actual) {
  if (expected.empty() || expected.size() != actual.size())
    return verdict("the dumps have different buffers");
  for (size_t i = 0; i < expected.size(); ++i) {
    const std::vector<uint32_t>& words = expected[i].words;
    if (words.size() != actual[i].words.size())
      return verdict(expected[i].name + " has another size");
    const auto [right, wrong] = std::ranges::mismatch(words, actual[i].words);
    if (right == words.end()) continue;
    return verdict(fmt::format("word {} of {} is {:#x}, not {:#x}", right - words.begin(),
                               expected[i].name, *wrong, *right));
  }
  return verdict("");
}

void expect_exact_events(const Truth& truth, const Observation& observation,
                         const Workload& workload, const Kinds& kinds) {
  const Lines expected = true_events(truth, kinds);
  ASSERT_FALSE(expected.empty());
  EXPECT_TRUE(same_memory(truth.memory, observation.memory));
  EXPECT_TRUE(same_lines(expected, reported_events(observation, workload)));
  EXPECT_EQ(observation.summary.delivered, expected.size());
  EXPECT_EQ(observation.summary.lost, 0);
  EXPECT_TRUE(observation.summary.complete);
}

void expect_exact_events(const Experiment& experiment, const Kinds& kinds,
                         const std::vector<std::string>& options) {
  const Truth truth = experiment.truth();
  expect_exact_events(truth, experiment.run_probed(capture_spec(kinds), options),
                      experiment.workload(), kinds);
}

std::vector<std::string> rows_of(const Observation& observation) {
  std::vector<std::string> lines;
  lines.reserve(observation.aggregates.size());
  for (const test::Row& row : observation.aggregates) {
    lines.push_back(fmt::format("{} {} {}", row.probe, row.key.dump(), row.values.dump()));
  }
  return lines;
}

}  // namespace ptxprobe::oracle
