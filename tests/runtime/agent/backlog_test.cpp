// When a twin's results are known to have left the GPU.
#include "runtime/agent/launch/backlog.h"

#include <gtest/gtest.h>

#include "runtime/agent/launch/twin.h"

namespace ptxprobe::agent {
namespace {

class BacklogTest : public testing::Test {
 protected:
  void launch(const std::shared_ptr<const TwinPart>& twin, const StreamKey& stream) {
    backlog.begin_launch(twin);
    backlog.end_launch(*twin, &stream, ++ticket);
  }
  void flush() { backlog.flushed(backlog.snapshot()); }

  Backlog backlog;
  uint64_t ticket = 0;
  const std::shared_ptr<const TwinPart> a = std::make_shared<TwinPart>();
  const std::shared_ptr<const TwinPart> b = std::make_shared<TwinPart>();
  const StreamKey one{&backlog};
  const StreamKey two{&ticket};
};

TEST_F(BacklogTest, NeedsCompletionAndThenAFlush) {
  launch(a, one);
  const Backlog::Snapshot early = backlog.snapshot();
  backlog.complete(&one, ticket);
  backlog.flushed(early);
  EXPECT_FALSE(backlog.empty());
  EXPECT_FALSE(backlog.is_running());
  flush();
  EXPECT_TRUE(backlog.empty());
}

TEST_F(BacklogTest, TheLegacyStreamAndBlockingOnesWaitForEachOther) {
  using enum StreamKey::Kind;
  const StreamKey legacy{&one, 0, Legacy};
  const StreamKey blocking{&two, 0, Blocking};
  const StreamKey other_blocking{&a, 0, Blocking};
  launch(a, one);
  EXPECT_TRUE(backlog.holds_up(one));
  EXPECT_FALSE(backlog.holds_up(legacy));
  launch(a, blocking);
  EXPECT_TRUE(backlog.holds_up(legacy));
  EXPECT_FALSE(backlog.holds_up(other_blocking));
  backlog.orphan(blocking);
  EXPECT_TRUE(backlog.holds_up(legacy));
  backlog.complete(nullptr, ticket);
  launch(a, legacy);
  EXPECT_TRUE(backlog.holds_up(blocking));
  EXPECT_FALSE(backlog.holds_up(two));
}

TEST_F(BacklogTest, AStreamSaysNothingAboutAnother) {
  launch(a, one);
  launch(b, two);
  backlog.complete(&one, ticket);
  flush();
  EXPECT_EQ(backlog.snapshot().twins, std::vector{b});
  backlog.complete(nullptr, ticket);
  flush();
  EXPECT_TRUE(backlog.empty());
}

TEST_F(BacklogTest, EachThreadHasItsOwnDefaultStream) {
  const StreamKey mine{CU_STREAM_PER_THREAD, 1};
  launch(a, {CU_STREAM_PER_THREAD, 2});
  backlog.complete(&mine, ticket);
  EXPECT_TRUE(backlog.is_running());
}

TEST_F(BacklogTest, AWaitSaysNothingAboutLaunchesMadeDuringIt) {
  launch(a, one);
  const uint64_t before_wait = ticket;
  launch(b, one);
  backlog.complete(nullptr, before_wait);
  flush();
  EXPECT_EQ(backlog.snapshot().twins, std::vector{b});
}

TEST_F(BacklogTest, KeepsALaunchThatIsInTheDriversHands) {
  backlog.begin_launch(a);
  backlog.complete(nullptr, ticket);
  const Backlog::Snapshot during = backlog.snapshot();
  backlog.flushed(during);
  EXPECT_TRUE(backlog.is_running());
  backlog.end_launch(*a, &one, ++ticket);
  backlog.complete(nullptr, ticket);
  backlog.flushed(during);
  EXPECT_FALSE(backlog.empty());
}

TEST_F(BacklogTest, DoesNotWaitForARejectedLaunch) {
  backlog.begin_launch(a);
  backlog.end_launch(*a, nullptr, ++ticket);
  flush();
  EXPECT_TRUE(backlog.empty());
}

TEST_F(BacklogTest, AReusedHandleSaysNothingAboutTheDestroyedStream) {
  launch(a, one);
  backlog.orphan(one);
  backlog.complete(&one, ticket);
  EXPECT_TRUE(backlog.is_running());
  backlog.complete(nullptr, ticket);
  EXPECT_FALSE(backlog.is_running());
}

}  // namespace
}  // namespace ptxprobe::agent
