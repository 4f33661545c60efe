// Where a GPU waits for its host. Times are in microseconds.
#include "results/verdict/evidence.h"

#include <gtest/gtest.h>

namespace ptxprobe::test {
namespace {

class IdleGaps : public testing::Test {
 protected:
  /// The GPU was idle, so the kernel begins when its call ends, and takes 10.
  void launch(uint64_t time, uint64_t held_so_far = 0) {
    abi::HostEvent event = call(abi::HostKind::Launch, time - 1, time);
    event.name = "k";
    event.gpu_begin = 1000 * time;
    event.gpu_end = 1000 * (time + 10);
    event.held = 1000 * held_so_far;
    evidence_.add({}, event);
  }

  void wait(uint64_t from, uint64_t to) { evidence_.add({}, call(abi::HostKind::Wait, from, to)); }

  DeviceEvidence device() const { return evidence_.totals().at({}); }

 private:
  static abi::HostEvent call(abi::HostKind kind, uint64_t from, uint64_t to) {
    abi::HostEvent event;
    event.kind = kind;
    event.begin = 1000 * from;
    event.end = 1000 * to;
    return event;
  }

  Evidence evidence_;
};

TEST_F(IdleGaps, TheLongestIsLeftOut) {
  for (const uint64_t time : {100, 130, 5000, 5040}) launch(time);
  EXPECT_EQ(device().idle_time(), 1000 * (20 + 30));
}

TEST_F(IdleGaps, TimeForWhichTheHostWasHeldPaysForLaterOnes) {
  launch(100);
  launch(1000);
  launch(1030, 50);  // Gaps of 20, 20 and 20.
  launch(1060, 50);
  launch(1090, 50);
  EXPECT_EQ(device().idle_time(), 1000 * 10);
}

TEST_F(IdleGaps, AWaitLosesOnlyTheOverlapThatItLasted) {
  for (const uint64_t time : {100, 200, 300, 400}) {
    launch(time);
    wait(time + 4, time + 10);
  }
  EXPECT_EQ(device().calls.at({.kind = abi::HostKind::Wait}).lost_overlap, 1000U * 2 * 6);
}

}  // namespace
}  // namespace ptxprobe::test
