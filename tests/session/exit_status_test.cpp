// Exit statuses for results that a real run can't be made to give on demand.
#include "session/exit_status.h"

#include <gtest/gtest.h>

namespace ptxprobe::session {
namespace {

Results with_events(uint64_t delivered, uint64_t lost) {
  return {.specs = {{.probes = {{.sites = 1, .delivered = delivered, .lost = lost}}}}};
}

TEST(ExitStatus, LossesAndGapsFailOnlyUnderStrict) {
  for (const Results& results :
       {with_events(0, 1), Results{.gaps = {"crashed"}},
        Results{.specs = {{.probes = {{.sites = 1, .overflow = 1}}}, {}}}}) {
    EXPECT_EQ(exit_status(results, {}, 3).status, 3);
    EXPECT_EQ(exit_status(results, {.strict = true}, 3).status, 125);
  }
  EXPECT_EQ(exit_status({}, {.strict = true}, 3).status, 3);
}

TEST(ExitStatus, ALostEventIsStillAnEvent) {
  EXPECT_EQ(exit_status(with_events(0, 1), {.error_exitcode = 9}, 0).status, 9);
}

TEST(ExitStatus, AStoppedRunDoesNotPassEvenIfTheProgramHadEndedWell) {
  EXPECT_EQ(exit_status({.specs = with_events(1, 0).specs, .stopped = true}, {}, 0).status, 137);
}

TEST(ExitStatus, UnwrittenResultsComeFirst) {
  const ExitStatus ending =
      exit_status(with_events(1, 0), {.error_exitcode = 9}, 3, {"disk full", ""});
  EXPECT_EQ(ending.status, 125);
  EXPECT_EQ(ending.errors, std::vector<std::string>{"disk full"});
}

}  // namespace
}  // namespace ptxprobe::session
