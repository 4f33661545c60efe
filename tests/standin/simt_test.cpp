// Divergence, collectives, barriers, calls and the memory spaces. The suite Simt holds on a real
// GPU too; the others test choices that the ISA leaves open, and faults.
#include <set>

#include "tests/standin/gpu_fixture.h"

namespace ptxprobe::standin {
namespace {

using Simt = GpuFixture;
using Scheduling = GpuFixture;
using Faults = GpuFixture;

const std::string kKeepR0 = "cvt.u64.u32 %result, %r0;";

TEST_F(Simt, Shuffles) {
  EXPECT_EQ(run("shfl.sync.down.b32 %r0, %lane, 1, 3, 0xf;" + kKeepR0, 4), Values({1, 2, 3, 3}));
  EXPECT_EQ(run("shfl.sync.up.b32 %r0, %lane, 2, 0, 0xf;" + kKeepR0, 4), Values({0, 1, 0, 1}));
  EXPECT_EQ(run("shfl.sync.bfly.b32 %r0, %lane, 1, 31, 0xf;" + kKeepR0, 4), Values({1, 0, 3, 2}));
  EXPECT_EQ(run("shfl.sync.idx.b32 %r0, %lane, 1, 0x1e1f, 0xf;" + kKeepR0, 4),
            Values({1, 1, 3, 3}));
  EXPECT_EQ(run("shfl.sync.up.b32 %r0|%p0, %lane, 1, 0, 3; selp.u64 %result, 1, 0, %p0;", 2),
            Values({0, 1}));
}

TEST_F(Simt, VotesMatchesAndReductions) {
  const std::string odd = "and.b32 %r1, %lane, 1; setp.ne.u32 %p1, %r1, 0;";
  EXPECT_EQ(run(odd + "vote.sync.ballot.b32 %r0, !%p1, 0xf;" + kKeepR0, 4), Values(4, 5));
  EXPECT_EQ(run(odd + "vote.sync.all.pred %p0, %p1, 3; selp.u64 %result, 1, 0, %p0;", 2),
            Values(2, 0));
  EXPECT_EQ(run(odd + "match.any.sync.b32 %r0, %r1, 0xf;" + kKeepR0, 4), Values({5, 10, 5, 10}));
  EXPECT_EQ(run(odd + "match.all.sync.b32 %r0, %r1, 0xf;" + kKeepR0, 4), Values(4, 0));
  EXPECT_EQ(run("redux.sync.add.u32 %r0, %lane, -1;" + kKeepR0, 32), Values(32, 496));
}

TEST_F(Simt, HalvesOfAWarpMeetAtDifferentShuffles) {
  EXPECT_EQ(run(R"(
      setp.eq.u32 %p0, %lane, 0;
      @%p0 bra other;
      shfl.sync.bfly.b32 %r0, 11, 1, 31, 3;
      bra done;
    other: shfl.sync.bfly.b32 %r0, 22, 1, 31, 3;
    done:)" + kKeepR0,
                2),
            Values({11, 22}));
}

TEST_F(Simt, ABarrierOrdersABlockOf1024Threads) {
  const Values values = run(R"(
      .shared .align 4 .b8 tile[4096];
      mov.u32 %r1, tile;
      mad.lo.u32 %r2, %thread, 4, %r1;
      st.shared.u32 [%r2], %thread;
      bar.sync 0;
      mad.lo.s32 %r2, %thread, -4, %r1;
      ld.shared.u32 %r0, [%r2+4092];)" +
                                kKeepR0,
                            1024);
  for (uint64_t thread = 0; thread < 1024; ++thread) ASSERT_EQ(values[thread], 1023 - thread);
}

TEST_F(Simt, ABarrierCountsVotes) {
  EXPECT_EQ(run("setp.lt.u32 %p0, %thread, 40; bar.red.popc.u32 %r0, 0, %p0;" + kKeepR0, 96),
            Values(96, 40));
}

TEST_F(Simt, ABarrierDoesNotWaitForThreadsThatLeft) {
  Values expected(96, 0);
  std::fill_n(expected.begin(), 40, 1);
  EXPECT_EQ(
      run("setp.ge.u32 %p0, %thread, 40; @%p0 bra done; barrier.sync 0; mov.u64 %result, 1; done:",
          96),
      expected);
}

TEST_F(Simt, LanesOfOneWarpTakeTurnsAtALock) {
  const Values values = run(R"(
    spin:
      atom.acquire.gpu.global.cas.b32 %r0, [%out+8192], 0, 1;
      setp.ne.u32 %p0, %r0, 0;
      @%p0 bra spin;
      ld.volatile.global.u64 %result, [%out+8200];
      add.u64 %d0, %result, 1;
      st.volatile.global.u64 [%out+8200], %d0;
      st.release.gpu.global.u32 [%out+8192], 0;)",
                            4);
  EXPECT_EQ(std::set(values.begin(), values.end()), std::set<uint64_t>({0, 1, 2, 3}));
}

