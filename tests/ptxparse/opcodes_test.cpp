// No opcode is left out of what ptxparse knows about operands and memory.
#include <gtest/gtest.h>

#include <filesystem>
#include <regex>
#include <sstream>

#include "ptxparse/builder.h"
#include "ptxparse/facts.h"
#include "tests/support/temp_dir.h"

namespace ptxparse {
namespace {

/// The instructions that chapter 9.7 of the PTX ISA 9.0 has a section for.
const std::vector<std::pair<MemoryUse, const char*>>& isa() {
  static const std::vector<std::pair<MemoryUse, const char*>> kInstructions = {
      {MemoryUse::kNone,
       "abs activemask add addc alloca and bar bar.warp.sync barrier barrier.cluster bfe bfi bfind "
       "bmsk bra brev brkpt brx.idx call clz cnot copysign cos cp.async.bulk.commit_group "
       "cp.async.bulk.wait_group cp.async.commit_group cp.async.wait_all cp.async.wait_group cvt "
       "cvt.pack cvta div dp2a dp4a elect.sync ex2 exit fma fns getctarank griddepcontrol isspacep "
       "istypep lg2 lop3 mad mad24 madc mapa match.sync max membar min mma mma.sp mov movmatrix "
       "mul mul24 nanosleep neg not or pmevent popc prmt rcp redux.sync rem ret rsqrt sad selp set "
       "setmaxnreg setp shf shfl shl shr sin slct sqrt stackrestore stacksave sub subc szext tanh "
       "tcgen05.dealloc tcgen05.fence::after_thread_sync tcgen05.fence::before_thread_sync "
       "tcgen05.relinquish_alloc_permit tcgen05.wait::ld tcgen05.wait::st testp trap vabsdiff "
       "vabsdiff2 vabsdiff4 vadd vadd2 vadd4 vavrg2 vavrg4 vmad vmax vmax2 vmax4 vmin vmin2 vmin4 "
       "vote vset vset2 vset4 vshl vshr vsub vsub2 vsub4 wgmma.commit_group wgmma.fence "
       "wgmma.wait_group wmma.mma xor"},
      {MemoryUse::kAccess,
       "atom ld ld.global.nc ldmatrix ldu multimem.ld_reduce multimem.red multimem.st red "
       "red.async st st.async st.bulk stmatrix wmma.load wmma.store"},
      {MemoryUse::kCopy,
       "cp.async cp.async.bulk cp.async.bulk.tensor cp.reduce.async.bulk "
       "cp.reduce.async.bulk.tensor"},
      {MemoryUse::kOpaqueLoad, "suld tex tld4"},
      {MemoryUse::kOpaqueStore, "sust"},
      {MemoryUse::kOpaqueAtomic, "sured"},
      {MemoryUse::kTensorCore,
       "tcgen05.cp tcgen05.ld tcgen05.mma tcgen05.mma.sp tcgen05.mma.ws tcgen05.shift tcgen05.st "
       "wgmma.mma_async wgmma.mma_async.sp"},
      {MemoryUse::kBookkeeping,
       "applypriority clusterlaunchcontrol.query_cancel clusterlaunchcontrol.try_cancel "
       "cp.async.bulk.prefetch cp.async.bulk.prefetch.tensor cp.async.mbarrier.arrive createpolicy "
       "discard fence mbarrier.arrive mbarrier.arrive_drop mbarrier.complete_tx mbarrier.expect_tx "
       "mbarrier.init mbarrier.inval mbarrier.pending_count mbarrier.test_wait mbarrier.try_wait "
       "prefetch prefetchu suq tcgen05.alloc tcgen05.commit tensormap.cp_fenceproxy "
       "tensormap.replace txq"},
      {MemoryUse::kUnknown, "teleport cp.later multimem.later tcgen05.later wgmma.later"}};
  return kInstructions;
}

TEST(Opcodes, OfTheIsaAreAllClassified) {
  for (const auto& [use, names] : isa()) {
    std::istringstream words(names);
    for (std::string opcode; words >> opcode;) {
      EXPECT_EQ(memory_use(make_instruction(opcode)), use) << opcode;
    }
  }
}

TEST(Opcodes, EveryAccessIsDescribed) {
  std::istringstream words(isa().at(1).second);
  for (std::string opcode; words >> opcode;) {
    const Operand place = address("p");
    EXPECT_TRUE(memory_access(make_instruction(opcode + ".b32", {place, place, name("a")})))
        << opcode;
  }
}

// A newer toolkit brings its new instructions in these headers, and so fails this test.
TEST(Opcodes, ThatTheToolkitWrapsAreAllClassified) {
  const std::filesystem::path folder =
      PTXPROBE_CUDA_BIN_DIR "/../include/cccl/cuda/__ptx/instructions/generated";
  if (!exists(folder)) GTEST_SKIP() << "needs CUDA 13";
  const std::regex synopsis(R"(^// ([a-z][\w.:]*)[^;]*; // .*PTX ISA)");
  int checked = 0;
  for (const auto& header : std::filesystem::directory_iterator(folder)) {
    std::istringstream lines(ptxprobe::test::read_file(header.path()));
    std::smatch match;
    for (std::string line; std::getline(lines, line);) {
      if (!line.starts_with("// ") || !std::regex_search(line, match, synopsis)) continue;
      EXPECT_NE(memory_use(make_instruction(match.str(1))), MemoryUse::kUnknown) << line;
      ++checked;
    }
  }
  EXPECT_GT(checked, 500);
}

}  // namespace
}  // namespace ptxparse
