// What only a terminal gets: colour and a status line. And what it never gets.
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "support/handles.h"
#include "support/status_line.h"
#include "tests/recording/trace_fixture.h"

namespace ptxprobe::test {
namespace {

using testing::HasSubstr;
using testing::Not;

class Terminal : public TraceFixture {
 protected:
  void SetUp() override {
    if (!master_ || grantpt(master_.get()) != 0 || unlockpt(master_.get()) != 0) {
      GTEST_SKIP() << "there are no pseudo-terminals";
    }
    path_ = ptsname(master_.get());
    terminal_ = Descriptor(open(path_.c_str(), O_RDWR | O_NOCTTY | O_CLOEXEC));
    setenv("TERM", "xterm", 1);
    unsetenv("NO_COLOR");
  }

  /// What the terminal has been sent, once that includes `wanted`.
  std::string await(const std::string& wanted) const {
    std::string text;
    pollfd request{master_.get(), POLLIN, 0};
    for (char byte = 0; !text.ends_with(wanted) && poll(&request, 1, 60'000) == 1; text += byte) {
      if (read(master_.get(), &byte, 1) != 1) break;
    }
    return text;
  }

  /// All that it has been sent so far.
  std::string screen() const {
    const std::string mark = "<end>";
    EXPECT_EQ(write(terminal_.get(), mark.data(), mark.size()), std::ssize(mark));
    const std::string text = await(mark);
    return text.substr(0, text.size() - mark.size());
  }

  std::string path_;
  Descriptor master_{posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC)};
  Descriptor terminal_;
};

TEST_F(Terminal, GetsColourUnlessItIsDeclined) {
  const std::string trace =
      record("a", {"-e", "{name: p, at: store, aggregate: {h: hist(value)}}"}, {DEVICES, "4"});
  const Args command = {PTXPROBE, "report", trace, "-o", path_};
  run(command);
  const std::string text = screen();
  EXPECT_THAT(text, HasSubstr("\x1b[1m== p: 1 site\x1b[0m"));
  EXPECT_THAT(text, HasSubstr("2..3  2  \x1b[36m" + std::string(40, '#') + "\x1b[0m"));
  for (const std::string setting : {"NO_COLOR=1", "TERM=dumb"}) {
    run(command, {.environment = {setting}});
    EXPECT_THAT(screen(), testing::AllOf(HasSubstr("== p"), Not(HasSubstr("\x1b"))));
  }
  run(command + Args{"--format", "json"});
  EXPECT_THAT(screen(), Not(HasSubstr("\x1b")));
  EXPECT_THAT(report({trace}).out, Not(HasSubstr("\x1b")));
}

TEST_F(Terminal, GetsNoBinaryFormatAndNoTrace) {
  const std::string trace = record("a", {"-e", kCountStores}, {DEVICES, "4"});
  const RunResult result = report({trace, "--format", "sqlite", "-o", path_});
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.err, HasSubstr("sqlite is not written to a terminal: give -o FILE"));
  EXPECT_EQ(run_text({"--trace", path_}, {DEVICES, "4"}).status, 125);
  EXPECT_EQ(screen(), "");
}

TEST_F(Terminal, ShowsALongTaskHarmlesslyAndErasesIt) {
  StatusLine line(terminal_.get(), std::chrono::seconds(0));
  {
    const auto task = line.show("assembling \x1b]0;k\n" + std::string(200, 'x'));
    const std::string drawn = await("\r");
    EXPECT_THAT(drawn, testing::StartsWith("ptxprobe: assembling \\x1b]0;k xxx"));
    EXPECT_THAT(drawn, testing::EndsWith(" s)\x1b[K\r"));
    EXPECT_EQ(drawn.find("\x1b[K"), 79U) << "it fits in 80 columns";
  }
  EXPECT_THAT(screen(), testing::EndsWith("\x1b[K"));
}

TEST_F(Terminal, ShowsNoShortTask) {
  StatusLine line(terminal_.get(), std::chrono::hours(1));
  {
    const auto task = line.show("assembling k");
    usleep(20'000);
  }
  EXPECT_EQ(screen(), "");
}

}  // namespace
}  // namespace ptxprobe::test
