// Traces that the release of commit ceb31c5 wrote, on the stand-in. Beside each is what that
// release's `report --format json` made of it. Neither is ever made again.
#include "tests/recording/trace_fixture.h"

namespace ptxprobe::test {
namespace {

/// Whether `now` has all that `then` has. Later releases may add keys, and reword their advice.
bool includes(const Json& now, const Json& then) {
  if (now.type() != then.type()) return false;
  if (then.is_array()) return std::ranges::equal(now, then, includes);
  if (!then.is_object()) return now == then;
  const auto members = then.items();
  return std::all_of(members.begin(), members.end(), [&](const auto& member) {
    return now.contains(member.key()) &&
           (member.key() == "hint" || includes(now.at(member.key()), member.value()));
  });
}

class Released : public TraceFixture, public testing::WithParamInterface<std::string> {
 protected:
  const std::string stem_ = PTXPROBE_SOURCE_DIR "/tests/recording/released/" + GetParam();
};

INSTANTIATE_TEST_SUITE_P(Traces, Released, testing::Values("builtins", "devices", "host", "killed"),
                         [](const auto& test) { return test.param; });

TEST_P(Released, GiveTheSameResults) {
  const std::string then = read_file(stem_ + ".json");
  const std::string now = json_report({stem_ + ".trace"});
  ASSERT_EQ(lines_of(then, "summary").size(), 1U);
  for (const char* type :
       {"event", "aggregate", "spread", "finding", "host", "host_summary", "summary"}) {
    EXPECT_PRED2(includes, Json(lines_of(now, type)), Json(lines_of(then, type)));
  }
}

TEST_P(Released, OpenInEveryFormat) {
  for (const char* format : {"text", "csv", "sqlite", "html", "perfetto"}) {
    const RunResult result =
        report({stem_ + ".trace", "--format", format, "-o", dir_.file(format)});
    EXPECT_EQ(result.status, 0) << format << brief(result);
    EXPECT_THAT(result.err, testing::Not(testing::HasSubstr("could not be used"))) << format;
    EXPECT_NE(read_file(dir_.file(format)), "") << format;
  }
}

}  // namespace
}  // namespace ptxprobe::test
