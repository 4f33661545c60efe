// Exit statuses for results that a real run can't be made to give on demand.
#include "session/verdict.h"

#include <gtest/gtest.h>

namespace ptxprobe::cli {
namespace {

TEST(Verdict, LossesAndGapsFailOnlyUnderStrict) {
  for (const Results& results :
       {Results{.lost = 1}, Results{.gaps = {"crashed"}},
        Results{.specs = {{.probes = {{.sites = 1, .overflow = 1}}}, {}}}}) {
    EXPECT_EQ(judge(results, {}, 3, "").status, 3);
    EXPECT_EQ(judge(results, {.strict = true}, 3, "").status, 125);
  }
  EXPECT_EQ(judge({}, {.strict = true}, 3, "").status, 3);
}

TEST(Verdict, ALostEventIsStillAnEvent) {
  EXPECT_EQ(judge({.lost = 1}, {.error_exitcode = 9}, 0, "").status, 9);
}

TEST(Verdict, AStoppedRunDoesNotPassEvenIfTheProgramHadEndedWell) {
  EXPECT_EQ(judge({.delivered = 1, .stopped = true}, {}, 0, "").status, 137);
}

TEST(Verdict, UnwrittenResultsComeFirst) {
  const Verdict verdict = judge({.delivered = 1}, {.error_exitcode = 9}, 3, "disk full");
  EXPECT_EQ(verdict.status, 125);
  EXPECT_EQ(verdict.errors, std::vector<std::string>{"disk full"});
}

}  // namespace
}  // namespace ptxprobe::cli
