#include "tests/oracle/random_tables.h"

#include <fmt/core.h>

#include <cstdint>
#include <vector>

namespace ptxprobe::oracle {
namespace {

using Texts = std::vector<std::string>;

/// Where a probe attaches, and what it can read there.
struct Place {
  std::string at;
  std::string when;
  Texts lane_values;
  Texts warp_values;
};

Place random_place(Dice& dice) {
  switch (dice.below(7)) {
    case 0:
      return {dice.pick({"load", "store", "[load, store, atomic]"}),
              R"(space == "global")",
              {"size", "addr % 64 / 16", R"(access == "read")"},
              {"sectors", "sectors_needed", "sectors - sectors_needed", "same_addr_lanes"}};
    case 1: return {"[load, store]", R"(space == "shared")", {"size"}, {"bank_conflicts"}};
    case 2: return {"[store, atomic]", "size >= 4", {"size", "hits"}, {}};
    case 3: return {"branch", "true", {"taken", "hits"}, {"divergent"}};
    case 4:
      return {dice.pick({"instruction", "[instruction, branch]"}),
              dice.pick({R"(mnemonic in ("st", "setp"))", "ptx_line % 8 == 1"}),
              {R"(mnemonic == "st")"},
              {}};
    case 5: return {dice.pick({"block", "loop", "loop.exit"}), "true", {"instructions"}, {}};
    default:
      return {dice.pick({"kernel.entry", "kernel.exit", "call", "function.exit"}), "true", {}, {}};
  }
}

std::string random_probe(Dice& dice, uint32_t number, bool is_by_warp) {
  const Place place = random_place(dice);
  Texts values = {"ptx_line", "ptx_line % 3 - 1", "lane % 4", "warp", "3"};
  for (int weight = 0; weight < 2; ++weight) {
    values.insert(values.end(), place.lane_values.begin(), place.lane_values.end());
    if (is_by_warp) values.insert(values.end(), place.warp_values.begin(), place.warp_values.end());
  }
  if (is_by_warp) values.emplace_back("active_lanes");
  const auto value = [&] { return "i64(" + values[dice.below(values.size())] + ")"; };

  std::string aggregates = "n: count()";
  for (uint32_t i = dice.below(4); i > 0; --i) {
    const char* form = dice.pick({"sum({})", "sum({})", "min({})", "max({})", "avg({})",
                                  "sum(f64({}) / 2)", "lhist({}, 0, 8, 4)", "count_distinct({})"});
    aggregates += fmt::format(", a{}: '{}'", i, fmt::format(fmt::runtime(form), value()));
  }
  std::string keys;
  for (uint32_t i = dice.below(3); i > 0; --i) keys += fmt::format("k{}: '{}', ", i, value());
  const std::string also = dice.one_in(3) ? " && " + value() + " % 2 == 1" : "";
  return fmt::format("  - {{name: p{}, at: {}, level: {}, when: '{}{}', {}aggregate: {{{}}}}}\n",
                     number, place.at, is_by_warp ? "warp" : "lane", place.when, also,
                     keys.empty() ? "" : "by: {" + keys + "}, ", aggregates);
}

}  // namespace

std::string random_tables(Dice& dice, bool has_warp_probes) {
  // The first has a site in every kernel.
  std::string spec = "probes:\n  - {name: starts, at: kernel.entry, aggregate: {n: count()}}\n";
  for (uint32_t i = dice.pick({1, 2, 6}); i > 0; --i)
    spec += random_probe(dice, i, has_warp_probes && dice.one_in(2));
  return spec;
}

}  // namespace ptxprobe::oracle