TEST_F(Simt, RecursionKeepsAFramePerCall) {
  const std::string factorial = R"(
    .func (.param .b64 r) factorial(.param .b32 n) {
      .reg .b32 %n; .reg .b64 %a, %b; .reg .pred %p;
      ld.param.b32 %n, [n];
      mov.b64 %a, 1;
      setp.eq.u32 %p, %n, 0;
      @%p bra done;
      cvt.u64.u32 %b, %n;
      sub.u32 %n, %n, 1;
      { .param .b32 x; .param .b64 y; st.param.b32 [x], %n; call (y), factorial, (x); ld.param.b64 %a, [y]; }
      mul.lo.u64 %a, %a, %b;
    done:
      st.param.b64 [r], %a;
      ret;
    })";
  EXPECT_EQ(run("{ .param .b32 x; .param .b64 y; st.param.b32 [x], %lane; call (y), factorial, (x);"
                "ld.param.b64 %result, [y]; }",
                6, factorial),
            Values({1, 1, 2, 6, 24, 120}));
}

TEST_F(Simt, ACalleeCanEndTheThread) {
  const std::string twice = R"(
    .func (.reg .b32 %y) twice(.reg .b32 %x) {
      .reg .pred %p;
      setp.eq.u32 %p, %x, 2;
      @%p exit;
      add.u32 %y, %x, %x;
      ret;
    })";
  EXPECT_EQ(run("call (%r0), twice, (%lane);" + kKeepR0, 4, twice), Values({0, 2, 0, 6}));
}

TEST_F(Simt, IndexedBranches) {
  EXPECT_EQ(run("list: .branchtargets a, b, a; brx.idx %lane, list; a: add.u64 %result, %result, 1;"
                "b: add.u64 %result, %result, 10;",
                3),
            Values({11, 10, 11}));
}

TEST_F(Simt, InnerNamesShadowOuterOnes) {
  EXPECT_EQ(run("mov.u32 %r0, 1; { .reg .b32 %r0; mov.u32 %r0, 2; bra x; x: } { bra x; mov.u32 "
                "%r0, 3; x: }" +
                kKeepR0),
            Values({1}));
}

TEST_F(Simt, GenericAddressesReachEverySpace) {
  EXPECT_EQ(run(R"(
      .shared .u32 s; .local .u32 l;
      st.shared.u32 [s], 1;    cvta.shared.u64 %d0, s;   ld.u32 %r0, [%d0];
      st.local.u32 [l], 20;    cvta.local.u64 %d1, l;    ld.u32 %r1, [%d1];
      cvta.const.u64 %d2, c;   ld.u32 %r2, [%d2+4];
      ld.global.u64 %d3, [pointer];                      ld.u32 %r3, [%d3];
      add.u32 %r0, %r0, %r1; add.u32 %r0, %r0, %r2; add.u32 %r0, %r0, %r3;
      isspacep.shared %p0, %d0; isspacep.global %p1, %d1;
      @%p0 add.u32 %r0, %r0, 50000; @%p1 add.u32 %r0, %r0, 600000;)" +
                    kKeepR0,
                1,
                ".const .u32 c[2] = {7, 300}; .global .u32 g[] = {9, 4000}; .global .u64 pointer = "
                "generic(g)+4;"),
            Values({54321}));
}

TEST_F(Scheduling, LanesReconvergeAtPostDominators) {
  EXPECT_EQ(run(R"(
      mov.u32 %r1, 0;
    again:
      activemask.b32 %r0;
      add.u32 %r1, %r1, 1;
      setp.le.u32 %p0, %r1, %lane;
      @%p0 bra again;
      activemask.b32 %r2;
      mov.b64 %result, {%r0, %r2};)",
                3),
            Values({0x700000007, 0x700000006, 0x700000004}));
}

TEST_F(Scheduling, LanesLeaveABarrierTogether) {
  // The exit keeps the two sides from having a post-dominator; one of them then expects lane 1.
  EXPECT_EQ(run(R"(
      setp.eq.u32 %p0, %lane, 0; setp.eq.u32 %p1, %lane, 1; setp.eq.u32 %p2, %lane, 9;
      @%p0 bra meet;
      @%p2 exit;
      @%p1 bra done;
    meet:
      barrier.sync 0;
      activemask.b32 %r0;
      cvt.u64.u32 %result, %r0;
    done:)",
                4),
            Values({13, 0, 13, 13}));
}

