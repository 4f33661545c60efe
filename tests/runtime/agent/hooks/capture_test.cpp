// The agent's own calls must not spoil a stream capture.
#include <unistd.h>

#include <thread>

#include "tests/runtime/agent/hooks/launch_fixture.h"

namespace ptxprobe::test {
namespace {

TEST_F(AgentLaunch, LoadingAndUnloadingTwinsLeavesACaptureValid) {
  probe_with(twin(name));
  CUstream stream = new_stream();
  CUgraph graph = nullptr;
  CHECK(cuStreamBeginCapture(CU_STREAM_PER_THREAD, CU_STREAM_CAPTURE_MODE_RELAXED));
  // A call that fails must not make the agent forget the open one.
  EXPECT_EQ(cuStreamBeginCapture(CU_STREAM_PER_THREAD, CU_STREAM_CAPTURE_MODE_RELAXED),
            CUDA_ERROR_ILLEGAL_STATE);
  CHECK(launch(32, stream));
  CHECK(cuStreamSynchronize(stream));
  CHECK(cuModuleUnload(module));
  CHECK(cuStreamEndCapture(CU_STREAM_PER_THREAD, &graph));
  EXPECT_EQ(server.total(name), 32);
}

TEST_F(AgentLaunch, WaitsAgainHoweverACaptureEnded) {
  CUstream stream = new_stream();
  CUgraph graph = nullptr;
  EXPECT_EQ(cuStreamBeginCapture(nullptr, CU_STREAM_CAPTURE_MODE_GLOBAL),
            CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  CHECK(cuStreamEndCapture(stream, &graph));
  CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  EXPECT_EQ(cuCtxSynchronize(), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  EXPECT_EQ(cuStreamEndCapture(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  CUstream doomed = new_stream();
  CHECK(cuStreamBeginCapture(doomed, CU_STREAM_CAPTURE_MODE_GLOBAL));
  CHECK(cuStreamDestroy(doomed));

  probe_with(twin(name));
  CHECK(launch());
  CHECK(cuDevicePrimaryCtxReset(0));
  EXPECT_EQ(unflushed(), 0);  // Only a wait for the context shows the launch to be complete.
}

TEST_F(AgentLaunch, ExitLeavesACaptureValid) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto capture_and_exit = [this] {
    static CUstream capturing = new_stream();
    std::atexit([] {
      CUgraph graph = nullptr;
      _exit(cuStreamEndCapture(capturing, &graph) == CUDA_SUCCESS ? 0 : 1);
    });
    probe_with(twin(name));
    launch(32, new_stream());
    cuStreamBeginCapture(capturing, CU_STREAM_CAPTURE_MODE_GLOBAL);
    std::exit(2);
  };
  EXPECT_EXIT(capture_and_exit(), testing::ExitedWithCode(0), "");
}

TEST_F(AgentLaunch, TheStandInForbidsUnsafeCallsDuringAStrictCapture) {
  CUstream capturing = new_stream();
  CUgraph graph = nullptr;
  CHECK(cuStreamBeginCapture(capturing, CU_STREAM_CAPTURE_MODE_GLOBAL));
  CUdeviceptr memory = 0;
  EXPECT_EQ(cuMemAlloc(&memory, 8), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  EXPECT_EQ(cuStreamEndCapture(capturing, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

TEST_F(AgentLaunch, AFirstLaunchAndTheTimerLeaveAStrictCaptureValid) {
  abi::TwinCode code = twin(name);
  code.emits_events = true;
  probe_with(code);
  CUstream capturing = new_stream();
  CUstream running = new_stream();
  CUgraph graph = nullptr;
  CHECK(cuStreamBeginCapture(capturing, CU_STREAM_CAPTURE_MODE_GLOBAL));
  CHECK(launch(32, running));
  for (int i = 0; i < 6000 && server.total(name) != 32; ++i) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  EXPECT_EQ(server.total(name), 32);
  CHECK(cuStreamEndCapture(capturing, &graph));
}

}  // namespace
}  // namespace ptxprobe::test
