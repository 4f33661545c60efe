// Whether a twin or the original runs, and how that is counted.
#include "tests/runtime/agent/hooks/launch_fixture.h"

namespace ptxprobe::test {
namespace {

TEST_F(AgentLaunch, AnUnwantedKernelRunsAsItIsAndItsImageStaysHome) {
  const int images = server.received(MessageType::AddImage);
  CHECK(launch());
  EXPECT_EQ(result(), kOriginalRan);
  EXPECT_EQ(launches(Outcome::NotSelected), 1);
  EXPECT_EQ(server.received(MessageType::AddImage), images);
}

TEST_F(AgentLaunch, RepeatLaunchesAreNumberedAndMakeNoRoundTrip) {
  probe_with(twin(name));
  CHECK(launch());
  const uint64_t first = result();
  const int asked = server.received(MessageType::Select) + server.received(MessageType::BuildTwin);
  for (int i = 0; i < 5; ++i) CHECK(launch());
  EXPECT_EQ(result(), first + 5);
  EXPECT_EQ(server.received(MessageType::Select) + server.received(MessageType::BuildTwin), asked);
  EXPECT_EQ(launches(Outcome::Probed), 6);
  EXPECT_EQ(server.total(name), 6 * 32);
  EXPECT_EQ(unflushed(), 0);
}

TEST_F(AgentLaunch, TheDriverSaysWhereTheContextGoesInABuffer) {
  abi::TwinCode code = twin(name);
  code.context_offset = 24;
  probe_with(code);
  CHECK(launch());
  const uint64_t first = result();
  size_t bytes = sizeof out;
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &out, CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes,
                   CU_LAUNCH_PARAM_END};
  CHECK(cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, 0, nullptr, nullptr, extra));
  EXPECT_EQ(result(), first + 1);
}

TEST_F(AgentLaunch, ARejectedLaunchCountsAsNothing) {
  probe_with(twin(name));
  CHECK(launch());
  const uint64_t first = result();
  EXPECT_EQ(launch(2048), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr),
            CUDA_ERROR_INVALID_VALUE);
  CHECK(launch());
  EXPECT_EQ(result(), first + 1);
  EXPECT_EQ(launches(Outcome::Probed), 2);
  EXPECT_EQ(launches(Outcome::DriverError), 0);
}

TEST_F(AgentLaunch, TheOriginalRunsIfTheTwinIsRejected) {
  abi::TwinCode code = twin(name);
  code.ptx.insert(code.ptx.find('{'), ".maxntid 32 ");
  probe_with(code);
  CHECK(launch(64));
  EXPECT_EQ(result(), kOriginalRan);
  EXPECT_EQ(launches(Outcome::DriverError), 1);
  EXPECT_EQ(unflushed(), 0);
}

TEST_F(AgentLaunch, FallsBackFromACubinToItsPtx) {
  abi::TwinCode code = twin(name);
  code.cubin = "not a cubin";
  probe_with(code);
  CHECK(launch());
  EXPECT_EQ(launches(Outcome::Probed), 1);
}

TEST_F(AgentLaunch, TheOriginalRunsIfTheTwinDoesNotLoad) {
  probe_with({.ptx = "not PTX"});
  CHECK(launch());
  EXPECT_EQ(result(), kOriginalRan);
  EXPECT_EQ(launches(Outcome::AssemblyFailed), 1);
}

TEST_F(AgentLaunch, ATwinSharesTheVariablesOfAModule) {
  probe_with(twin(name, "state"));
  CHECK(launch());
  EXPECT_EQ(result(), 77);
}

TEST_F(AgentLaunch, ATwinSharesTheVariablesOfALibrary) {
  probe_with(twin(name, "state"));
  CUlibrary library = nullptr;
  CUkernel kernel = nullptr;
  CHECK(cuLibraryLoadData(&library, original(name).c_str(), nullptr, nullptr, 0, nullptr, nullptr,
                          0));
  CHECK(cuLibraryGetKernel(&kernel, library, name.c_str()));
  function = reinterpret_cast<CUfunction>(kernel);
  CHECK(launch());
  EXPECT_EQ(result(), 77);
  CHECK(cuLibraryUnload(library));
}

TEST_F(AgentLaunch, TheOriginalRunsIfAVariableIsMissing) {
  probe_with(twin(name, "absent"));
  CHECK(launch());
  EXPECT_EQ(result(), kOriginalRan);
  EXPECT_EQ(launches(Outcome::ModuleState), 1);
}

TEST_F(AgentLaunch, ATwinFollowsAttributesThatAreSetLater) {
  probe_with(twin(name));
  CHECK(launch());
  CHECK(cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 65536));
  CHECK(launch(32, nullptr, 65536));
  EXPECT_EQ(launches(Outcome::Probed), 2);
}

TEST_F(AgentLaunch, AsksAgainWhenALaunchHasRoomForMoreRegisters) {
  server.probe(name, [](const abi::BuildTwin& request) {
    return request.registers.limit > 128 ? twin(request.kernel) : abi::TwinCode{Outcome::Registers};
  });
  const int asked = server.received(MessageType::BuildTwin);
  for (const unsigned threads : {512, 1024, 512, 32}) CHECK(launch(threads));
  EXPECT_EQ(launches(Outcome::Registers), 3);
  EXPECT_EQ(launches(Outcome::Probed), 1);
  EXPECT_EQ(server.received(MessageType::BuildTwin), asked + 2);
}

TEST_F(AgentLaunch, ANewGenerationGetsNewTwinsAndLosesNoCounts) {
  probe_with(twin(name));
  CHECK(launch());
  probe_with(twin(name, "state"));
  ++shared(server.header().generation);
  CHECK(launch());
  EXPECT_EQ(result(), 77);
  EXPECT_EQ(server.total(name), 64);
}

}  // namespace
}  // namespace ptxprobe::test