TEST_F(Scheduling, HalvesOfAWarpInterleave) {
  const std::string tickets =
      "atom.global.add.u64 %d0, [%out+8192], 1; atom.global.add.u64 %d1, [%out+8192], 1;";
  const std::string body = "setp.eq.u32 %p0, %lane, 0; @%p0 bra other;" + tickets +
                           "bra done; other:" + tickets + "done: sub.u64 %result, %d1, %d0;";
  std::set<uint64_t> gaps;
  for (int launch = 0; launch < 40; ++launch) gaps.insert(run(body, 2)[0]);
  EXPECT_EQ(gaps, std::set<uint64_t>({1, 2, 3}));
}

TEST_F(Scheduling, AWarpChangesItsSlotInFlight) {
  EXPECT_EQ(run(R"(
      mov.u32 %r0, %warpid;
    again:
      mov.u32 %r1, %warpid;
      setp.eq.u32 %p0, %r0, %r1;
      @%p0 bra again;
      mov.u64 %result, 1;)"),
            Values({1}));
}

TEST_F(Scheduling, ACallLosesTheCarry) {
  const Values values =
      run("add.cc.u32 %r1, -1, 1; call f; addc.u32 %r0, 0, 0;" + kKeepR0, 32, ".func f { ret; }");
  EXPECT_EQ(std::set(values.begin(), values.end()), std::set<uint64_t>({0, 1}));
}

TEST_F(Scheduling, FreshStateIsPoisoned) {
  EXPECT_EQ(run("mov.b64 %result, %d7;", 2), Values({0xa5a5a5a5a5a5a5a4, 0xa5a5a5a5a5a5a5a5}));
  EXPECT_EQ(run(".shared .u32 s; ld.shared.u32 %r0, [s];" + kKeepR0), Values({0xa5a5a5a5}));
  EXPECT_EQ(run(".local .u32 l; ld.local.u32 %r0, [l];" + kKeepR0), Values({0xa5a5a5a5}));
}

TEST_F(Faults, BadAccesses) {
  EXPECT_EQ(failure_of("ld.global.u32 %r0, [%out+16380];"), CUDA_SUCCESS);
  EXPECT_EQ(failure_of("ld.global.u32 %r0, [%out+16384];"), CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_EQ(failure_of("ld.global.u32 %r0, [%out+-4];"), CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_EQ(failure_of("ld.global.v2.u32 {%r0, %r1}, [%out+4];"), CUDA_ERROR_MISALIGNED_ADDRESS);
  EXPECT_EQ(failure_of(".shared .u32 s; st.shared.u32 [s+4], 0;"), CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_EQ(failure_of(".local .u32 l; st.local.u32 [l+4], 0;"), CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_EQ(failure_of(".local .u32 l; cvta.local.u64 %d0, l; ld.global.u32 %r0, [%d0];"),
            CUDA_ERROR_ILLEGAL_ADDRESS);
  EXPECT_EQ(failure_of("cvta.const.u64 %d0, c; st.u32 [%d0], 0;", 1, ".const .u32 c;"),
            CUDA_ERROR_ILLEGAL_ADDRESS);
}

TEST_F(Faults, BadSynchronisation) {
  EXPECT_EQ(failure_of("bar.warp.sync 1;", 2), CUDA_ERROR_ILLEGAL_INSTRUCTION);
  EXPECT_EQ(failure_of("shr.u32 %r0, %thread, 5; bar.sync %r0;", 64), CUDA_ERROR_LAUNCH_TIMEOUT);
  EXPECT_EQ(
      failure_of(
          "setp.eq.u32 %p0, %lane, 0; @%p0 bra a; bar.warp.sync 3; bra b; a: barrier.sync 0; b:",
          2),
      CUDA_ERROR_LAUNCH_TIMEOUT);
  EXPECT_EQ(
      failure_of("setp.eq.u32 %p0, %lane, 0; @%p0 bra a; bar.sync 0; bra b; a: bar.sync 0; b:", 2),
      CUDA_ERROR_ILLEGAL_INSTRUCTION);
  EXPECT_EQ(failure_of("trap;"), CUDA_ERROR_LAUNCH_FAILED);
}

TEST_F(Faults, CodeThatIsWrongOrNotModelled) {
  EXPECT_EQ(failure_of("mov.u32 %r8, 0;"), CUDA_ERROR_INVALID_PTX);
  EXPECT_EQ(failure_of("mov.u32 %d0, 0;"), CUDA_ERROR_INVALID_PTX);
  EXPECT_EQ(failure_of(".reg .b32 %lane;"), CUDA_ERROR_INVALID_PTX);
  EXPECT_EQ(failure_of("tcgen05.fence::before_thread_sync;"), CUDA_ERROR_NOT_SUPPORTED);
  EXPECT_EQ(failure_of("stacksave.u32 %r0;"), CUDA_ERROR_NOT_SUPPORTED);
}

}  // namespace
}  // namespace ptxprobe::standin
