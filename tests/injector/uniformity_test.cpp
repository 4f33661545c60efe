// Which guards and addresses are proved to be the same in all lanes.
#include "injector/analysis/uniformity.h"

#include <gtest/gtest.h>

#include <string>

#include "ptxparse/parser.h"

namespace ptxprobe::injector {
namespace {

/// Before `body`, n is a parameter, q points to global memory, t is the thread, and the predicates
/// are `alike` and `differs`. After it, x is an address.
ptxparse::Module module_of(const std::string& body, const std::string& directive = "") {
  return ptxparse::parse(R"(.version 8.0
    .target sm_90
    .address_size 64
    .func (.reg .b32 r) f() { mov.u32 r, %laneid; ret; }
    .entry k(.param .u64 p, .param .u32 count) )" +
                         directive + R"( {
      .reg .b32 n, t, x, y; .reg .b64 q; .reg .pred alike, differs, g;
      ld.param.u64 q, [p]; ld.param.u32 n, [count]; mov.u32 t, %tid.x;
      setp.lt.u32 alike, n, 5; setp.lt.u32 differs, t, 5;
      )" + body + R"(
      st.shared.u32 [x], t;
    })");
}

/// Whether x is known to be uniform after `body`.
bool is_uniform_after(const std::string& body) {
  const ptxparse::Module module = module_of(body);
  const Slice slice(module, "k");
  const FunctionView& kernel = slice.functions.front();
  return Uniformity(kernel).has_one_address(kernel.function.body.size() - 1);
}

TEST(Uniformity, ComesFromParametersAndTheBlock) {
  for (const char* body : {
           "mov.u32 y, %ctaid.y; mad.lo.u32 x, y, n, 4;",
           "ld.global.u32 x, [q+4];",
           "shfl.sync.idx.b32 x, t, 0, 31, -1;",
           "mov.u32 x, 1; @alike mov.u32 x, n;",
           "mov.u32 x, t; mov.u32 x, n;",
           "add.cc.u32 y, n, n; addc.u32 x, n, 0;",
       })
    EXPECT_TRUE(is_uniform_after(body)) << body;
}

TEST(Uniformity, IsLostToAnythingOfAThreadsOwn) {
  for (const char* body : {
           "add.u32 x, n, t;",
           "mov.u32 x, %clock;",
           "ld.local.u32 x, [q];",
           "ld.u32 x, [q];",
           "ld.volatile.global.u32 x, [q];",
           "atom.global.add.u32 x, [q], 1;",
           "shfl.sync.idx.b32 x, t, 0, 0x101f, -1;",
           "shfl.sync.idx.b32 x, t, t, 31, -1;",
           "mov.u32 x, 1; @differs mov.u32 x, n;",
           "mov.u32 x, t; @alike mov.u32 x, n;",
           "selp.u32 x, 1, 2, differs;",
           "add.cc.u32 y, t, n; addc.u32 x, n, 0;",
           "mov.u32 x, n; call (x), f;",
           "mov.u32 x, t; { .reg .b32 x; mov.u32 x, n; }",
       })
    EXPECT_FALSE(is_uniform_after(body)) << body;
}

TEST(Uniformity, SurvivesABranchUnlessLanesBringDifferentValues) {
  EXPECT_TRUE(is_uniform_after("mov.u32 x, 1; @alike bra met; mov.u32 x, 2; met:"));
  EXPECT_TRUE(is_uniform_after("mov.u32 x, 1; @differs bra met; mov.u32 y, 2; met:"));
  EXPECT_FALSE(is_uniform_after("mov.u32 x, 1; @differs bra met; mov.u32 x, 2; met:"));
  EXPECT_FALSE(is_uniform_after("mov.u32 x, 1; @differs bra met; mov.u32 x, 2; met: bar.sync 0;"));
}

TEST(Uniformity, SurvivesALoopThatAllLanesLeaveAtOnce) {
  const auto counting_to = [](const std::string& end) {
    return "mov.u32 x, 0; again: add.u32 x, x, 1; setp.lt.u32 g, x, " + end + "; @g bra again;";
  };
  EXPECT_TRUE(is_uniform_after(counting_to("n")));
  EXPECT_TRUE(is_uniform_after("@differs ret;" + counting_to("n")));
  EXPECT_FALSE(is_uniform_after(counting_to("t")));
}

// Lanes that have parted may load before and after a store.
TEST(Uniformity, OfALoadNeedsLanesThatAreKnownToBeTogether) {
  const std::string parts = "@differs bra met; st.global.u32 [q], t; met:";
  EXPECT_FALSE(is_uniform_after(parts + "ld.global.u32 x, [q];"));
  EXPECT_TRUE(is_uniform_after(parts + "bar.sync 0; ld.global.u32 x, [q];"));
}

/// Whether all lanes are known to run the block that follows `body`.
bool has_all_lanes_after(const std::string& body, const std::string& directive = ".reqntid 8, 8") {
  const ptxparse::Module module = module_of(body + " last:", directive);
  const Slice slice(module, "k");
  const FunctionView& kernel = slice.functions.front();
  return Uniformity(kernel).has_all_lanes(kernel.cfg.block_of(kernel.function.body.size() - 1));
}

TEST(Uniformity, AWarpIsWholeOnlyInBlocksOfAStatedSize) {
  EXPECT_TRUE(has_all_lanes_after(""));
  for (const char* directive : {"", ".maxntid 64", ".reqntid 48"})
    EXPECT_FALSE(has_all_lanes_after("", directive)) << directive;
}

TEST(Uniformity, AWarpStaysWholeUntilItMayPart) {
  for (const char* body :
       {"@alike ret;", "@alike bra met; mov.u32 x, 2; met:", "@differs st.global.u32 [q], t;",
        "again: sub.u32 n, n, 1; setp.ne.u32 g, n, 0; @g bra again;"})
    EXPECT_TRUE(has_all_lanes_after(body)) << body;
  for (const char* body :
       {"@differs ret; bar.sync 0;", "@differs bra met; mov.u32 x, 2; met:", "call (x), f;",
        "again: sub.u32 t, t, 1; setp.ne.u32 g, t, 0; @g bra again;"})
    EXPECT_FALSE(has_all_lanes_after(body)) << body;
}

}  // namespace
}  // namespace ptxprobe::injector
