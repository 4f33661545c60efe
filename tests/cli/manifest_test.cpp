// The manifest through JSON and PTX text, and back.
#include "injector/service/manifest.h"

#include <gtest/gtest.h>

#include <cmath>
#include <stdexcept>

#include "ptxparse/parser.h"
#include "ptxparse/printer.h"
#include "tests/cli/example_ptx.h"

namespace ptxprobe::cli {
namespace {

using abi::WordType;

std::vector<abi::Value> every_kind_of_value() {
  return {{},         true, int64_t{1}, INT64_MIN,         uint64_t{1},
          UINT64_MAX, 1.0,  -HUGE_VAL,  std::string("é\"")};
}

injector::Manifest example() {
  const abi::Site site{1, 2, "f", "ld.u32", 3, "a.cu", 4, "load", true, 32, "LDG", 0};
  const abi::Capture capture{
      std::nan(""), {WordType::Choice, WordType::Float}, true, {"x", "y"}, {"%r1", "%r2"}};
  const abi::Contribution contribution{5,  abi::Reduction::Max, WordType::Signed,
                                       -1, int64_t{-6},         21};
  abi::Group group{7, {}, 8, {contribution}, 0, "div", 38};
  for (const abi::Value& value : every_kind_of_value()) group.key.push_back({value});
  const abi::SiteTable table{"k",
                             {1, 7},
                             {site},
                             {{site, {capture}}},
                             {group},
                             {{9, 10}},
                             {{22, 23}},
                             {{24, 25}},
                             {11, 12, 13, 26, 27, 28, 64, 1, {31, 32, 33, 34, 35, 36, 37}},
                             {{{{"b.cu", 5, "", true, true}}, true}},
                             {{7, abi::Check::Bounds, {{.name = "tile"}}}}};
  abi::LaunchNeeds needs{true,
                         {{abi::TextRelation::Matches, "epoch*"},
                          {abi::TextRelation::Equals, "x", probes::placeholder("op")}}};
  needs.checks = {2, {{2, 8}}};
  return {{{"-e", "at: load # é", true}},
          {{{"n", "2"}}, 64},
          {{"_Z1k", "twin", 14, 16, table, {"w"}, true, needs, {"g"}}}};
}

TEST(Manifest, EveryMemberComesBack) {
  ptxparse::Module module = ptxparse::parse(test::kTwoKernels);
  EXPECT_EQ(injector::find_manifest(module), nullptr);
  injector::embed_manifest(module, injector::write_manifest(example()), test::kTwoKernels);
  module = ptxparse::parse(ptxparse::print(module));
  ASSERT_NE(injector::find_manifest(module), nullptr);
  const injector::Manifest read =
      injector::read_manifest(injector::manifest_text(*injector::find_manifest(module)));

  const probes::SpecSource& source = read.sources.at(0);
  EXPECT_EQ(std::tie(source.name, source.text, source.is_inline),
            std::tuple("-e", "at: load # é", true));
  EXPECT_EQ(read.overrides.params, example().overrides.params);
  EXPECT_EQ(read.overrides.sample, 64U);

  // Structured bindings, so that a member added to the ABI and not to the manifest stops the build.
  const auto& [original, name, parameters, offset, table, warnings, has_dynamic_stack, needs,
               gaps] = read.twins.at(0);
  EXPECT_TRUE(has_dynamic_stack);
  EXPECT_TRUE(needs.phase);
  EXPECT_EQ(gaps, std::vector<std::string>{"g"});
  EXPECT_EQ(needs.text_tests, example().twins.at(0).needs.text_tests);
  EXPECT_EQ(std::tie(original, name, parameters, offset, warnings.at(0)),
            std::tuple("_Z1k", "twin", 14U, 16U, "w"));
  const auto& [kernel, probes, sites, emitters, groups, event_counters, overflow_counters,
               unclosed_counters, cells, chains, checks] = table;
  EXPECT_EQ(checks.at(0).sites.at(0).name, "tile");
  EXPECT_EQ(needs.checks.extents, (std::vector<abi::ParameterWord>{{2, 8}}));
  EXPECT_EQ(chains, example().twins.at(0).table.chains);
  EXPECT_EQ(kernel, "k");
  EXPECT_EQ(probes, (std::vector{1U, 7U}));
  const auto& [emitter_site, captures] = emitters.at(0);
  for (const auto& [probe, id, function, opcode, ptx_line, file, line, at, is_lifted, pc,
                    machine_opcode, chain, stack] : {sites.at(0), emitter_site}) {
    EXPECT_EQ(std::tie(is_lifted, pc, machine_opcode, chain), std::tuple(true, 32U, "LDG", 0));
    EXPECT_EQ(std::tie(probe, id, function, opcode, ptx_line, file, line, at),
              std::tuple(1U, 2U, "f", "ld.u32", 3U, "a.cu", 4U, "load"));
  }
  const auto& [constant, words, is_list, choices, names] = captures.at(0);
  EXPECT_TRUE(std::isnan(std::get<double>(constant)));
  EXPECT_EQ(words, (std::vector{WordType::Choice, WordType::Float}));
  EXPECT_TRUE(is_list);
  EXPECT_EQ(choices, (std::vector<std::string>{"x", "y"}));
  EXPECT_EQ(names, (std::vector<std::string>{"%r1", "%r2"}));
  const auto& [group_probe, key, firings, contributions, group_chain, group_opcode, common] =
      groups.at(0);
  EXPECT_EQ(std::tie(group_probe, firings, group_chain, group_opcode, common),
            std::tuple(7U, 8U, 0, "div", 38));
  std::vector<abi::Value> constants;
  constants.reserve(key.size());
  for (const abi::Capture& part : key) constants.push_back(part.constant);
  EXPECT_EQ(constants, every_kind_of_value());
  const auto& [aggregate, reduction, type, cell, each, count] = contributions.at(0);
  EXPECT_EQ(std::tie(aggregate, reduction, type, cell, std::get<int64_t>(each), count),
            std::tuple(5U, abi::Reduction::Max, WordType::Signed, -1, -6, 21U));
  const auto& [counter_probe, counter_cell] = event_counters.at(0);
  const auto& [integer_sums, float_sums, maxima, slots, slot_cells, scratch_bytes, shards,
               check_count, row] = cells;
  EXPECT_EQ(std::tie(row.first_slot, row.slots, row.key_words, row.integer_end, row.float_end,
                     row.end, row.overflow_cell),
            std::tuple(31U, 32U, 33U, 34U, 35U, 36U, 37U));
  EXPECT_EQ(std::tie(counter_probe, counter_cell, integer_sums, float_sums, maxima),
            std::tuple(9U, 10U, 11U, 12U, 13U));
  EXPECT_EQ(std::tie(slots, slot_cells, scratch_bytes, shards, check_count),
            std::tuple(26U, 27U, 28U, 64U, 1U));
  EXPECT_EQ(std::tie(overflow_counters.at(0).cell, unclosed_counters.at(0).cell),
            std::tuple(23U, 25U));
}

TEST(Manifest, DamagedOrOversizedCompressionIsRefused) {
  // The last is a frame that says it holds 1 TiB.
  for (const char* bytes :
       {"1, 2, 3", "40, 181, 47, 253", "40, 181, 47, 253, 224, 0, 0, 0, 0, 0, 1, 0, 0, 1, 0, 0"}) {
    const std::string ptx = std::string(
                                ".version 8.0\n.target sm_90\n.address_size 64\n.global .b8 "
                                "__ptxprobe_manifest_0[] = {") +
                            bytes + "};";
    EXPECT_THAT([&] { injector::find_manifests(ptx); },
                testing::ThrowsMessage<std::runtime_error>(testing::HasSubstr("decompressed")));
  }
}

TEST(Manifest, OtherVersionsAndDamageAreRefused) {
  const std::string text = injector::write_manifest(example());
  for (const std::string key : {"\"format\":", "\"abi\":"}) {
    std::string changed = text;
    changed.insert(changed.find(key) + key.size(), "9");
    EXPECT_THROW(injector::read_manifest(changed), std::runtime_error) << key;
  }
  for (const char* number : {"14.5", "1e30", "99999999999999999999"}) {
    std::string changed = text;
    changed.replace(changed.find(":14,") + 1, 2, number);
    EXPECT_THROW(injector::read_manifest(changed), std::runtime_error) << number;
  }
  for (const std::string& damaged :
       {text.substr(0, text.size() / 2), std::string("[]"), std::string("{}")}) {
    EXPECT_THROW(injector::read_manifest(damaged), std::runtime_error);
  }
}

}  // namespace
}  // namespace ptxprobe::cli
