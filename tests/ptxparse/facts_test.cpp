// Instruction facts, against the operand lists in the PTX ISA.
#include "ptxparse/facts.h"

#include <gtest/gtest.h>

#include <string>

#include "ptxparse/parser.h"

namespace ptxparse {
namespace {

Instruction instruction(std::string_view text) {
  return std::get<Instruction>(parse_statements(text).at(0));
}

/// "written... <- read...".
std::string flow(std::string_view text) {
  const Instruction parsed = instruction(text);
  std::string out;
  for_each_write(parsed, [&](const Operand& operand) { out += operand.name + " "; });
  out += "<-";
  for_each_read(parsed, [&](const std::string& name) { out += " " + name; });
  return out;
}

TEST(Facts, ReadsAndWrites) {
  EXPECT_EQ(flow("@g add.u32 d, a, 1;"), "d <- g a");
  EXPECT_EQ(flow("setp.lt.and.s32 p|q, a, b, !c;"), "p q <- a b c");
  EXPECT_EQ(flow("ld.v2.u32 {d, _}, [a+4];"), "d <- a");
  EXPECT_EQ(flow("st.v2.u32 [a], {x, y};"), "<- a x y");
  EXPECT_EQ(flow("tex.2d.v2.u32.s32 {d, e}|p, [t, {x, y}];"), "d e p <- t x y");
  EXPECT_EQ(flow("bar.sync id, n;"), "<- id n");
  EXPECT_EQ(flow("barrier.red.popc.u32 d, id, p;"), "d <- id p");
  EXPECT_EQ(flow("mbarrier.init.b64 [a], n;"), "<- a n");
  EXPECT_EQ(flow("mbarrier.try_wait.b64 p, [a], s;"), "p <- a s");
  EXPECT_EQ(flow("nanosleep.u32 t;"), "<- t");
  EXPECT_EQ(flow("stackrestore.u64 s;"), "<- s");
  EXPECT_EQ(flow("brx.idx i, t;"), "<- i t");
  EXPECT_EQ(flow("call (d), f, (x);"), "d <- f x");
  EXPECT_EQ(flow("call f, (x), shape;"), "<- f x shape");
  EXPECT_EQ(flow("wgmma.mma_async.f32 {d, e}, a, b, p;"), "d e <- d e a b p");
  EXPECT_EQ(flow("tcgen05.ld.sync.32x32b.x1.b32 {d}, [t];"), "d <- t");
  EXPECT_EQ(flow("tcgen05.ld.red.sync.32x32b.x2.min.f32 {d, e}, m, [t];"), "d e m <- t");
  EXPECT_EQ(flow("tcgen05.dealloc.sync.b32 t, n;"), "<- t n");
  EXPECT_EQ(flow("frob x, [a], y;"), "x y <- x a y");
  EXPECT_FALSE(is_known_opcode(instruction("frob;")));
  EXPECT_FALSE(operand_use(instruction("frob [a];"), 0).written);
}

TEST(Facts, CarryAndControl) {
  EXPECT_TRUE(writes_carry(instruction("mad.lo.cc.u32 d, a, b, c;")));
  EXPECT_FALSE(reads_carry(instruction("add.cc.u32 d, a, b;")));
  EXPECT_TRUE(reads_carry(instruction("subc.u32 d, a, b;")));
  EXPECT_FALSE(writes_carry(instruction("subc.u32 d, a, b;")));
  EXPECT_EQ(branch_target(instruction("@p bra.uni L;")), "L");
  EXPECT_TRUE(is_terminator(instruction("trap;")));
  EXPECT_FALSE(is_terminator(instruction("call f;")));
  EXPECT_EQ(first_type(instruction("cvt.rn.f32.s64 d, a;")), "f32");
  EXPECT_EQ(last_type(instruction("cvt.rn.f32.s64 d, a;")), "s64");
}

TEST(Facts, CallParts) {
  const Instruction indirect = instruction("call (r), fp, (a, b), shape;");
  const CallParts parts = call_parts(indirect).value();
  EXPECT_EQ(parts.returns.size(), 1U);
  EXPECT_EQ(parts.callee, "fp");
  EXPECT_EQ(parts.arguments.size(), 2U);
  EXPECT_EQ(parts.arguments_operand, 2U);
  EXPECT_EQ(parts.prototype, "shape");
  EXPECT_FALSE(call_parts(instruction("call f;")).value().arguments_operand);
  EXPECT_FALSE(call_parts(instruction("call (r);")));
}

/// "kind space count*type=bytes", then the places of the address, value and destination.
std::string access(std::string_view text) {
  const auto found = memory_access(instruction(text));
  if (!found) return "none";
  const auto place = [](std::optional<size_t> at) { return at ? std::to_string(*at) : "-"; };
  return std::string(1, "LSA"[static_cast<int>(found->kind)]) + " " +
         std::string(to_string(found->space)) + (found->cluster ? "::cluster " : " ") +
         std::to_string(found->count) + "*" + found->type + "=" + std::to_string(found->bytes) +
         " " + place(found->address) + place(found->value) + place(found->destination);
}

TEST(Facts, MemoryAccesses) {
  EXPECT_EQ(access("ld.f32.v4.global.nc {a, b, c, d}, [p];"), "L global 4*f32=16 1-0");
  EXPECT_EQ(access("ldu.u8 a, [p];"), "L generic 1*u8=1 1-0");
  EXPECT_EQ(access("ld.param::entry.b128 a, [p];"), "L param 1*b128=16 1-0");
  EXPECT_EQ(access("st.shared::cta.u16 [p], a;"), "S shared 1*u16=2 01-");
  EXPECT_EQ(access("st.async.shared::cluster.mbarrier::complete_tx::bytes.b64 [p], a, [m];"),
            "S shared::cluster 1*b64=8 01-");
  EXPECT_EQ(access("atom.global.cas.b64 d, [p], old, new;"), "A global 1*b64=8 130");
  EXPECT_EQ(access("atom.add.noftz.f16x2 d, [p], a;"), "A generic 1*f16x2=4 120");
  EXPECT_EQ(access("red.global.add.v2.f32 [p], {a, b};"), "A global 2*f32=8 01-");
  EXPECT_EQ(access("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {a, b, c, d}, [p];"),
            "L shared 4*b32=16 1-0");
  EXPECT_EQ(access("ldmatrix.sync.aligned.m16n16.x1.trans.b8 {a, b}, [p];"),
            "L generic 2*b32=8 1-0");
  EXPECT_EQ(access("stmatrix.sync.aligned.m8n8.x1.b16 [p], {a};"), "S generic 1*b32=4 01-");
  EXPECT_EQ(memory_access(instruction("ldmatrix.m8n8.x2.b16 {a, b}, [p];"))->matrix_rows, 16U);
  EXPECT_EQ(access("st.bulk.weak.shared::cta [p], n, 0;"), "S shared 1*=0 0--");
  EXPECT_EQ(memory_access(instruction("st.bulk [p], n, 0;"))->size, 1U);
  EXPECT_EQ(access("multimem.ld_reduce.add.v2.f32 {a, b}, [p];"), "L global 2*f32=8 1-0");
  EXPECT_EQ(access("multimem.st.global.b64 [p], a;"), "S global 1*b64=8 01-");
  EXPECT_EQ(access("multimem.red.add.u32 [p], a;"), "A global 1*u32=4 01-");
  // A 32nd of a matrix of 32 x 16, 16 x 8 and 32 x 8.
  EXPECT_EQ(access("wmma.load.a.sync.aligned.m32n8k16.row.shared.f16 {a}, [p];"),
            "L shared 16*f16=32 1-0");
  EXPECT_EQ(access("wmma.load.b.sync.aligned.col.m32n8k16.s8 {a}, [p], n;"),
            "L generic 4*s8=4 1-0");
  EXPECT_EQ(access("wmma.store.d.sync.aligned.row.m32n8k16.global.f32 [p], {a};"),
            "S global 8*f32=32 01-");
  EXPECT_EQ(access("cvta.global.u64 a, b;"), "none");
  EXPECT_EQ(access("ld.u32 a;"), "none");
}

}  // namespace
}  // namespace ptxparse
