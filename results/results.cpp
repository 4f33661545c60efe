#include "results/results.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
#include <tuple>

#include "runtime/abi/reductions.h"
#include "support/text.h"

namespace ptxprobe {
namespace {

/// Unlike clear(), it gives the memory back.
template <class... Lists>
void release(Lists&... lists) {
  (Lists().swap(lists), ...);
}

/// The entry of the sorted list `all` that has the same key as `entry`, which is added if need be.
template <class Entry, class Key>
Entry& find_or_insert(std::vector<Entry>& all, Entry entry, Key key) {
  const auto place = std::ranges::lower_bound(all, key(entry), {}, key);
  return place != all.end() && key(*place) == key(entry) ? *place
                                                         : *all.insert(place, std::move(entry));
}

abi::Stack best_stack(const probes::Probe& probe, const collector::Row& row) {
  if (row.parts.empty()) return nullptr;
  std::vector<probes::ReportRow> parts;
  parts.reserve(row.parts.size());
  for (const collector::Row::Part& part : row.parts) parts.push_back({row.key, part.values});
  return row.parts[probes::best_row(probe, parts)].stack;
}

/// A field, or `has(user_line) ? FIELD : ...`, which is that field wherever a launch supplies it.
collector::Shown shown_by(const probes::NamedExpr& named) {
  using probes::Field;
  const probes::Expr* expr = &named.expr;
  if (expr->kind == probes::ExprKind::Select && calls(expr->operands[0], probes::Function::Has) &&
      names_user_line(expr->operands[0])) {
    expr = &expr->operands[1];
  }
  if (is_field(*expr, Field::Location)) return collector::Shown::Location;
  if (is_field(*expr, Field::UserFile)) return collector::Shown::UserFile;
  return is_field(*expr, Field::UserLine) ? collector::Shown::UserLine : collector::Shown::Other;
}

}  // namespace

ProbeResults ProbeResults::of(const probes::Probe& probe) {
  return {.name = probe.name,
          .limit = probe.limit,
          .has_report = probe.report != nullptr,
          .probe = &probe};
}

void ProbeResults::make_findings() {
  // A probe with no key has its one row even if it matched nothing.
  if (!has_report || sites == 0) return;
  std::vector<probes::ReportRow> plain;
  plain.reserve(rows.size());
  for (const collector::Row& row : rows) plain.push_back({row.key, row.values});
  auto [top, omitted] = probes::make_findings(*probe, plain);
  for (auto& [row, message, lets] : top) {
    findings.push_back({row, std::move(message), std::move(lets), best_stack(*probe, rows[row])});
  }
  findings_written = findings.size();
  findings_omitted = omitted;
}

std::optional<uint32_t> ProbeResults::only_rate() const {
  return rates_used.size() == 1 ? std::optional(rates_used.front()) : std::nullopt;
}

bool Coverage::examines(abi::Outcome outcome) {
  return outcome == abi::Outcome::Probed || outcome == abi::Outcome::NoSites ||
         outcome == abi::Outcome::TriggerFalse;
}

void Coverage::add(abi::Outcome outcome, uint64_t count) {
  launches += count;
  if (examines(outcome)) examined += count;
}

std::string Coverage::found_nothing() const {
  std::string scope =
      launches == 0 ? "the launches that were probed" : counted(launches, "launch", "launches");
  if (examined != launches) {
    scope = fmt::format("{} of {}; {} ran unprobed", with_separators(std::to_string(examined)),
                        scope, with_separators(std::to_string(launches - examined)));
  }
  return "found nothing in " + scope + (has_gaps ? "; results may be missing" : "");
}

void SpecResults::keep_only_counts() {
  is_written = true;
  unfinished = {};
  for (ProbeResults& each : probes) {
    each.probe = nullptr;
    release(each.rows, each.shares, each.findings, each.first_events);
  }
}

void Results::add(SpecResults spec) {
  find_or_insert(specs, std::move(spec), [](const SpecResults& each) { return each.number; });
}

void Results::add(SkippedKernel kernel) {
  const uint64_t launches = std::exchange(kernel.launches, 0);
  SkippedKernel& entry = find_or_insert(skipped, kernel, [](const SkippedKernel& each) {
    return std::tie(each.outcome, each.kernel, each.detail);
  });
  entry.launches += launches;
  entry.was_wanted |= kernel.was_wanted;
  if (entry.fitted_remedy.empty()) entry.fitted_remedy = std::move(kernel.fitted_remedy);
}

void Results::add(Disturbance kernel) {
  const uint32_t holds_blocks_back = kernel.footprints.holds_blocks_back;
  Disturbance& entry = find_or_insert(kernels, std::move(kernel), [](const Disturbance& each) {
    const abi::Footprints& launch = each.footprints;
    return std::tie(each.spec, each.kernel, launch.block_threads, launch.warp_slots, launch.before,
                    launch.after, each.spills);
  });
  entry.footprints.holds_blocks_back |= holds_blocks_back;
}

std::vector<std::vector<SkippedKernel>> Results::skipped_groups() const {
  std::map<std::pair<abi::Outcome, std::string_view>, std::vector<SkippedKernel>> by_reason;
  for (const SkippedKernel& each : skipped)
    by_reason[{each.outcome, each.remedy()}].push_back(each);
  std::vector<std::vector<SkippedKernel>> groups;
  for (auto& [reason, group] : by_reason) {
    std::ranges::sort(group, [](const SkippedKernel& a, const SkippedKernel& b) {
      return std::tie(b.launches, a.kernel, a.detail) < std::tie(a.launches, b.kernel, b.detail);
    });
    groups.push_back(std::move(group));
  }
  return groups;
}

uint64_t Results::total(uint64_t ProbeResults::* count) const {
  uint64_t sum = 0;
  for (const SpecResults& spec : specs) {
    for (const ProbeResults& probe : spec.probes) sum += probe.*count;
  }
  return sum;
}

std::vector<collector::ProbeShape> probe_shapes(const probes::Spec& spec) {
  std::vector<collector::ProbeShape> shapes;
  for (const probes::Probe& probe : spec.probes) {
    collector::ProbeShape& shape = shapes.emplace_back();
    shape.has_key = !probe.by.empty();
    shape.limit = probe.limit;
    if (probe.check) shape.identity_keys = info(*probe.check).location_key();
    shape.timeout = probe.timeout;
    std::ranges::transform(probe.by, std::back_inserter(shape.keys), shown_by);
    std::ranges::transform(probe.captures, std::back_inserter(shape.captures), shown_by);
    for (const probes::Aggregate& aggregate : probe.aggregates) {
      shape.aggregates.push_back({abi::reduction_of(aggregate.kind), aggregate.share});
    }
  }
  return shapes;
}

bool is_histogram(const probes::Aggregate& aggregate) {
  return abi::reduction_of(aggregate.kind) == abi::Reduction::Histogram;
}

}  // namespace ptxprobe
