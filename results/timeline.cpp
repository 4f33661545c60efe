#include "results/timeline.h"

#include <algorithm>

namespace ptxprobe {
namespace {

/// Whether it is a variable that is only ever set to `time`.
bool is_saved_time(const probes::Spec& spec, const probes::Expr& expr) {
  if (expr.kind != probes::ExprKind::Variable) return false;
  bool is_set = false;
  for (const probes::Probe& probe : spec.probes) {
    for (const probes::Assignment& set : probe.sets) {
      if (set.variable != expr.index) continue;
      const bool is_widened =
          calls(set.expr, probes::Function::ToU64) || calls(set.expr, probes::Function::ToS64);
      if (!is_field(is_widened ? set.expr.operands.at(0) : set.expr, probes::Field::Time))
        return false;
      is_set = true;
    }
  }
  return is_set;
}

template <class Test>
std::optional<size_t> first_capture(const probes::Probe& probe, Test test) {
  const auto found = std::ranges::find_if(probe.captures, test);
  if (found == probe.captures.end()) return std::nullopt;
  return found - probe.captures.begin();
}

}  // namespace

std::vector<Slice> slices_of(const collector::Origin& origin, const abi::HostEvent& event) {
  if (event.kind == abi::HostKind::Free && event.name == abi::kFreedWithContext) return {};
  std::vector<Slice> slices = {
      {{Track::Kind::Thread, origin.host, origin.pid, event.thread}, event.begin, event.end}};
  if (event.is_timed()) {
    slices.push_back({{Track::Kind::Stream, origin.host, origin.pid, event.device, event.stream},
                      event.gpu_begin,
                      event.gpu_end});
  }
  return slices;
}

TimeCaptures TimeCaptures::of(const probes::Spec& spec, const probes::Probe& probe) {
  using Capture = const probes::NamedExpr&;
  using probes::Field;
  const auto sm = find_capture(probe, Field::Sm);
  const auto start = first_capture(probe, [](Capture each) { return each.name == "start"; });
  const auto end = first_capture(
      probe, [](Capture each) { return each.name == "end" && is_field(each.expr, Field::Time); });
  if (start && end) return {end, start, sm};

  const auto time = find_capture(probe, Field::Time);
  const auto saved =
      first_capture(probe, [&](Capture each) { return is_saved_time(spec, each.expr); });
  return time ? TimeCaptures{time, saved, sm} : TimeCaptures{saved, std::nullopt, sm};
}

std::optional<uint32_t> word_of(const abi::Emitter& emitter, std::optional<size_t> capture) {
  if (!capture || *capture >= emitter.captures.size()) return std::nullopt;
  const std::vector<abi::WordType>& words = emitter.captures[*capture].words;
  if (words != std::vector{abi::WordType::Unsigned} &&
      words != std::vector{abi::WordType::Signed}) {
    return std::nullopt;
  }
  uint32_t word = 0;
  for (size_t i = 0; i < *capture; ++i) word += emitter.captures[i].words.size();
  return word;
}

std::optional<size_t> find_capture(const probes::Probe& probe, probes::Field field) {
  return first_capture(probe, [&](const auto& each) { return is_field(each.expr, field); });
}

}  // namespace ptxprobe
