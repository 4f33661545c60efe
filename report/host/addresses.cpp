#include "report/host/addresses.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "report/json_values.h"

namespace ptxprobe::cli {
namespace {

constexpr std::string_view kMember = R"(,"allocations":{)";
constexpr std::string_view kOffset = R"(,"offset":)";

char* put(char* out, std::string_view text) { return std::ranges::copy(text, out).out; }
char* put(char* out, uint64_t number) {
  return std::to_chars(out, out + kMaxJsonNumberBytes, number).ptr;
}

}  // namespace

bool is_address(const probes::Expr& expr) {
  return expr.kind == probes::ExprKind::Field && expr.field == probes::Field::Addr;
}

std::string place_in(const Allocation& allocation, uint64_t address) {
  return fmt::format("#{}+{} of {} B", allocation.number, allocation.offset_of(address),
                     allocation.bytes);
}

size_t JsonAddresses::prepare(const collector::Record& record) {
  plan_ = nullptr;
  if (allocations_.empty()) return 0;
  auto found = plans_.find(record.source->number);
  if (found == plans_.end()) {
    found = plans_.emplace(record.source->number, plan_for(*record.source->emitter)).first;
  }
  if (found->second.addresses.empty()) return 0;
  plan_ = &found->second;
  record_ = &record;
  if (std::exchange(latest_launch_, record.launch) != record.launch) latest_.reset();
  return plan_->max_bytes;
}

JsonAddresses::Plan JsonAddresses::plan_for(const abi::Emitter& emitter) const {
  const probes::Probe& probe = spec_.probes.at(emitter.site.probe);
  Plan plan{.max_bytes = kMember.size() + 1};
  size_t column = 0;
  for (size_t i = 0; i < emitter.captures.size(); column += emitter.captures[i++].words.size()) {
    const probes::NamedExpr& capture = probe.captures.at(i);
    if (!is_address(capture.expr) || emitter.captures[i].words.size() != 1) continue;
    plan.addresses.push_back({column, json_string(capture.name) + R"(:{"allocation":)"});
    plan.max_bytes +=
        plan.addresses.back().opening.size() + kOffset.size() + 2 * kMaxJsonNumberBytes + 2;
  }
  return plan;
}

char* JsonAddresses::write_member(char* out, uint32_t rank) {
  const char* const start = out;
  for (const Address& each : plan_->addresses) {
    const uint64_t address = record_->columns[each.column].at(rank);
    if (!latest_ || !latest_->holds(address, record_->launch)) {
      latest_ = allocations_.find(origin_, address, record_->launch);
      if (!latest_) continue;
    }
    out = put(put(out, out == start ? kMember : ","), each.opening);
    out = put(put(put(out, latest_->number), kOffset), latest_->offset_of(address));
    *out++ = '}';
  }
  if (out != start) *out++ = '}';
  return out;
}

}  // namespace ptxprobe::cli
