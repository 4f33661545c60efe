// The agent between a program's graphs and the stand-in driver.
#include <cuda.h>
#include <gtest/gtest.h>

#include <array>
#include <bit>
#include <thread>

#include "tests/runtime/agent/hooks/scripted_ptxprobe.h"

#define EXPECT_CUDA(call) EXPECT_EQ(call, CUDA_SUCCESS)

extern "C" {
CUresult cuCtxCreate_v2(CUcontext*, unsigned, CUdevice);
CUresult cuGraphLaunch_ptsz(CUgraphExec, CUstream);
}

namespace ptxprobe::test {
namespace {

using abi::Outcome;

/// The launches that have run, in that order: each one's ticket and number.
using Log = std::vector<std::array<int64_t, 2>>;
/// In place of a number, which only a twin knows.
constexpr int64_t kOriginal = -1;
constexpr size_t kLogBytes = 1 << 16;

/// Appends to the log, whose first word is its length.
std::string logger(const std::string& name, const std::string& more_parameters,
                   const std::string& set_number) {
  return ".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry " + name +
         "(.param .u64 log, .param .u32 ticket" + more_parameters + R"() {
      .reg .u64 %log, %at, %ticket, %number;
      ld.param.u64 %log, [log];
      ld.param.u32 %ticket, [ticket];
      )" +
         set_number + R"(
      atom.global.add.u64 %at, [%log], 1;
      mad.lo.u64 %at, %at, 16, %log;
      st.global.u64 [%at+8], %ticket;
      st.global.u64 [%at+16], %number;
      ret;
    })";
}

/// Also counts its threads.
abi::TwinCode logging_twin(const std::string& name, const std::string& directive = "") {
  abi::TwinCode code{.parameter_count = 2, .context_offset = 16, .cells = {.integer_sums = 1}};
  code.ptx = logger(name, ", .param .align 8 .b8 context[48]",
                    "ld.param.u64 %at, [context+8]; red.global.add.u64 [%at], 1;"
                    "ld.param.u64 %number, [context+24];");
  code.ptx.insert(code.ptx.find('{'), directive);
  return code;
}

CUgraphExec instantiate(CUgraph graph, unsigned long long flags = 0) {
  CUgraphExec executable = nullptr;
  EXPECT_CUDA(cuGraphInstantiateWithFlags(&executable, graph, flags));
  return executable;
}

bool exists(CUgraph graph) {
  size_t count = 0;
  return cuGraphGetNodes(graph, nullptr, &count) == CUDA_SUCCESS;
}

CUresult update(CUgraphExec executable, CUgraph graph) {
  CUgraphExecUpdateResultInfo info{};
  return cuGraphExecUpdate(executable, graph, &info);
}

