// Keeps the manual true: its specs load, its transcripts can be repeated, and its links lead
// somewhere.
#include <gmock/gmock.h>

#include <sstream>

#include "tests/cli/command_fixture.h"
#include "tests/cli/install/markdown.h"
#include "tests/support/probed_run.h"

namespace ptxprobe::test {
namespace {

namespace fs = std::filesystem;

constexpr const char* kStandin = "LD_LIBRARY_PATH=" STANDIN_DIR;

/// A line of a `console` block that starts with "$ ", and the lines that follow it.
struct Step {
  std::string command;
  Words lines;
};

std::vector<Step> steps_of(const Page& page) {
  std::vector<Step> steps;
  for (const std::string& block : page.blocks("console")) {
    std::istringstream lines(block);
    for (std::string line; std::getline(lines, line);) {
      if (line.starts_with("$ ")) {
        steps.push_back({line.substr(2)});
      } else if (line != "...") {
        steps.at(steps.size() - 1).lines.push_back(line);
      }
    }
  }
  return steps;
}

class Manual : public CommandTest {
 protected:
  /// In a folder with the page's specs, each of which is named by a comment in its first line.
  void repeat_transcripts(const Page& page) const {
    for (const std::string& spec : page.blocks("yaml")) {
      for (const std::string& name : matches(spec, R"(^# (\S+\.yaml))")) dir_.write(name, spec);
    }
    const std::vector<Step> steps = steps_of(page);
    EXPECT_FALSE(steps.empty());
    for (const Step& step : steps) {
      const std::string script =
          R"(cd "$0"; PATH=$1/bin:$1/libexec/ptxprobe:$PATH; exec 2>&1; )" + step.command;
      const RunResult result =
          run({"bash", "-c", script, dir_.path(), PTXPROBE_BINARY_DIR}, {{kStandin}});
      EXPECT_EQ(result.status, 0) << step.command << '\n' << result.out;
      for (const std::string& line : step.lines) EXPECT_TRUE(has(result.out, line)) << step.command;
    }
  }
};

// Those in transcripts are run instead.
TEST_F(Manual, EverySpecLoads) {
  std::vector<Words> specs;
  for (const Page& page : manual()) {
    for (const std::string& text : page.blocks("yaml")) {
      specs.push_back({"--spec", dir_.write(std::to_string(specs.size()) + ".yaml", text)});
    }
    for (const std::string& line : matches(page.text, R"(^(?!\$ )(.*ptxprobe .*))")) {
      for (const std::string& text : matches(line, " -e '([^']*:[^']*)'"))
        specs.push_back({"-e", text});
      for (const std::string& name : matches(line, " -p ([a-z-]+)")) specs.push_back({"-p", name});
    }
  }
  for (const char* kind : {"--spec", "-e", "-p"}) {
    EXPECT_THAT(specs, testing::Contains(testing::Contains(kind)));
  }
  for (const Words& spec : specs) EXPECT_TRUE(succeeded(ptxprobe({"check", spec[0], spec[1]})));
}

TEST_F(Manual, TheTutorialCanBeRepeated) { repeat_transcripts(Page("docs/tutorial.md")); }

TEST_F(Manual, TheReadmeCanBeRepeated) { repeat_transcripts(Page("README.md")); }

TEST_F(Manual, EveryRecipeGivesAKernelThatAssembles) {
  const Words recipes = Page("docs/cookbook.md").blocks("yaml");
  EXPECT_FALSE(recipes.empty());
  const std::string source = PTXPROBE_SOURCE_DIR "/samples/matmul/matmul.cu";
  ASSERT_TRUE(succeeded(cuda_tool("nvcc", {"-ptx", "-lineinfo", "-arch=compute_90", "-I",
                                           PTXPROBE_SOURCE_DIR, source, "-o", input_})));
  for (const std::string& recipe : recipes) {
    const RunResult result =
        ptxprobe({"rewrite", "--spec", dir_.write("recipe.yaml", recipe), input_, "-o", output_});
    EXPECT_TRUE(succeeded(result));
    EXPECT_EQ(result.err, "") << recipe;  // No probe matched nothing, and ptxas took the twin.
  }
}

TEST_F(Manual, EveryOptionIsInTheReference) {
  const std::string reference =
      Page("docs/commands.md").text + Page("docs/pipelines.md").text + Page("docs/lifting.md").text;
  for (const char* command :
       {"run", "ctl", "report", "diff", "rewrite", "lift", "list", "check", "doctor"}) {
    const Words options = matches(ptxprobe({command, "--help"}).out, "^  (?:-h,)?(--?[a-zA-Z-]+)");
    EXPECT_FALSE(options.empty()) << command;
    for (const std::string& option : options) {
      EXPECT_FALSE(matches(reference, "[` ](" + option + ")[` ]").empty()) << option;
    }
  }
}

TEST_F(Manual, EveryLinkLeadsSomewhere) {
  for (const Page& page : manual()) {
    for (const std::string& link : matches(page.text, R"(\]\(([^): ]+)\))")) {
      const size_t hash = link.find('#');
      const fs::path target =
          hash == 0 ? page.path : page.path.parent_path() / link.substr(0, hash);
      EXPECT_TRUE(fs::exists(target) &&
                  (hash == std::string::npos || Page(target).has_anchor(link.substr(hash + 1))))
          << page.path << ": " << link;
    }
  }
}

}  // namespace
}  // namespace ptxprobe::test
