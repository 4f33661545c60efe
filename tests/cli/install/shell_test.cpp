// The man page and Bash completion.
#include <gmock/gmock.h>

#include <sstream>

#include "tests/cli/command_fixture.h"

namespace ptxprobe::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::IsSupersetOf;

/// What Bash offers for the last of `words`, which follow the program's name.
Words completions(const Words& words) {
  const char* const script = R"(source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
                                _ptxprobe; echo "${COMPREPLY[@]}")";
  const char* const file = PTXPROBE_SOURCE_DIR "/cli/shell/completion.bash";
  Words command = {"bash", "-c", script, file, PTXPROBE};
  command.insert(command.end(), words.begin(), words.end());
  const RunResult result = run(command);
  EXPECT_EQ(result.err, "");
  std::istringstream offered(result.out);
  return {std::istream_iterator<std::string>(offered), {}};
}

TEST(Completion, OffersCommandsOptionsAndValues) {
  EXPECT_THAT(completions({""}), IsSupersetOf({"run", "report", "doctor"}));
  EXPECT_THAT(completions({"rewr"}), Contains("rewrite"));
  EXPECT_THAT(completions({"--launch-"}),
              ElementsAre("--launch-skip", "--launch-count", "--launch-every"));
  EXPECT_THAT(completions({"rewrite", "--fm"}), ElementsAre("--fmad"));
  EXPECT_THAT(completions({"--strict", "-p", "mem-b"}), ElementsAre("mem-bytes"));
  EXPECT_THAT(completions({"--overflow", ""}), ElementsAre("block", "drop"));
  EXPECT_THAT(completions({"--overflow", "=", "d"}), ElementsAre("drop"));
  EXPECT_THAT(completions({"-D", "n", "=", "3", "--wat"}), ElementsAre("--watch"));
  EXPECT_THAT(completions({"ctl", "12", "s"}), ElementsAre("sample", "snapshot", "status"));
}

TEST(Completion, LeavesFilesAndTheProgramsOwnArgumentsToBash) {
  EXPECT_THAT(completions({"--spec", ""}), IsEmpty());
  EXPECT_THAT(completions({"-o", "ru"}), IsEmpty());
  EXPECT_THAT(completions({"-p", "nan", "./app", "--launch-"}), IsEmpty());
}

TEST(ManPage, ShowsEachCommandsOptionsWithNoWarning) {
  if (run({"groff", "--version"}).status != 0) GTEST_SKIP() << "groff is not installed";
  const char* const file = PTXPROBE_BINARY_DIR "/share/man/man1/ptxprobe.1";
  const RunResult page = run({"groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=200n", file});
  EXPECT_EQ(page.err, "");
  for (const char* part : {"--ring-size BYTES", "-o, --output FILE", "--fmad true|false",
                           "--print BUILTIN", "ptxprobe report TRACE", "EXIT STATUS"}) {
    EXPECT_TRUE(has(page.out, part));
  }
}

}  // namespace
}  // namespace ptxprobe::test
