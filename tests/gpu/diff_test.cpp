// `ptxprobe diff`, on the traces of a program with a fault and without.
#include <gmock/gmock.h>

#include <filesystem>

#include "tests/gpu/builtins_test.h"
#include "tests/support/temp_dir.h"

namespace ptxprobe::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

class Diff : public BuiltinTest {
 protected:
  std::string record(const std::string& name, Words options, bool is_fixed) {
    options.insert(options.end(), {"--trace", dir_.file(name)});
    probe_only(options, problem_command("coalescing", is_fixed));
    return dir_.file(name);
  }

  TempDir dir_;
};

TEST_F(Diff, ShowsThatAFindingIsGoneOrNew) {
  const std::string before = record("before", {"-p", "coalescing"}, false);
  const std::string after = record("after", {"-p", "coalescing"}, true);
  const RunResult text = run_ptxprobe({"diff", before, after});
  EXPECT_EQ(text.status, 0) << brief(text);
  EXPECT_THAT(text.out, ContainsRegex("gone +coalescing +coalescing.cu:" +
                                      std::to_string(marked_line("coalescing"))));
  EXPECT_THAT(run_ptxprobe({"diff", after, before, "--format=json"}).out,
              HasSubstr(R"({"type":"finding_change","verdict":"new","probe":"coalescing")"));

  const RunResult guarded = run_ptxprobe({"diff", before, after, "--fail-above", "5%"});
  EXPECT_EQ(guarded.status, 1);
  EXPECT_THAT(guarded.err, HasSubstr("--host-trace"));
}

TEST_F(Diff, PassesTheSameTraceButNotOneThatIsCutShort) {
  const std::string trace = record("trace", {"--host-trace"}, true);
  const RunResult same = run_ptxprobe({"diff", trace, trace, "--fail-above", "0"});
  EXPECT_EQ(same.status, 0) << brief(same);
  EXPECT_THAT(same.out, ContainsRegex("same .* 0.0%"));

  const std::string cut = dir_.file("cut");
  std::filesystem::copy_file(trace, cut);
  std::filesystem::resize_file(cut, std::filesystem::file_size(trace) - 40);
  const RunResult damaged = run_ptxprobe({"diff", trace, cut, "--fail-above", "50"});
  EXPECT_EQ(damaged.status, 1);
  EXPECT_THAT(damaged.out, HasSubstr("cut short"));
}

TEST_F(Diff, RefusesBadArgumentsAndKeepsTheTraces) {
  const std::string trace = record("trace", {"--host-trace"}, true);
  const uintmax_t bytes = std::filesystem::file_size(trace);
  EXPECT_EQ(run_ptxprobe({"diff", trace, trace, "-o", trace}).status, 1);
  EXPECT_EQ(std::filesystem::file_size(trace), bytes);
  EXPECT_THAT(run_ptxprobe({"diff", trace, dir_.file("absent")}).err, HasSubstr("cannot read"));
  EXPECT_EQ(run_ptxprobe({"diff", trace}).status, 2);
  for (const char* percent : {"-1", "2,5", "nan", "", "5 percent"})
    EXPECT_EQ(run_ptxprobe({"diff", trace, trace, "--fail-above", percent}).status, 2) << percent;
}

}  // namespace
}  // namespace ptxprobe::test
