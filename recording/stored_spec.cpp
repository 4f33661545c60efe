#include "recording/stored_spec.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "probes/catalogue.h"
#include "probes/report.h"
#include "probes/specialise.h"
#include "recording/format/little_endian.h"
#include "runtime/abi/site_table.h"
#include "runtime/collector/captures.h"

namespace ptxprobe::recording {
namespace {

using probes::Scalar;
using trace::require;

struct ScalarName {
  Scalar scalar;
  std::string_view name;
};
constexpr std::array<ScalarName, 4> kScalars = {
    {{Scalar::Bool, "bool"}, {Scalar::I64, "s64"}, {Scalar::U64, "u64"}, {Scalar::F64, "f64"}}};

template <class Item, class F>
auto mapped(const std::vector<Item>& items, F function) {
  std::vector<std::invoke_result_t<F, const Item&>> results;
  results.reserve(items.size());
  for (const Item& item : items) results.push_back(function(item));
  return results;
}

std::string name_of(Scalar scalar) {
  return std::string(std::ranges::find(kScalars, scalar, &ScalarName::scalar)->name);
}

Scalar scalar_named(const std::string& name) {
  const auto found = std::ranges::find(kScalars, name, &ScalarName::name);
  require(found != kScalars.end(), "a function has an unknown type");
  return found->scalar;
}

trace::Expression column_of(const probes::NamedExpr& named) {
  const bool is_field = named.expr.kind == probes::ExprKind::Field;
  return {named.name, std::string(is_field ? info(named.expr.field).name : "")};
}

trace::Expression aggregate_column_of(const probes::Aggregate& aggregate) {
  trace::Expression column = column_of({aggregate.name, aggregate.expr});
  column.aggregator = info(aggregate.kind).name;
  if (aggregate.kind == probes::AggregateKind::LinearHist) {
    column.bounds = {value_of(aggregate.low), value_of(aggregate.high), value_of(aggregate.step)};
  }
  if (aggregate.kind == probes::AggregateKind::Quantile) column.bounds = {aggregate.share};
  return column;
}

trace::Probe outline_of(const probes::Probe& probe) {
  trace::Probe outline{.name = probe.name,
                       .is_per_warp = probe.level == probes::Level::Warp,
                       .emits_events = probe.emits_events(),
                       .has_report = probe.report != nullptr,
                       .limit = probe.limit,
                       .captures = mapped(probe.captures, column_of),
                       .by = mapped(probe.by, column_of),
                       .aggregates = mapped(probe.aggregates, aggregate_column_of)};
  for (const probes::AttachPointInfo& point : probes::attach_points()) {
    if (probe.at.contains(point.point)) outline.at.emplace_back(point.name);
  }
  return outline;
}

probes::NamedExpr named_from(const trace::Expression& column) {
  const probes::FieldInfo* field = find_named(probes::fields(), column.field);
  if (field == nullptr) return {column.name};
  return {column.name, {.kind = probes::ExprKind::Field, .field = field->field}};
}

template <class Number>
bool are_bounds(const std::vector<abi::Value>& bounds) {
  const auto is_finite = [](const abi::Value& bound) {
    return std::holds_alternative<Number>(bound) && std::isfinite(std::get<Number>(bound));
  };
  return bounds.size() == 3 && std::ranges::all_of(bounds, is_finite) && bounds[0] < bounds[1] &&
         std::get<Number>(bounds[2]) > 0;
}

probes::Aggregate aggregate_from(const trace::Expression& column) {
  const probes::AggregatorInfo* kind = find_named(probes::aggregators(), column.aggregator);
  require(kind != nullptr, "an aggregate is of an unknown kind");
  probes::Aggregate aggregate{column.name, kind->kind, named_from(column).expr};
  if (kind->kind == probes::AggregateKind::LinearHist) {
    require(are_bounds<int64_t>(column.bounds) || are_bounds<double>(column.bounds),
            "a histogram has impossible bounds");
    aggregate.low = *probes::as_term(column.bounds[0]);
    aggregate.high = *probes::as_term(column.bounds[1]);
    aggregate.step = *probes::as_term(column.bounds[2]);
  }
  if (kind->kind == probes::AggregateKind::Quantile) {
    const auto* share =
        column.bounds.size() == 1 ? std::get_if<double>(column.bounds.data()) : nullptr;
    require(share != nullptr && *share >= 0 && *share <= 1, "a quantile has an impossible share");
    aggregate.share = *share;
  }
  return aggregate;
}

probes::Probe probe_from(const trace::Probe& outline) {
  probes::Probe probe{.name = outline.name,
                      .level = outline.is_per_warp ? probes::Level::Warp : probes::Level::Lane,
                      .limit = outline.limit,
                      .has_capture = outline.emits_events,
                      .captures = mapped(outline.captures, named_from),
                      .by = mapped(outline.by, named_from),
                      .aggregates = mapped(outline.aggregates, aggregate_from)};
  for (const std::string& name : outline.at) {
    if (const auto* point = find_named(probes::attach_points(), name))
      probe.at.insert(point->point);
  }
  if (!outline.emits_events && outline.aggregates.empty()) probe.sets.emplace_back();
  if (outline.has_report) probe.report = std::make_shared<probes::Report>();
  return probe;
}

/// Throws whatever this version makes of the text.
probes::Spec compile(const trace::Spec& stored) {
  // The functions were stored in the order in which the probes asked for them.
  auto next = stored.functions.begin();
  const auto recall = [&](const std::string& /*code*/, std::vector<std::string> names) {
    std::vector<probes::UserFunction> functions;
    for (; next != stored.functions.end() && std::erase(names, next->name) != 0; ++next) {
      functions.push_back(
          {next->name, scalar_named(next->result), mapped(next->parameters, scalar_named)});
    }
    return functions;
  };
  const auto source_from = [](const trace::Source& source) {
    return probes::SpecSource{source.name, source.text, source.is_inline};
  };
  return probes::load_specs(mapped(stored.sources, source_from), {stored.params, stored.sample},
                            recall);
}

}  // namespace

trace::Spec stored_spec(const std::vector<probes::SpecSource>& sources,
                        const probes::Overrides& overrides, const probes::Spec& spec) {
  const auto source_of = [](const probes::SpecSource& source) {
    return trace::Source{source.name, source.text, source.is_inline};
  };
  const auto signature_of = [](const probes::UserFunction& function) {
    return trace::Signature{function.name, name_of(function.result),
                            mapped(function.parameters, name_of)};
  };
  return {.sources = mapped(sources, source_of),
          .params = overrides.params,
          .sample = overrides.sample,
          .functions = mapped(spec.functions, signature_of),
          .probes = mapped(spec.probes, outline_of)};
}

std::string identity_of(trace::Spec stored) {
  stored.number = 0;
  for (trace::Source& source : stored.sources) source.name.clear();
  return trace::encode(stored);
}

RestoredSpec restore(const trace::Spec& stored) {
  require(stored.probes.size() <= probes::kMaxProbes, "a spec has too many probes");
  const auto from_outline = [&] { return RestoredSpec{{mapped(stored.probes, probe_from)}}; };
  try {
    probes::Spec spec = compile(stored);
    if (mapped(spec.probes, outline_of) == stored.probes) return {std::move(spec), true};
  } catch (const std::exception&) {
    return from_outline();
  }
  return from_outline();
}

void check_sites(const abi::SiteTable& table, const probes::Spec& spec) {
  const auto check_probe = [&](uint32_t probe) {
    require(probe < spec.probes.size(), "a site names a missing probe");
  };
  std::ranges::for_each(table.probes, check_probe);
  std::ranges::for_each(table.sites, check_probe, &abi::Site::probe);
  for (const abi::Emitter& emitter : table.emitters) {
    check_probe(emitter.site.probe);
    if (abi::is_end_mark(emitter.site)) continue;  // Its records are not stored.
    const probes::Probe& probe = spec.probes[emitter.site.probe];
    require(emitter.captures.size() == probe.captures.size() &&
                collector::word_count(emitter.captures) <= abi::kMaxRecordWords,
            "a site does not capture what its probe does");
    for (size_t i = 0; i < emitter.captures.size(); ++i) {
      const abi::Capture& capture = emitter.captures[i];
      const bool has_names =
          !capture.names.empty() || is_field(probe.captures[i].expr, probes::Field::Registers);
      const auto is_known = [](abi::WordType type) { return type <= abi::WordType::Phase; };
      require((capture.is_list || capture.words.size() <= 1) &&
                  (!has_names || capture.names.size() == capture.words.size()) &&
                  std::ranges::all_of(capture.words, is_known),
              "a capture is impossible");
    }
  }
}

}  // namespace ptxprobe::recording
