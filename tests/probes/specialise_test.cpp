// What expressions mean at a site.
#include <gtest/gtest.h>

#include <bit>
#include <stdexcept>

#include "tests/probes/expect_results.h"

namespace ptxprobe::probes {
namespace {

TEST(Specialise, PrecedenceIsThatOfC) {
  expect_results({}, {{"1 + 2 * 3", "7"},
                      {"10 - 3 - 2", "5"},
                      {"1 << 2 + 1", "8"},
                      {"6 & 3 == 2", "0"},
                      {"1 | 2 ^ 3 & 6", "1"},
                      {"1 || 0 && 0", "true"},
                      {"2 == 1 < 3", "false"},
                      {"!0 + ~0", "0"},
                      {"0 ? 1 : 0 ? 2 : 3", "3"},
                      {"1 + 1 in 2..1 + 1 && 1", "true"},
                      {"3 in (1 + 1)..4", "true"},
                      {"3 in (1) * 2..4", "true"},
                      {"3 in (3)", "true"},
                      {"-3 in -4..-3", "true"},
                      {"1.5 in 1..2", "true"},
                      {"0xe+1", "15"}});
}

TEST(Specialise, ArithmeticHasNoUndefinedCase) {
  expect_results({}, {{"7 / 0", "0"},
                      {"7 % 0", "0"},
                      {"7.5 / 0", "0d"},
                      {"-7 / 2", "-3"},
                      {"-7 % 2", "-1"},
                      {"7 / 2.", "3.5d"},
                      {"(1 << 63) / -1", "-9223372036854775808"},
                      {"(1 << 63) % -1", "0"},
                      {"1 << 64", "0"},
                      {"1 << -1", "0"},
                      {"-8 >> 1u", "-4"},
                      {"-8 >> 99", "-1"},
                      {"0x8000000000000000 >> 63", "1u"},
                      {"0u - 1", "18446744073709551615u"},
                      {"true + true", "2"},
                      {"abs(-3)", "3"},
                      {"min(inf - inf, 2)", "2d"},
                      {"max(2, inf - inf)", "2d"},
                      {"inf - inf != inf - inf", "true"},
                      {"inf - inf >= 0", "false"},
                      {"popcount(-1)", "64"},
                      {"1 ? 1 : 2.5", "1d"}});
}

TEST(Specialise, ConversionsAndCasts) {
  expect_results({}, {{"u8(257)", "1u"},
                      {"s8(255)", "-1"},
                      {"i32(0xffffffff)", "-1"},
                      {"u8(300.0)", "255u"},
                      {"u32(-1.0)", "0u"},
                      {"s16(-1e9)", "-32768"},
                      {"s32(-2.9)", "-2"},
                      {"s64(inf)", "9223372036854775807"},
                      {"u64(inf - inf)", "0u"},
                      {"f32(16777217)", "16777216d"},
                      {"f32(0.1) == 0.1f", "true"},
                      {"0.1f == 0.1", "false"},
                      {"as_f32(0x3fc00000)", "1.5d"},
                      {"as_u32(1.5) == 0x3fc00000", "true"},
                      {"as_u64(1.0) == 0x3ff0000000000000", "true"},
                      {"as_f16(0xc100)", "-2.5d"},
                      {"as_f16(1) * (1 << 24)", "1d"},
                      {"as_f16(0x7bff)", "65504d"},
                      {"as_bf16(0x3fc0)", "1.5d"}});
}

TEST(Specialise, SignedAndUnsignedCompareAsNumbers) {
  const FakeSite site = FakeSite()
                            .with_run_time(Field::Addr, ~uint64_t{0})
                            .with_run_time(Field::TidX, 0)
                            .with_value(Element::U32, {0});
  expect_results(site, {{"addr > -1", "true"},
                        {"addr == -1", "false"},
                        {"tid.x - 1 < 0", "true"},
                        {"tid.x - 1 != addr", "true"},
                        {"addr <= tid.x - 1", "false"},
                        {"value > -1", "true"},
                        {"value in -1..0", "true"}});
}

TEST(Specialise, NullSpreadsAndFailsTests) {
  expect_results(FakeSite().with_run_time(Field::Lane, 3),
                 {{"line", "null"},
                  {"abs(line + 1)", "null"},
                  {"line == 1", "false"},
                  {"line != 1", "false"},
                  {"!(line == 1)", "true"},
                  {"file != \"a\"", "false"},
                  {"file ~ \"*\"", "false"},
                  {"taken", "null"},
                  {"taken || lane", "true"},
                  {"has(line)", "false"},
                  {"has(lane)", "true"},
                  {"has(param(0))", "false"},
                  {"all(value > 0)", "false"},
                  {"isnan(value)", "false"},
                  {"lane in (line, 3)", "true"},
                  {"lane in (line)", "false"},
                  {"line in (3, 0)", "false"},
                  {"lane in line..9", "false"},
                  {"has(line) ? line : -1", "-1"},
                  {"lane ? 1 : line", "null"},
                  {"has(file) ? file : \"none\"", "none"}});
}

TEST(Specialise, ListsHoldForAnyElement) {
  expect_results(FakeSite().with_value(Element::F32, {f32(-1), f32(9)}),
                 {{"value", "[-1d, 9d]"},
                  {"value * value + 1", "[2d, 82d]"},
                  {"value > 0", "true"},
                  {"!(value > 0)", "false"},
                  {"all(value > 0)", "false"},
                  {"all(value > -2)", "true"},
                  {"value > 0 && value < 5", "true"},
                  {"any(value > 0 && value < 5)", "false"},
                  {"value in 0..5", "false"},
                  {"all(value in (9, -1))", "true"},
                  {"any(!(value > 0))", "true"},
                  {"value > 0 ? value : 0", "[0d, 9d]"},
                  {"value > 0 ? 1 : 0", "1"},
                  {"all((value > 0 ? \"a\" : \"b\") == \"a\")", "true"}});
}

TEST(Specialise, IntegerOperandsReadAsFloatsInIsnan) {
  expect_results(FakeSite().with_value(Element::B32, {0, kNan32}),
                 {{"isnan(value)", "true"},
                  {"all(isnan(value))", "false"},
                  {"isinf(value)", "false"},
                  {"isnan(f32(value))", "false"}});
  expect_results(FakeSite().with_value(Element::S32, {0xff800000}),
                 {{"isinf(value)", "true"}, {"popcount(value)", "9"}});
  expect_results(FakeSite().with_value(Element::U16, {0x7e00}), {{"isnan(value)", "true"}});
  expect_results(FakeSite().with_value(Element::BF16, {0x7e00}), {{"isnan(value)", "false"}});
  expect_results(FakeSite().with_value(Element::B64, {0x7ff0000000000000}),
                 {{"isinf(value)", "true"}});
  expect_results(FakeSite().with_value(Element::U8, {0xff}), {{"isnan(value)", "false"}});
}

TEST(Specialise, BitOperationsOnAFloatOperandUseItsBits) {
  expect_results(FakeSite().with_value(Element::F32, {f32(5.5)}),
                 {{"value >> 23", "129u"},
                  {"value & 1", "0u"},
                  {"value % 4", "1"},
                  {"(value * 2) & 1", "1"},
                  {"as_u32(value) == 0x40b00000", "true"},
                  {"u32(value)", "5u"}});
}

TEST(Specialise, Texts) {
  const FakeSite site = FakeSite()
                            .with_run_time(Field::Space, 2)
                            .with(Field::File, Fact::text("src/a.cu"))
                            .with(Field::Access, Fact::integer(1));
  expect_results(site, {{"space", "chosen local"},
                        {"access", "write"},
                        {"file ~ \"*.cu\"", "true"},
                        {"file ~ \"a.cu\"", "true"},
                        {"file == \"a.cu\" && \"src/a.cu\" == file", "true"},
                        {"file != \"a.cu\"", "false"},
                        {"file in (\"b.cu\", \"a.cu\")", "true"},
                        {"file == \".cu\" || file == \"rc/a.cu\" || file ~ \"src\"", "false"},
                        {"space ~ \"*al\"", "true"},
                        {"\"local\" != space", "false"},
                        {"space in (\"const\", \"global\")", "false"},
                        {"space == space", "true"},
                        {"space == \"const\" ? file : space", "chosen local"},
                        {"space == \"local\" ? file : space", "chosen src/a.cu"}});
}

TEST(Specialise, StaticFactsFoldAway) {
  const FakeSite site = FakeSite()
                            .with_run_time(Field::Space, 0)
                            .with_run_time(Field::Lane, 0)
                            .with_run_time(Field::Addr, 0)
                            .with(Field::Size, Fact::integer(4))
                            .with_params({Element::S32});
  for (const auto& [text, expected] : Cases{
           {"lane > 1 && size == 8", "false"},
           {"size == 8 && lane > 1", "false"},
           {"lane > 1 || size == 4", "true"},
           {"size == 4 && lane >= size * 2", "le(8, lane)"},
           {"space == \"shared\"", "eq(space, 1)"},
           {"space ~ \"*al\"", "or(eq(space, 0), eq(space, 2))"},
           {"space ~ \"*\"", "true"},
           {"addr == 16", "eq(addr, 16u)"},
           {"addr < -1", "false"},
           {"param(0) < 0", "lt(decode.s32(param(0, 0, s32)), 0)"},
           {"isnan(param(0, 8, \"f64\"))", "isnan(decode.f64(param(0, 8, f64)))"},
           {"param(1) == 0", "false"},
       }) {
    EXPECT_EQ(to_string(specialise_condition(expression(text), site)), expected) << text;
  }
}

TEST(Specialise, EveryFunctionIsWellTypedForEveryElement) {
  for (int element = 0; element <= static_cast<int>(Element::F64); ++element) {
    const FakeSite site = FakeSite().with_value(static_cast<Element>(element), {1, 2});
    for (const FunctionInfo& function : functions()) {
      if (function.spans_warp() || function.spans_table()) continue;
      for (const std::string argument : {"value", "-value"}) {
        if (function.function == Function::Has && argument != "value") continue;
        const std::string rest = function.arity == 2 ? ", value > 0)" : ")";
        EXPECT_NE(result(std::string(function.name) + "(" + argument + rest, site), "null");
      }
    }
  }
}

TEST(Specialise, RefusesFactsThatBreakTheContract) {
  EXPECT_THROW(result("line", FakeSite().with_run_time(Field::Line, 1)), std::logic_error);
}

TEST(Evaluate, ReadsOnlyTheLeavesItNeeds) {
  const FakeSite site =
      FakeSite().with_run_time(Field::Lane, 0).with(Field::Clock, Fact::run_time());
  expect_results(
      site, {{"lane && clock", "false"}, {"!lane || clock", "true"}, {"lane ? clock : 2", "2u"}});
  EXPECT_THROW(result("lane || clock", site), std::out_of_range);
}

}  // namespace
}  // namespace ptxprobe::probes
