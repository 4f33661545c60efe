// Bad PTX gets an error at the right place, and never a crash.
#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <string>

#include "ptxparse/parser.h"
#include "ptxparse/printer.h"
#include "tests/ptxparse/toolkit.h"

namespace ptxparse::test {
namespace {

/// `marked` has a backtick just before the place to blame.
void expect_error(std::string marked, std::string_view message) {
  SCOPED_TRACE(marked.substr(0, 200));
  const size_t at = marked.find('`');
  const size_t line = 1 + std::count(marked.data(), marked.data() + at, '\n');
  const size_t column = at - marked.rfind('\n', at);
  marked.erase(at, 1);
  try {
    parse(marked);
    ADD_FAILURE() << "it parsed";
  } catch (const ParseError& error) {
    EXPECT_EQ(error.diagnostic().line, line) << error.what();
    EXPECT_EQ(error.diagnostic().column, column) << error.what();
    EXPECT_NE(error.diagnostic().message.find(message), std::string::npos) << error.what();
  }
}

std::string in_kernel(const std::string& body) {
  return module_text(".entry k() {\n" + body + "\n}");
}

TEST(Errors, Header) {
  expect_error("`", ".version");
  expect_error("// note\n`hello world", ".version");
  expect_error("`.target sm_90", ".version");
  expect_error(".version `8\n.target sm_90", "a version");
  expect_error(".version 8.0\n`.entry k() {}", ".target");
  expect_error(".version 8.0\n.target sm_90\n.address_size `48", "32 or 64");
  expect_error(module_text("`.version 8.0"), "only one");
}

TEST(Errors, MissingSemicolon) {
  for (const char* body : {"mov.u32 a, b`\nadd.u32 a, a, 1;", "mov.u32 a, b`\n.reg .b32 c;", "ret`",
                           "ret`\nexit;", "ret`\nL: exit;", "ret`\n.loc 1 2 3", "ret`\n@p exit;",
                           "ret`\n{ exit; }", "wgmma.fence.sync.aligned`\nmov.u32 a, b;",
                           ".reg .b32 a`\n.reg .b32 b;", "mov.u32 a, 1`\nL: ret;"}) {
    expect_error(in_kernel(body), "expected ';'");
  }
  expect_error(in_kernel("add.u32 a, b `c;"), "expected ',' or ';'");
}

TEST(Errors, Brackets) {
  expect_error(module_text(".entry k() { { ret; }`\n"), "expected '}'");
  expect_error(module_text(".entry k() { ret;\n`.visible .entry j() { ret; }"), "expected '}'");
  expect_error(module_text(".entry k() { ret; } `}"), "closes nothing");
  expect_error(in_kernel("ld.u32 a, [b`;"), "expected ']'");
  expect_error(in_kernel("mov.b64 {a, b`;"), "expected '}'");
  expect_error(module_text(".future (1, 2`]"), "expected ')'");
}

TEST(Errors, Garbage) {
  expect_error(module_text("`hello"), "a directive");
  expect_error(in_kernel("`\x01"), "byte 0x01");
  expect_error(in_kernel("mov.u32 a, `\\;"), "character '\\'");
  expect_error(in_kernel("`42;"), "an instruction");
  expect_error(in_kernel("`%r1, %r2;"), "an opcode");
  expect_error(in_kernel("add.u32 a, `, b;"), "an operand");
  expect_error(in_kernel(".reg `a;"), "a type");
  expect_error(in_kernel(".reg .b32 `.b32 a;"), "a name");
  expect_error(in_kernel("`/* ret;"), "never closed");
  expect_error(in_kernel(".pragma `\"x;"), "never closed");
  expect_error(in_kernel("`#define X"), "'#'");
}

TEST(Errors, Numbers) {
  for (const char* number : {"0x", "09", "12ab", "0f3F80", "0d00", "1.5x", "1e"}) {
    expect_error(in_kernel(std::string("mov.b64 a, `") + number + ";"), "not a valid number");
  }
  expect_error(in_kernel("mov.b64 a, `0x10000000000000000;"), "64 bits");
  expect_error(in_kernel("mov.b64 a, 1`/0;"), "division by zero");
  expect_error(in_kernel("mov.b64 a, 1.0`+1;"), "mixes");
  expect_error(in_kernel(".local .b8 a[`-1];"), "negative");
}

TEST(Errors, Labels) {
  expect_error(in_kernel("@p bra `nowhere;"), "'nowhere' is not defined");
  expect_error(in_kernel("{ inner: ret; } bra `inner;"), "'inner' is not defined");
  expect_error(in_kernel("{ L: ret; } { bra `L; }"), "'L' is not defined");
  expect_error(in_kernel("t: .branchtargets A, `B; A: brx.idx i, t;"), "'B' is not defined");
  expect_error(in_kernel("brx.idx i, `t;"), "'t' is not defined");
  expect_error(in_kernel("L: ret; `L: ret;"), "twice");
  expect_error(in_kernel("`.callprototype _ ();"), "needs a label");
  expect_error(in_kernel("`bra 4;"), "no label");
  EXPECT_EQ(parse_statements("bra outside; { ret; }").size(), 4U);
}

TEST(Errors, NestingIsBounded) {
  for (const std::string opener : {"{", "(", "-", "[a,", "a[", "1?", "(.s64)"}) {
    std::string deep;
    for (int i = 0; i < 100000; ++i) deep += opener;
    EXPECT_THROW(parse(in_kernel("mov.b32 a, " + deep)), ParseError) << opener;
    EXPECT_THROW(parse(module_text(".global .b32 a = " + deep)), ParseError) << opener;
  }
  EXPECT_THROW(parse(in_kernel(std::string(100000, '{') + std::string(100000, '}'))), ParseError);
}

constexpr std::string_view kFunction =
    ".visible .entry k(.param .u64 .ptr .align 8 p) .maxntid 32 {\n"
    ".reg .b32 r<4>; .loc 1 2 3, function_name f, inlined_at 1 1 1\n"
    "t: .branchtargets L; L: @!q ld.v2.u32 {r0, _}, [a+-(4*2)]; /* c */\n"
    "{ s: .callprototype _ (.param .b8 _[2]); call (r1), f, (0f3F800000), s; }\n"
    ".pragma \"x\"; .global .u8 g[] = {0xff(generic(h)+1)}; brx.idx r0, t; }";

TEST(Errors, EveryTruncationOfAFunction) {
  EXPECT_NO_THROW(parse(module_text(kFunction)));
  for (size_t size = kFunction.find(" k("); size < kFunction.size(); ++size) {
    EXPECT_THROW(parse(module_text(kFunction.substr(0, size))), ParseError) << size;
  }
}

TEST(Errors, DamagedTextIsRefusedOrPrintsBack) {
  std::mt19937 random(1);
  int refused = 0;
  for (int i = 0; i < 20000; ++i) {
    std::string text(kFunction);
    text[random() % text.size()] = kFunction[random() % kFunction.size()];
    std::string printed;
    try {
      printed = print(parse(module_text(text)));
    } catch (const ParseError&) {
      ++refused;
      continue;
    }
    ASSERT_NO_THROW(EXPECT_EQ(print(parse(printed)), printed)) << text;
  }
  EXPECT_GT(refused, 0);
}

TEST(Errors, Rendering) {
  EXPECT_EQ(render({2, 4, "bad", "mend it"}, "k.ptx", "one\r\n\tab cd\r\n"),
            "k.ptx:2:4: error: bad\n ab cd\n   ^\nhint: mend it\n");
  const std::string wide = std::string(50000, 'a') + "X" + std::string(50000, 'b');
  EXPECT_EQ(render({1, 50001, "bad", ""}, "k.ptx", wide),
            "k.ptx:1:50001: error: bad\n..." + std::string(60, 'a') + "X" + std::string(59, 'b') +
                "...\n" + std::string(63, ' ') + "^\n");
}

// Each copy has no spare byte, so a sanitiser sees a read past its end.
TEST(Errors, AnInstructionThatIsCutShort) {
  constexpr std::string_view kLines[] = {
      "ret",
      "@!%p1 bra.uni $L",
      "@p bra\tnowhere",
      "mad.lo.s32 \t%r1, %tid.x, -10, 0",
      "mov.b64 d,999999999999999999",
      "and.b64 d, 0x0, 0xFfffffffffffff0",
      "add.f32 %f1, 0f3F80000e, 0fFF800000",
      "mov.f64 d, 0dBFF000000000000a",
      "ld.L1::no_allocate.v2.u32 {%r1, %r2}, [%rd1+-8]",
      "st.v2.b32 [ %rd1 + 0 ], { a.x, 1 }",
      "st.u8 [a], v.b3210123",
      "mov.u32 _a, WARP_SZa",
      "call f",
      "x.a1d y",
  };
  for (const std::string_view line : kLines) {
    for (size_t length = 1; length <= line.size(); ++length) {
      const std::string cut = "ret;" + std::string(line.substr(0, length));
      const std::vector<char> text(cut.begin(), cut.end());
      EXPECT_THROW(parse_statements({text.data(), text.size()}), ParseError) << line;
    }
  }
}

}  // namespace
}  // namespace ptxparse::test
