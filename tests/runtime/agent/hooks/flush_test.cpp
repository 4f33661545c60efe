// When results come out of GPU memory: at waits, on the timer, and as things end.
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "tests/runtime/agent/hooks/launch_fixture.h"

// Newer headers declare only a later version.
extern "C" CUresult cuCtxCreate_v2(CUcontext*, unsigned, CUdevice);

namespace ptxprobe::test {
namespace {

TEST_F(AgentLaunch, CountsOutliveTheirModules) {
  probe_with(twin(name));
  const int dropped = server.received(MessageType::DropImage);
  const int modules = abi::kMaxFoldJobs + 4;
  for (int i = 0; i < modules; ++i) {
    CHECK(cuModuleLoadData(&module, original(name).c_str()));
    CHECK(cuModuleGetFunction(&function, module, name.c_str()));
    CHECK(launch());
    CHECK(cuModuleUnload(module));
  }
  CHECK(cuCtxSynchronize());
  EXPECT_EQ(server.total(name), modules * 32);
  EXPECT_EQ(server.received(MessageType::DropImage), dropped + modules);
}

TEST_F(AgentLaunch, StaysUnflushedUntilEveryStreamIsKnownComplete) {
  abi::TwinCode code = twin(name);
  code.emits_events = true;
  probe_with(code);
  CUstream stream = nullptr;
  CHECK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  CHECK(launch(32, stream));
  CHECK(launch(32, CU_STREAM_PER_THREAD));
  CHECK(cuStreamSynchronize(stream));
  EXPECT_EQ(unflushed(), 1);
  CHECK(cuStreamSynchronize(CU_STREAM_PER_THREAD));
  EXPECT_EQ(unflushed(), 0);
  EXPECT_EQ(server.total(name), 64);
}

TEST_F(AgentLaunch, TheTimerFlushesAProgramThatNeverWaits) {
  probe_with(twin(name));
  CHECK(launch());
  for (int i = 0; i < 6000 && server.total(name) != 32; ++i) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  EXPECT_EQ(server.total(name), 32);
}

TEST_F(AgentLaunch, FlushesBeforeAResetAndGoesOnAfterIt) {
  probe_with(twin(name));
  CHECK(launch());
  CHECK(cuDevicePrimaryCtxReset(0));
  EXPECT_EQ(server.total(name), 32);
  EXPECT_EQ(unflushed(), 0);
  open_context();
  CHECK(launch());
  CHECK(cuDevicePrimaryCtxRelease(0));
  CHECK(cuCtxSynchronize());
  EXPECT_EQ(server.total(name), 64);
}

TEST_F(AgentLaunch, FlushesBeforeAContextIsDestroyed) {
  probe_with(twin(name));
  CUcontext context = nullptr;
  CHECK(cuCtxCreate_v2(&context, 0, 0));
  load();
  CHECK(launch());
  CHECK(cuCtxDestroy(context));
  EXPECT_EQ(server.total(name), 32);
  EXPECT_EQ(unflushed(), 0);
}

TEST_F(AgentLaunch, FlushesAtExitAndAfterIt) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto launch_and_exit = [this] {
    // Registered before the first launch, this runs after the agent's handler.
    static const std::function<void()> report = [this] {
      const uint64_t at_exit = server.total(name);
      launch(8);
      _exit(at_exit == 32 && unflushed() == 0 ? static_cast<int>(server.total(name)) : 1);
    };
    std::atexit([] { report(); });
    probe_with(twin(name));
    launch();
    std::exit(2);
  };
  EXPECT_EXIT(launch_and_exit(), testing::ExitedWithCode(32 + 8), "");
}

TEST_F(AgentLaunch, AForkedChildClosesTheAgentsDescriptors) {
  const auto open_descriptors = [] {
    int count = 0;
    for (int fd = 0; fd < 128; ++fd) count += fcntl(fd, F_GETFD) != -1 ? 1 : 0;
    return count;
  };
  probe_with(twin(name));
  CHECK(launch());
  const pid_t child = fork();
  if (child == 0) _exit(open_descriptors());
  int status = 0;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(WEXITSTATUS(status), open_descriptors() - 2);  // The socket and the shared memory.
  CHECK(launch());
  CHECK(cuCtxSynchronize());
  EXPECT_EQ(server.total(name), 64);
}

TEST_F(AgentLaunch, ThreadsShareOneTwinAndLoseNoCounts) {
  probe_with(twin(name));
  const int asked = server.received(MessageType::BuildTwin);
  CUcontext context = nullptr;
  CHECK(cuCtxGetCurrent(&context));
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      CHECK(cuCtxSetCurrent(context));
      for (int i = 0; i < 10; ++i) {
        CHECK(launch(32, CU_STREAM_PER_THREAD));
        CHECK(cuStreamSynchronize(CU_STREAM_PER_THREAD));
      }
    });
  }
  threads.clear();
  EXPECT_EQ(launches(Outcome::Probed), 40);
  EXPECT_EQ(server.total(name), 40 * 32);
  EXPECT_EQ(server.received(MessageType::BuildTwin), asked + 1);
  EXPECT_EQ(unflushed(), 0);
}

TEST_F(AgentLaunch, FlushesBeforeTheDetachThatDestroysAContext) {
  probe_with(twin(name));
  CUcontext context = nullptr;
  CHECK(cuCtxCreate_v2(&context, 0, 0));
  CHECK(cuCtxAttach(&context, 0));
  load();
  CHECK(launch());
  CHECK(cuCtxDetach(context));
  CHECK(launch());
  CHECK(cuCtxDetach(context));
  EXPECT_EQ(launches(Outcome::Probed), 2);
  EXPECT_EQ(server.total(name), 64);
  EXPECT_EQ(unflushed(), 0);
}

}  // namespace
}  // namespace ptxprobe::test
