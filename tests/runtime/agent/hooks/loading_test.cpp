// What waits for running kernels: raising the stack limit, and loading a twin.
#include <dlfcn.h>

#include "tests/runtime/agent/hooks/launch_fixture.h"

namespace ptxprobe::test {
namespace {

/// The driver's own answer, past the agent's hook.
size_t stack_in_force() {
  // The agent's dlsym would give its hook, so this is the C library's.
  const auto look_up =
      reinterpret_cast<decltype(&dlsym)>(dlsym(dlopen("libdl.so.2", RTLD_LAZY), "dlsym"));
  const auto get_limit = reinterpret_cast<decltype(&cuCtxGetLimit)>(
      look_up(dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD), "cuCtxGetLimit"));
  size_t bytes = 0;
  EXPECT_EQ(get_limit(&bytes, CU_LIMIT_STACK_SIZE), CUDA_SUCCESS);
  return bytes;
}

TEST_F(AgentLaunch, OrdinaryTwinsLeaveTheStackLimitAlone) {
  probe_with(twin(name));
  CHECK(launch());
  EXPECT_EQ(launches(Outcome::Probed), 1);
  EXPECT_EQ(stack_in_force(), 1024);
}

TEST_F(AgentLaunch, TheStackIsRaisedFromTheProgramsOwnLimit) {
  probe_with_stack({3, 100});
  for (int i = 0; i < 3; ++i) CHECK(launch());
  EXPECT_EQ(stack_in_force(), 3184);  // 3 * 1024 + 100, which the driver rounds up to 16.
  size_t seen = 0;
  CHECK(cuCtxGetLimit(&seen, CU_LIMIT_STACK_SIZE));
  EXPECT_EQ(seen, 1024);

  for (const size_t own : {3184, 512}) {
    CHECK(cuCtxSetLimit(CU_LIMIT_STACK_SIZE, own));
    CHECK(launch());
    EXPECT_EQ(stack_in_force(), 3 * own + 112);
  }
  EXPECT_EQ(launches(Outcome::Probed), 5);
}

TEST_F(AgentLaunch, TheStackSuitsTheHungriestTwin) {
  for (const uint32_t factor : {2, 4, 3}) {
    probe_with_stack({factor, 0});
    CHECK(launch());
    ++shared(server.header().generation);
  }
  EXPECT_EQ(stack_in_force(), 4096);
}

TEST_F(AgentLaunch, TheOriginalRunsIfTheStackCannotBeRaised) {
  probe_with_stack({8, 0});
  CHECK(cuCtxSetLimit(CU_LIMIT_STACK_SIZE, 128 << 10));
  CHECK(launch());
  EXPECT_EQ(result(), kOriginalRan);
  EXPECT_EQ(launches(Outcome::DriverError), 1);
  EXPECT_EQ(stack_in_force(), 128 << 10);
  EXPECT_EQ(unflushed(), 0);
}

TEST_F(AgentLaunch, TheStandInLoadsAModuleOnlyAfterRunningKernels) {
  CUstream spinning = spin(200);
  CHECK(cuModuleLoadData(&module, original(name).c_str()));
  CHECK(cuStreamQuery(spinning));
}

TEST_F(AgentLaunch, ATwinIsLoadedAfterAKernelThatEnds) {
  probe_with(twin(name));
  spin(200);
  CHECK(launch(32, new_stream()));
  EXPECT_EQ(launches(Outcome::Probed), 1);
}

TEST_F(AgentLaunch, OriginalsRunWhileAKernelWaitsForThem) {
  // One kernel lacks its twin. The other has one, but the stack is too small for it.
  const std::string deep_name = name + "_deep";
  abi::TwinCode deep_code = twin(deep_name);
  deep_code.stack = {2, 0};
  server.probe(deep_name, [deep_code](const abi::BuildTwin&) { return deep_code; });
  probe_with(twin(name));
  CUfunction unloaded = function;
  CUfunction deep = nullptr;
  CHECK(cuModuleLoadData(&module, original(deep_name).c_str()));
  CHECK(cuModuleGetFunction(&deep, module, deep_name.c_str()));
  CUstream stream = new_stream();
  const auto launch_both = [&] {
    for (CUfunction each : {deep, unloaded}) {
      function = each;
      CHECK(launch(32, stream));
    }
  };
  function = deep;
  CHECK(launch());
  CHECK(cuCtxSetLimit(CU_LIMIT_STACK_SIZE, 1024));
  const int asked = server.received(MessageType::BuildTwin);

  const CUdeviceptr flag = out;
  CUstream spinning = spin(UINT64_MAX);
  CHECK(cuMemAlloc(&out, 8));
  // If each of these waited, the stand-in would end the spinning kernel as a deadlock.
  for (int i = 0; i < 10; ++i) launch_both();
  EXPECT_EQ(cuStreamQuery(spinning), CUDA_ERROR_NOT_READY);
  out = flag;
  CHECK(launch(32, stream));
  CHECK(cuCtxSynchronize());
  EXPECT_EQ(result(), kOriginalRan);
  EXPECT_EQ(launches(Outcome::Busy), 11);
  EXPECT_EQ(server.launches(deep_name, Outcome::Busy), 10);
  EXPECT_EQ(stack_in_force(), 1024);

  launch_both();
  CHECK(cuCtxSynchronize());
  EXPECT_EQ(launches(Outcome::Probed), 1);
  EXPECT_EQ(server.total(name), 32);
  EXPECT_EQ(server.launches(deep_name, Outcome::Probed), 2);
  EXPECT_EQ(stack_in_force(), 2048);
  EXPECT_EQ(server.received(MessageType::BuildTwin), asked + 1);
}

}  // namespace
}  // namespace ptxprobe::test
