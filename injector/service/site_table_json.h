// Site tables as JSON values. Manifests are stored by users, so these keys are part of their
// format.
#pragma once

#include <bit>
#include <nlohmann/json.hpp>

#include "runtime/abi/site_table.h"

// JSON cannot tell a signed integer from an unsigned one and has no NaN, so numbers carry a tag.
template <>
struct nlohmann::adl_serializer<ptxprobe::abi::Value> {
  static void to_json(json& out, const ptxprobe::abi::Value& value) {
    if (const auto* flag = std::get_if<bool>(&value)) out = *flag;
    if (const auto* text = std::get_if<std::string>(&value)) out = *text;
    if (const auto* number = std::get_if<int64_t>(&value)) out["s64"] = *number;
    if (const auto* number = std::get_if<uint64_t>(&value)) out["u64"] = *number;
    if (const auto* number = std::get_if<double>(&value)) {
      out["f64_bits"] = std::bit_cast<uint64_t>(*number);
    }
  }

  static void from_json(const json& in, ptxprobe::abi::Value& value) {
    if (in.is_null()) {
      value = std::monostate();
    } else if (in.is_boolean()) {
      value = in.get<bool>();
    } else if (in.is_string()) {
      value = in.get<std::string>();
    } else if (in.contains("s64")) {
      value = in.at("s64").get<int64_t>();
    } else if (in.contains("u64")) {
      value = in.at("u64").get<uint64_t>();
    } else {
      value = std::bit_cast<double>(in.at("f64_bits").get<uint64_t>());
    }
  }
};

namespace ptxprobe::abi {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Capture, constant, words, is_list, choices, names)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Site, probe, id, function, opcode, ptx_line, file, line, at)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Emitter, site, captures)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Contribution, aggregate, reduction, type, cell, constant, count)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Group, probe, key, firings_cell, contributions)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ProbeCounter, probe, cell)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CellCounts, integer_sums, float_sums, maxima, slots, slot_cells,
                                   scratch_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SiteTable, kernel, probes, sites, emitters, groups,
                                   event_counters, overflow_counters, unclosed_counters, cells)
}  // namespace ptxprobe::abi