class AgentGraph : public testing::Test {
 protected:
  void SetUp() override {
    CUcontext context = nullptr;
    EXPECT_CUDA(cuInit(0));
    EXPECT_CUDA(cuDevicePrimaryCtxRetain(&context, 0));
    EXPECT_CUDA(cuCtxSetCurrent(context));
    EXPECT_CUDA(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    EXPECT_CUDA(cuMemAlloc(&arguments.log, kLogBytes));
    EXPECT_CUDA(cuMemsetD8(arguments.log, 0, kLogBytes));
    load();
    // Numbers in the tests count from the launch after this one.
    probe_with(logging_twin(name));
    launch(0, stream);
    first_number = drain().at(0)[1] + 1;
  }
  void TearDown() override { EXPECT_CUDA(cuDevicePrimaryCtxRelease(0)); }

  std::string original() const { return logger(name, "", "mov.u64 %number, -1;"); }
  void load() {
    EXPECT_CUDA(cuModuleLoadData(&module, original().c_str()));
    EXPECT_CUDA(cuModuleGetFunction(&function, module, name.c_str()));
  }
  void probe_with(const abi::TwinCode& code) {
    server.probe(name, [code](const abi::BuildTwin&) { return code; });
    if (first_number != 0) ++shared(server.header().generation);
  }
  void turn_off() {
    server.stop_probing(name);
    ++shared(server.header().generation);
  }

  /// Its arguments last until the next call.
  CUDA_KERNEL_NODE_PARAMS kernel(uint32_t ticket, unsigned threads = 1) {
    arguments.ticket = ticket;
    return {function, 1, 1, 1, threads, 1, 1, 0, pointers.data()};
  }
  void launch(uint32_t ticket, CUstream in) {
    EXPECT_CUDA(
        cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, in, kernel(ticket).kernelParams, nullptr));
  }
  CUgraph capture(const std::vector<uint32_t>& tickets) {
    CUgraph graph = nullptr;
    EXPECT_CUDA(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    for (const uint32_t ticket : tickets) launch(ticket, stream);
    EXPECT_CUDA(cuStreamEndCapture(stream, &graph));
    return graph;
  }
  static CUgraphNode add(CUgraph graph, const CUDA_KERNEL_NODE_PARAMS& parameters,
                         const std::vector<CUgraphNode>& after = {}) {
    CUgraphNode node = nullptr;
    EXPECT_CUDA(cuGraphAddKernelNode(&node, graph, after.data(), after.size(), &parameters));
    return node;
  }

  /// Empties the log.
  Log drain() const {
    EXPECT_CUDA(cuCtxSynchronize());
    uint64_t length = 0;
    EXPECT_CUDA(cuMemcpyDtoH(&length, arguments.log, 8));
    Log log(length);
    EXPECT_CUDA(cuMemcpyDtoH(log.data(), arguments.log + 8, length * 16));
    EXPECT_CUDA(cuMemsetD8(arguments.log, 0, 8));
    EXPECT_CUDA(cuCtxSynchronize());
    for (auto& [ticket, number] : log) number -= number != kOriginal ? first_number : 0;
    return log;
  }
  Log replay(CUgraphExec executable) const {
    EXPECT_CUDA(cuGraphLaunch(executable, stream));
    return drain();
  }
  uint64_t launches(Outcome outcome) { return server.launches(name, outcome); }

  ScriptedPtxprobe& server = ScriptedPtxprobe::get();
  const std::string name = testing::UnitTest::GetInstance()->current_test_info()->name();
  struct {
    CUdeviceptr log = 0;
    uint32_t ticket = 0;
  } arguments;
  std::array<void*, 2> pointers = {&arguments.log, &arguments.ticket};
  CUstream stream = nullptr;
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  int64_t first_number = 0;
};

TEST_F(AgentGraph, ReplaysInFlightHaveNumbersOfTheirOwn) {
  CUgraphExec executable = instantiate(capture({1, 2}));
  EXPECT_CUDA(cuGraphLaunch(executable, stream));
  launch(3, stream);
  EXPECT_CUDA(cuGraphLaunch(executable, stream));
  EXPECT_CUDA(cuGraphLaunch_ptsz(executable, nullptr));
  EXPECT_EQ(drain(), (Log{{1, 0}, {2, 1}, {3, 2}, {1, 3}, {2, 4}, {1, 5}, {2, 6}}));
  EXPECT_EQ(launches(Outcome::Probed), 1 + 7);
  EXPECT_EQ(server.total(name), 1 + 7);
}

TEST_F(AgentGraph, ThreadsThatShareAnExecutableGetWholeReplays) {
  CUgraphExec executable = instantiate(capture({1, 2}));
  const auto work = [&] {
    for (int i = 0; i < 50; ++i) EXPECT_CUDA(cuGraphLaunch(executable, stream));
  };
  std::thread other(work);
  work();
  other.join();
  Log expected;
  for (int64_t number = 0; number < 200; ++number) expected.push_back({number % 2 + 1, number});
  EXPECT_EQ(drain(), expected);
}

TEST_F(AgentGraph, ADestroyedSourceLastsAsLongAsItsExecutables) {
  CUgraph graph = capture({1});
  CUgraphExec first = instantiate(graph);
  CUgraphExec second = instantiate(graph);
  EXPECT_CUDA(cuGraphDestroy(graph));
  EXPECT_EQ(cuGraphDestroy(graph), CUDA_ERROR_INVALID_VALUE);
  EXPECT_CUDA(cuGraphExecDestroy(first));
  EXPECT_EQ(replay(second), (Log{{1, 0}}));
  EXPECT_CUDA(cuGraphExecDestroy(second));
  EXPECT_FALSE(exists(graph));
}

TEST_F(AgentGraph, ADestroyedSourceGoesWithItsContext) {
  CUgraph destroyed = capture({1});
  CUgraph kept = capture({1});
  instantiate(destroyed);
  instantiate(kept);
  EXPECT_CUDA(cuGraphDestroy(destroyed));
  EXPECT_CUDA(cuDevicePrimaryCtxReset(0));
  EXPECT_FALSE(exists(destroyed));
  EXPECT_TRUE(exists(kept));
}

TEST_F(AgentGraph, FollowsTheProbesOffAndOn) {
  CUgraphExec executable = instantiate(capture({1, 2}));
  EXPECT_EQ(replay(executable), (Log{{1, 0}, {2, 1}}));
  turn_off();
  EXPECT_EQ(replay(executable), (Log{{1, kOriginal}, {2, kOriginal}}));
  EXPECT_EQ(launches(Outcome::NotSelected), 2);
  probe_with(logging_twin(name));
  EXPECT_EQ(replay(executable), (Log{{1, 4}, {2, 5}}));
  EXPECT_EQ(server.total(name), 1 + 4);
}

TEST_F(AgentGraph, TheSourceAndTheExecutableStayApart) {
  CUgraph graph = capture({});
  CUgraphNode node = add(graph, kernel(1));
  CUgraphExec executable = instantiate(graph);
  const CUDA_KERNEL_NODE_PARAMS changed = kernel(2);
  EXPECT_CUDA(cuGraphKernelNodeSetParams(node, &changed));
  EXPECT_EQ(replay(executable), (Log{{1, 0}}));
  CUDA_KERNEL_NODE_PARAMS read{};
  EXPECT_CUDA(cuGraphKernelNodeGetParams(node, &read));
  EXPECT_EQ(read.func, function);
}

TEST_F(AgentGraph, ARemovedNodeRunsUnprobed) {
  CUgraph graph = capture({});
  CUgraphNode first = add(graph, kernel(1));
  add(graph, kernel(2), {first});
  CUgraphExec executable = instantiate(graph);
  replay(executable);
  EXPECT_CUDA(cuGraphDestroyNode(first));
  EXPECT_EQ(replay(executable), (Log{{1, kOriginal}, {2, 3}}));
  EXPECT_EQ(launches(Outcome::Graph), 1);
}

TEST_F(AgentGraph, ANodeThatTheDriverWontRemoveStaysProbed) {
  CUgraph graph = capture({});
  CUgraphNode allocation = nullptr;
  CUDA_MEM_ALLOC_NODE_PARAMS memory{};
  EXPECT_CUDA(cuGraphAddMemAllocNode(&allocation, graph, nullptr, 0, &memory));
  CUgraphNode node = add(graph, kernel(1), {allocation});
  CUgraphExec executable = instantiate(graph);
  replay(executable);
  EXPECT_EQ(cuGraphDestroyNode(node), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(replay(executable), (Log{{1, 1}}));
  const CUDA_KERNEL_NODE_PARAMS parameters = kernel(2);
  EXPECT_CUDA(cuGraphExecKernelNodeSetParams(executable, node, &parameters));
  EXPECT_EQ(replay(executable), (Log{{2, 2}}));
}

TEST_F(AgentGraph, KeepsWhatTheProgramSetsInANode) {
  CUgraph graph = capture({});
  CUgraphNode node = add(graph, kernel(1));
  CUgraphExec executable = instantiate(graph);
  replay(executable);
  CUDA_KERNEL_NODE_PARAMS parameters = kernel(2);
  EXPECT_CUDA(cuGraphExecKernelNodeSetParams(executable, node, &parameters));
  parameters = kernel(9, 2048);
  EXPECT_EQ(cuGraphExecKernelNodeSetParams(executable, node, &parameters),
            CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(replay(executable), (Log{{2, 1}}));

  CUgraphNodeParams generic{CU_GRAPH_NODE_TYPE_KERNEL};
  generic.kernel = std::bit_cast<CUDA_KERNEL_NODE_PARAMS_v3>(kernel(3, 2));
  EXPECT_CUDA(cuGraphExecNodeSetParams(executable, node, &generic));
  kernel(9);
  EXPECT_EQ(replay(executable), (Log{{3, 2}, {3, 2}}));
  turn_off();
  EXPECT_EQ(replay(executable), (Log{{3, kOriginal}, {3, kOriginal}}));
}

TEST_F(AgentGraph, ADisabledNodeIsNoLaunch) {
  CUgraph graph = capture({});
  CUgraphNode first = add(graph, kernel(1));
  add(graph, kernel(2), {first});
  CUgraphExec executable = instantiate(graph);
  replay(executable);
  EXPECT_CUDA(cuGraphNodeSetEnabled(executable, first, 0));
  EXPECT_CUDA(update(executable, capture({3, 4})));
  EXPECT_EQ(replay(executable), (Log{{4, 2}}));
  turn_off();
  replay(executable);
  EXPECT_CUDA(cuGraphNodeSetEnabled(executable, first, 1));
  EXPECT_EQ(replay(executable), (Log{{3, kOriginal}, {4, kOriginal}}));
  EXPECT_EQ(launches(Outcome::NotSelected), 3);
}

TEST_F(AgentGraph, FollowsAnUpdateUnlessItFails) {
  CUgraphExec executable = instantiate(capture({1, 2}));
  replay(executable);
  EXPECT_EQ(update(executable, capture({9})), CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE);
  EXPECT_EQ(replay(executable), (Log{{1, 2}, {2, 3}}));
  // The old kernel may be gone by then.
  CUmodule old = module;
  load();
  EXPECT_CUDA(cuModuleUnload(old));
  CUgraph fresh = capture({3, 4});
  EXPECT_CUDA(update(executable, fresh));
  EXPECT_CUDA(cuGraphDestroy(fresh));
  EXPECT_EQ(replay(executable), (Log{{3, 4}, {4, 5}}));
}

TEST_F(AgentGraph, AnUpdateOfAlikeBranchesRunsUnprobed) {
  const auto branches = [&](uint32_t ticket, bool are_joined) {
    CUgraph graph = capture({});
    CUgraphNode left = add(graph, kernel(ticket));
    CUgraphNode right = add(graph, kernel(ticket + 1));
    if (are_joined) add(graph, kernel(ticket + 2), {left, right});
    return graph;
  };
  CUgraphExec open = instantiate(branches(1, false));
  EXPECT_EQ(replay(open), (Log{{1, 0}, {2, 1}}));
  EXPECT_CUDA(update(open, branches(3, false)));
  EXPECT_EQ(replay(open), (Log{{3, kOriginal}, {4, kOriginal}}));
  EXPECT_EQ(launches(Outcome::Graph), 2);

  CUgraphExec joined = instantiate(branches(1, true));
  EXPECT_CUDA(update(joined, branches(4, true)));
  EXPECT_EQ(replay(joined), (Log{{4, 4}, {5, 5}, {6, 6}}));
}

TEST_F(AgentGraph, ChildGraphsAreProbedAndUpdated) {
  CUgraph graph = capture({});
  CUgraphNode first = add(graph, kernel(1));
  CUgraphNode nested = nullptr;
  EXPECT_CUDA(cuGraphAddChildGraphNode(&nested, graph, &first, 1, capture({2, 3})));
  add(graph, kernel(4), {nested});
  CUgraphExec executable = instantiate(graph);
  EXPECT_EQ(replay(executable), (Log{{1, 0}, {2, 1}, {3, 2}, {4, 3}}));
  EXPECT_CUDA(cuGraphExecChildGraphNodeSetParams(executable, nested, capture({5, 6})));
  EXPECT_EQ(replay(executable), (Log{{1, 4}, {5, 5}, {6, 6}, {4, 7}}));
  EXPECT_CUDA(cuGraphDestroyNode(nested));
  EXPECT_EQ(replay(executable), (Log{{1, 8}, {5, kOriginal}, {6, kOriginal}, {4, 11}}));
}

TEST_F(AgentGraph, AChildThatWasInstantiatedOutlivesItsParentUnprobed) {
  CUgraph parent = capture({});
  CUgraphNode nested = nullptr;
  CUgraph child = nullptr;
  EXPECT_CUDA(cuGraphAddChildGraphNode(&nested, parent, nullptr, 0, capture({1})));
  EXPECT_CUDA(cuGraphChildGraphNodeGetGraph(nested, &child));
  CUgraphExec executable = instantiate(child);
  EXPECT_EQ(replay(executable), (Log{{1, 0}}));
  EXPECT_CUDA(cuGraphDestroy(parent));
  EXPECT_EQ(replay(executable), (Log{{1, kOriginal}}));
}

TEST_F(AgentGraph, NodesMayNameAKernelAndPassABuffer) {
  CUlibrary library = nullptr;
  CUgraph graph = capture({});
  CUDA_KERNEL_NODE_PARAMS parameters = kernel(1);
  EXPECT_CUDA(
      cuLibraryLoadData(&library, original().c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0));
  EXPECT_CUDA(cuLibraryGetKernel(&parameters.kern, library, name.c_str()));
  parameters.func = nullptr;
  CUgraphNode first = add(graph, parameters);
  size_t size = 12;
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &arguments, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                   CU_LAUNCH_PARAM_END};
  CUDA_KERNEL_NODE_PARAMS packed = kernel(2);
  packed.kernelParams = nullptr;
  packed.extra = extra;
  add(graph, packed, {first});
  CUgraphExec executable = instantiate(graph);
  EXPECT_EQ(replay(executable), (Log{{1, 0}, {2, 1}}));
  arguments.ticket = 3;
  EXPECT_CUDA(cuGraphExecKernelNodeSetParams(executable, first, &parameters));
  EXPECT_EQ(replay(executable), (Log{{3, 2}, {2, 3}}));
  turn_off();
  EXPECT_EQ(replay(executable), (Log{{3, kOriginal}, {2, kOriginal}}));
}

TEST_F(AgentGraph, TheOriginalRunsWhereTheTwinIsRefused) {
  CUgraph graph = capture({});
  CUgraphNode first = add(graph, kernel(1, 2));
  add(graph, kernel(2), {first});
  CUgraphExec executable = instantiate(graph);
  replay(executable);
  probe_with(logging_twin(name, ".maxntid 1, 1, 1 "));
  EXPECT_EQ(replay(executable), (Log{{1, kOriginal}, {1, kOriginal}, {2, 3}}));
  EXPECT_EQ(launches(Outcome::Graph), 1);
}

TEST_F(AgentGraph, ARejectedReplayCountsAsNothing) {
  CUgraphExec executable = instantiate(capture({1, 2}));
  CUstream gone = nullptr;
  EXPECT_CUDA(cuStreamCreate(&gone, 0));
  EXPECT_CUDA(cuStreamDestroy(gone));
  EXPECT_EQ(cuGraphLaunch(executable, gone), CUDA_ERROR_INVALID_HANDLE);
  CUgraph captured = nullptr;
  EXPECT_CUDA(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  EXPECT_EQ(cuGraphLaunch(executable, stream), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  cuStreamEndCapture(stream, &captured);
  EXPECT_EQ(replay(executable), (Log{{1, 0}, {2, 1}}));
  EXPECT_EQ(launches(Outcome::Probed), 1 + 2);
}

TEST_F(AgentGraph, DeviceGraphsAndNodesOfOtherContextsRunUnprobed) {
  CUgraph graph = capture({1});
  EXPECT_EQ(replay(instantiate(graph, CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH)),
            (Log{{1, kOriginal}}));
  CUgraphExec executable = instantiate(graph);
  CUcontext other = nullptr;
  EXPECT_CUDA(cuCtxCreate_v2(&other, 0, 0));
  EXPECT_CUDA(cuGraphLaunch(executable, nullptr));
  EXPECT_CUDA(cuCtxDestroy(other));
  EXPECT_EQ(drain(), (Log{{1, kOriginal}}));
  EXPECT_EQ(launches(Outcome::Graph), 2);
}

}  // namespace
}  // namespace ptxprobe::test
