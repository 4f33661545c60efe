// Legal PTX that defeats line-based tools. Each form is checked in the tree, and ptxas must give
// the same code for the printed module as for the original.
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "ptxparse/builder.h"
#include "ptxparse/parser.h"
#include "ptxparse/printer.h"
#include "tests/ptxparse/toolkit.h"

namespace ptxparse::test {
namespace {

using Strings = std::vector<std::string>;

Module checked(const std::string& items) {
  const std::string text = module_text(items);
  EXPECT_EQ(round_trip_difference(text, {"-arch=sm_90"}), "");
  return parse(text);
}

template <typename Node, typename Variant>
std::vector<Node> all(const std::vector<Variant>& nodes) {
  std::vector<Node> found;
  for (const Variant& node : nodes) {
    if (const auto* wanted = std::get_if<Node>(&node)) found.push_back(*wanted);
  }
  return found;
}

/// A kernel that gives `body` inputs and stores its outputs, so that ptxas can't drop it.
std::string kernel(const std::string& body) {
  return ".entry k(.param .u64 out) { .reg .b64 a; .reg .b32 r<4>; .reg .pred p, q; "
         "ld.param.u64 a, [out]; mov.u32 r0, %tid.x; setp.eq.u32 p, r0, 3;\n" +
         body + "\nst.global.u32 [a], r1; }\n";
}

/// The instructions of `body`, which starts on line 5.
std::vector<Instruction> instructions(const std::string& body, const std::string& before = "") {
  const auto found = all<Instruction>(checked(before + kernel(body)).find_function("k")->body);
  return {found.begin() + 3, found.end() - 1};
}

TEST(Syntax, SeveralStatementsOnALineAndOneOverSeveral) {
  const auto code = instructions("mov.u32 r1, 1; add.u32 r1, r1, r0; mul.lo.u32\nr1\n,\nr1, 3\n;");
  ASSERT_EQ(code.size(), 3U);
  EXPECT_EQ(code[1].position.line, 5U);
  EXPECT_EQ(code[1].position.column, 16U);
  EXPECT_EQ(print(code[2]), "mul.lo.u32 r1, r1, 3;");
}

TEST(Syntax, BracesAroundAnInstructionAndInComments) {
  const Module module = checked(kernel("{mov.u32 r1, r0;} /* } {\n} */ // }}\n"));
  const auto& body = module.find_function("k")->body;
  EXPECT_EQ(all<ScopeBegin>(body).size(), 1U);
  EXPECT_EQ(all<ScopeEnd>(body).size(), 1U);
  EXPECT_EQ(all<Instruction>(body).back().position.line, 8U);
}

TEST(Syntax, BracesInsideAnAddress) {
  const auto code = instructions("tex.2d.v4.u32.s32 {r1, r2, r3, r0}|q, [a, {r0, r0}];");
  EXPECT_EQ(code[0].modifiers, (Strings{"2d", "v4", "u32", "s32"}));
  EXPECT_EQ(code[0].operands[0].kind, OperandKind::kPair);
  Operand texture = address("a");
  texture.elements = {vector_of({name("r0"), name("r0")})};
  EXPECT_EQ(code[0].operands[1], texture);
}

TEST(Syntax, ModifiersWithColonsSpacesAndInAnyOrder) {
  const auto code = instructions("ld .u32 .L1::no_allocate\n.global.L2::128B r1, [a];");
  EXPECT_EQ(code[0].full_opcode(), "ld.u32.L1::no_allocate.global.L2::128B");
  EXPECT_TRUE(code[0].has("global"));
  EXPECT_FALSE(code[0].has("L1"));
}

TEST(Syntax, PairsSinksAndNegation) {
  const auto code = instructions(
      "setp.lt.and.u32 p|q, r0, 9, !p; @ ! q mov.b64 {r1, _}, a; @p add.u32 r1, r1, 1;");
  EXPECT_EQ(code[0].operands[0], pair_of(name("p"), name("q")));
  EXPECT_EQ(code[0].operands[3], negated("p"));
  EXPECT_EQ(code[1].guard->predicate, "q");
  EXPECT_TRUE(code[1].guard->negated);
  EXPECT_EQ(code[1].operands[0], vector_of({name("r1"), sink()}));
  EXPECT_FALSE(code[2].guard->negated);
}

TEST(Syntax, OffsetsAndArrayElements) {
  const auto code = instructions(
      "ld.global.u8 r1, [a+-1]; ld.global.u32 r2, [a + 4*(1+2)]; ld.local.u32 r3, [16]; "
      "mov.u32 r0, s+8; st.shared.u32 s[r0+1], r2; ld.shared.u32 r1, s[2];",
      ".shared .u32 s[64];");
  EXPECT_EQ(code[0].operands[1], address("a", -1));
  EXPECT_EQ(code[1].operands[1], address("a", 12));
  EXPECT_EQ(code[2].operands[1], address("", 16));
  EXPECT_EQ(code[3].operands[1], name("s", 8));
  EXPECT_EQ(code[4].operands[0].kind, OperandKind::kElement);
  EXPECT_EQ(code[4].operands[0].elements[0], name("r0", 1));
}

TEST(Syntax, ZeroOffsetSurvivesForUnoptimisedCode) {
  const std::string text = module_text(kernel("st.u32 [a+0], r0; ld.u32 r1, [a];"));
  EXPECT_EQ(round_trip_difference(text, {"-arch=sm_90", "-O0"}), "");
  EXPECT_NE(print(parse(text)).find("st.u32 [a+0], r0;\n\tld.u32 r1, [a];"), std::string::npos);
}

TEST(Syntax, ConstantExpressionsFoldAsInPtxas) {
  const std::vector<std::pair<std::string, int64_t>> cases = {
      {"1+2*3", 7},
      {"010 + 0x10 + 0b11", 27},
      {"0x1e+2", 32},
      {"7-2-1", 4},
      {"-7/2", -3},
      {"-7 % 4", 1},
      {"-8>>1", -4},
      {"-8U>>60", 15},
      {"1<<65", 2},
      {"~0 < 0", 0},
      {"(.s64)~0 < 0", 1},
      {"(.u64)-1 > 0", 1},
      {"-1 < 1U", 0},
      {"0xffffffffffffffff < 0", 0},
      {"6&3|8^1", 11},
      {"!5 || 2 && 3", 1},
      {"0 ? 1 : 2 ? 3 : 4", 3},
      {"(1 ? -1 : 1U) < 0", 1},
      {"2 >= 2 == 1 != 0", 1},
      {"1.5 <= 1.25", 0},
      {"WARP_SZ*2", 64},
      {"-9223372036854775807-1", INT64_MIN}};
  std::string list;
  for (const auto& [text, value] : cases) list += (list.empty() ? "" : ", ") + text;
  const Module module = checked(".visible .global .s64 x[] = {" + list + "};");
  const Variable& x = *module.find_variable("x");
  ASSERT_EQ(x.byte_size(), 8 * cases.size());
  for (size_t i = 0; i < cases.size(); ++i) {
    EXPECT_EQ(x.initializer[0].elements[i].value, cases[i].second) << cases[i].first;
  }
}

TEST(Syntax, FloatsKeepTheirBits) {
  const Module module = checked(
      ".visible .global .f32 f[] = {0f7FC00001, 0.1, 0F3f800000};"
      ".visible .global .f64 d[] = {0dFFF8000000000001, -0.0, 1e-3, .5, 2., 1.0/4.0};");
  const auto& f = module.find_variable("f")->initializer[0].elements;
  EXPECT_EQ(f[0].bits(), 0x7FC00001U);
  EXPECT_EQ(f[1], float64(0.1));
  EXPECT_EQ(f[2], float32(1));
  const auto& d = module.find_variable("d")->initializer[0].elements;
  EXPECT_EQ(d[0].bits(), 0xFFF8000000000001U);
  EXPECT_EQ(std::vector(d.begin() + 1, d.end()),
            (std::vector{float64(-0.0), float64(1e-3), float64(0.5), float64(2), float64(0.25)}));
}

TEST(Syntax, ComponentsAndSelectors) {
  const auto code = instructions(
      ".reg .v2 .u32 v; ld.global.v2.u32 v, [a]; add.u32 r1, v.x, v .y; "
      "vmad.s32.s32.s32 r1, -r1.h0, r0.b1, r0; vadd4.u32.u32.u32 r1.b10, r1.b3210, r0.b7654, r0;");
  EXPECT_EQ(code[1].operands[1], name("v.x"));
  EXPECT_EQ(code[1].operands[2], name("v.y"));
  EXPECT_TRUE(code[2].operands[1].minus);
  EXPECT_EQ(code[3].operands[2].component, "b7654");
}

TEST(Syntax, RegisterParametersPrototypesAndAliases) {
  const Module module = checked(
      ".visible .func (.reg .u32 y) f(.reg .u32 x) { add.u32 y, x, 1; ret; }\n"
      ".visible .func (.reg .u32 y) g(.reg .u32 x);\n.alias g, f;\n" +
      kernel(".reg .b64 t; ld.global.u64 t, [a];\n"
             "shape : .callprototype (.reg .u32 _) _ (.reg .u32 _);\n"
             "call (r1), t, (r0), shape; call.uni (r1), f, (r1);"
             "some: .calltargets f; call (r1), t, (r1), some;"));
  EXPECT_EQ(module.find_function("f")->params[0].space, Space::kReg);
  EXPECT_FALSE(module.find_function("g")->is_definition);
  EXPECT_EQ(all<Alias>(module.items).at(0).target, "f");
  const auto& body = module.find_function("k")->body;
  EXPECT_EQ(all<CallPrototype>(body).at(0).label, "shape");
  EXPECT_EQ(all<TargetList>(body).at(0).kind, TargetList::Kind::kCall);
}

TEST(Syntax, DeclarationsAndInitialisers) {
  const Module module = checked(
      ".global .u32 x[4], y = 3;\n.visible .global .u64 p[] = {generic(x)+4, x+8};\n"
      ".visible .global .u8 bytes[] = {0xff(generic(x)+4), 0xff00(x), 0xFF00(0x1234)};\n"
      ".global .attribute(.managed) .align 16 .v2 .f32 m[2][3];\n"
      ".extern .shared .align 16 .b8 dynamic[];\n.const .s16 grid[][2] = {{1, 2}, {3}, {4, 5}};");
  const Operand& pointer = module.find_variable("p")->initializer[0].elements[0];
  EXPECT_EQ(pointer.kind, OperandKind::kGeneric);
  EXPECT_EQ(pointer.name, "x");
  EXPECT_EQ(pointer.value, 4);
  EXPECT_EQ(module.find_variable("bytes")->initializer[0].elements[1].kind, OperandKind::kMask);
  EXPECT_EQ(module.find_variable("y")->alignment(), 4U);
  EXPECT_TRUE(module.find_variable("m")->has_attribute("managed"));
  EXPECT_EQ(module.find_variable("m")->byte_size(), 48U);
  EXPECT_EQ(module.find_variable("m")->alignment(), 16U);
  EXPECT_EQ(module.find_variable("dynamic")->byte_size(), 0U);
  EXPECT_EQ(module.find_variable("grid")->byte_size(), 12U);
}

TEST(Syntax, SamplerInitialisers) {
  const std::string text =
      ".version 8.3\n.target sm_90, texmode_independent\n.address_size 64\n"
      ".global .samplerref s = {addr_mode_0 = clamp_to_border, filter_mode = nearest};";
  EXPECT_EQ(round_trip_difference(text, {"-arch=sm_90"}), "");
  EXPECT_EQ(print(parse(text).find_variable("s")->initializer[0].elements[1]),
            "filter_mode = nearest");
}

TEST(Syntax, SignaturesAndPerformanceDirectives) {
  const Module module = checked(
      ".extern .func unused()\n"
      ".visible .entry k(.param .u64 .ptr.global.align 16 p, .param .align 8 .b8 s[24])\n"
      ".maxntid 128, 2, 1 .minnctapersm 2 .pragma \"nounroll\"; { ret; }");
  const Function& k = *module.find_function("k");
  EXPECT_EQ(k.params[0].pointer->space, Space::kGlobal);
  EXPECT_EQ(uint32_t{k.params[0].pointer->align}, 16U);
  EXPECT_EQ(k.params[0].alignment(), 8U);
  EXPECT_EQ(k.params[1].byte_size(), 24U);
  EXPECT_EQ(k.directive("maxntid")->values, (std::vector<uint64_t>{128, 2, 1}));
  EXPECT_EQ(k.pragmas.at(0).strings, Strings{"nounroll"});
}

TEST(Syntax, DebugInformation) {
  const Module module =
      checked(kernel(".loc 1 7 3\nfirst: .loc 1 2 5, function_name text+1, inlined_at 1 7 3 "
                     "mov.u32 r1, r0; last:") +
              ".file 1 \"C:\\a//b.cu\", 1700000000, 99\n"
              ".section .debug_str { text: .b8 95,102,0 }\n"
              ".section .debug_loc { from: .b32 to-from .b64 first .b64 last+4 .b32 .debug_str+1 "
              "to: .b8 -1 }");
  const Loc loc = all<Loc>(module.find_function("k")->body).at(1);
  EXPECT_EQ(loc.function_name, "text");
  EXPECT_EQ(loc.function_name_offset, 1);
  EXPECT_EQ(loc.inlined_at, (SourcePoint{1, 7, 3}));
  EXPECT_EQ(all<FileDirective>(module.items).at(0).path, "C:\\a//b.cu");
  EXPECT_NE(print(module).find("from:\n\t.b32 to-from\n\t.b64 first\n\t.b64 last+4\n"
                               "\t.b32 .debug_str+1\nto:\n\t.b8 -1\n"),
            std::string::npos);
}

TEST(Syntax, IndirectBranch) {
  const Module module =
      checked(kernel("list: .branchtargets L<2>, end; brx.idx r0, list;\n"
                     "L0: mov.u32 r1, 5; bra end; L1: mov.u32 r1, 6; end:"));
  EXPECT_EQ(all<TargetList>(module.find_function("k")->body).at(0).targets,
            (Strings{"L0", "L1", "end"}));
}

TEST(Syntax, KernelWithNoParameterListAndNoReturn) {
  const Module module = checked(".entry k {}");
  EXPECT_TRUE(module.find_function("k")->is_definition);
  EXPECT_TRUE(module.find_function("k")->body.empty());
}

TEST(Syntax, VeryLongLine) {
  std::string values = "0";
  for (int i = 1; i < 40000; ++i) values += ", " + std::to_string(i % 251);
  ASSERT_GT(values.size(), 100000U);
  const Module module = checked(".visible .global .u8 table[] = {" + values + "};");
  EXPECT_EQ(module.find_variable("table")->byte_size(), 40000U);
}

TEST(Syntax, CarriageReturnsLineMarkersAndTrailingNul) {
  const std::string text =
      ".version 8.3\r\n.target sm_90 // x\r\n.address_size 64\r\n# 1 \"k.cu\"\r\n"
      ".entry k()\r\n{\r\n\tret;\r\n}\r\n";
  EXPECT_EQ(round_trip_difference(text, {"-arch=sm_90"}), "");
  const Module module = parse(text + '\0');
  EXPECT_EQ(module.sm(), 90U);
  EXPECT_EQ(all<Instruction>(module.find_function("k")->body).at(0).position.line, 7U);
}

TEST(Syntax, UnknownOpcodesAndDirectivesPassThrough) {
  const std::string printed =
      print(parse(module_text(".future 1, 2\n.table t\n{ a; b }\n.global .novel .b32 x;\n"
                              ".entry k() .novel 4 { .hint \"x\"; frob.a::b.f32 {x, y}, [z+4], "
                              "(w), 1.0;\n.mark 3\nret; }")));
  for (const char* kept :
       {".future 1, 2\n", ".table t\n{ a; b }\n", ".global .novel .b32 x;\n", ".novel 4\n",
        "\t.hint \"x\";\n", "frob.a::b.f32 {x, y}, [z+4], (w), 0d3FF0000000000000;\n",
        "\t.mark 3\n\tret;\n"}) {
    EXPECT_NE(printed.find(kept), std::string::npos) << kept << " is not in\n" << printed;
  }
}

TEST(Builder, MakesWhatTheParserWould) {
  EXPECT_EQ(
      print(guarded("p", make_instruction("ld.global.f32", {name("f"), address("a", -4)}), true)),
      "@!p ld.global.f32 f, [a+-4];");
  EXPECT_EQ(print(make_call("f", {name("r")}, {unsigned_integer(~0ULL), float32(-2)})),
            "call (r), f, (18446744073709551615U, 0fC0000000);");
  EXPECT_EQ(print(make_registers("b32", "%t", 3)), ".reg .b32 %t<3>;");
  EXPECT_EQ(print(make_param("u64", "x")), ".param .u64 x;");
  EXPECT_EQ(print(make_bytes(Space::kLocal, "b", 24, 8)), ".local .align 8 .b8 b[24];");
  EXPECT_EQ(print(make_label("L")), "L:");
}

TEST(Names, EveryMentionIsRenamedAndNothingElse) {
  const auto text = [](const std::string& s) {
    return module_text(".global .u64 g" + s + "[] = {generic(h" + s + ")+4};\n.func f" + s +
                       "(.reg .b32 x" + s + ") { .reg .b32 r" + s + "<2>; t" + s +
                       ": .branchtargets L" + s + "; L" + s + ": @p" + s + " op {v" + s +
                       ".x, _}, [a" + s + "+4, {c" + s + "}]; }\n.section .debug_info { .b64 L" +
                       s + " .b32 .debug_str }");
  };
  Module module = parse(text(""));
  Strings declared;
  for (Item& item : module.items) {
    for_each_name(item, [&](const std::string& mention, NameRole role) {
      if (role != NameRole::kUse)
        declared.push_back(mention + (role == NameRole::kRange ? "<" : ""));
    });
    mutate_names(item, [](std::string& mention, NameRole) { mention += "_new"; });
  }
  EXPECT_EQ(declared, (Strings{"g", "f", "x", "r<", "t", "L"}));
  EXPECT_EQ(print(module), print(parse(text("_new"))));
}

}  // namespace
}  // namespace ptxparse::test
