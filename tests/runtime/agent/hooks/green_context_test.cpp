// Green contexts, which have streams of their own but share their primary context's code and
// memory.
#include "tests/runtime/agent/hooks/launch_fixture.h"

namespace ptxprobe::test {
namespace {

class AgentGreen : public AgentLaunch {
 protected:
  void SetUp() override {
    AgentLaunch::SetUp();
    abi::TwinCode code = twin(name);
    code.emits_events = true;
    probe_with(code);
    open_green();
  }

  /// The primary context stays current.
  void open_green() {
    CUcontext context = nullptr;
    CHECK(cuGreenCtxCreate(&green, nullptr, 0, CU_GREEN_CTX_DEFAULT_STREAM));
    CHECK(cuCtxFromGreenCtx(&context, green));
    CHECK(cuCtxPushCurrent(context));
    stream = new_stream();
    CHECK(cuCtxPopCurrent(&context));
  }
  void close_green() const {
    CHECK(cuStreamDestroy(stream));
    CHECK(cuGreenCtxDestroy(green));
  }

  CUgreenCtx green = nullptr;
  CUstream stream = nullptr;
};

TEST_F(AgentGreen, FlushesBeforeItIsDestroyed) {
  // Rings that were unmapped but left pinned would keep the next ones from being pinned.
  for (uint64_t life = 1; life <= 3; ++life) {
    CHECK(launch(32, stream));
    close_green();
    EXPECT_EQ(launches(Outcome::Probed), life);
    EXPECT_EQ(server.total(name), life * 32);
    EXPECT_EQ(unflushed(), 0);
    open_green();
  }
  close_green();
}

TEST_F(AgentGreen, AWaitForThePrimaryContextCountsForIt) {
  CHECK(launch(32, stream));
  CHECK(cuCtxSynchronize());
  EXPECT_EQ(server.total(name), 32);
  EXPECT_EQ(unflushed(), 0);
  close_green();
}

TEST_F(AgentGreen, ItsCaptureSurvivesAFirstLaunchInThePrimaryContext) {
  CUgraph graph = nullptr;
  CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  CHECK(launch(32, new_stream()));
  CHECK(cuStreamEndCapture(stream, &graph));
  EXPECT_EQ(launches(Outcome::Probed), 1);
  close_green();
}

TEST_F(AgentGreen, MayBeTheLastUserOfThePrimaryContext) {
  CHECK(launch(32, stream));
  CHECK(cuDevicePrimaryCtxRelease(0));
  close_green();
  EXPECT_EQ(server.total(name), 32);

  open_context();
  open_green();
  CHECK(launch(32, stream));
  close_green();
  EXPECT_EQ(server.total(name), 64);
  EXPECT_NE(result(), kOriginalRan);
}

}  // namespace
}  // namespace ptxprobe::test
