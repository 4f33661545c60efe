// The command line as a whole, and `check`.
#include "tests/cli/command_fixture.h"

namespace ptxprobe::test {
namespace {

using Usage = CommandTest;
using Check = CommandTest;

RunResult on_standin(const Words& arguments) {
  return ptxprobe(arguments, {.environment = {"LD_LIBRARY_PATH=" STANDIN_DIR}});
}

TEST_F(Usage, VersionAndHelp) {
  EXPECT_EQ(ptxprobe({"--version"}).out, "ptxprobe " PTXPROBE_VERSION "\n");
  EXPECT_TRUE(has(ptxprobe({"-h"}).out, "--launch-every"));
  for (const std::string command : {"run", "ctl", "check", "list", "rewrite", "doctor"}) {
    const RunResult help = ptxprobe({command, "--help"});
    EXPECT_TRUE(succeeded(help));
    EXPECT_TRUE(has(help.out, command == "run" ? "ptxprobe [run]" : "Usage: ptxprobe " + command));
  }
}

TEST_F(Usage, RunNeedsAProgram) {
  EXPECT_TRUE(failed(ptxprobe({}), 125, "no program"));
  EXPECT_TRUE(failed(ptxprobe({"run", "-p", "mem-bytes", "--"}), 125, "no program"));
  EXPECT_TRUE(failed(ptxprobe({"--sample", "2", "echo"}), 125, "need a spec"));
}

TEST_F(Usage, BadRunOptionsDoNotStartTheProgram) {
  const std::vector<std::pair<Words, std::string>> cases = {
      {{"--bogus"}, "unknown option --bogus"},
      {{"-vx"}, "unknown option -x"},
      {{"--format", "xml"}, "text|json"},
      {{"--format="}, "needs a value"},
      {{"--overflow", "wrap"}, "block|drop"},
      {{"--launch-skip", "-1"}, "--launch-skip takes"},
      {{"--launch-count", "1e3"}, "--launch-count takes"},
      {{"--launch-count", "18446744073709551616"}, "--launch-count takes"},
      {{"--launch-every", "0"}, "--launch-every takes"},
      {{"--interval", "0"}, "--interval takes"},
      {{"--interval", "nan"}, "--interval takes"},
      {{"--max-overhead", "-5%"}, "--max-overhead takes"},
      {{"--sample", "0"}, "--sample takes"},
      {{"--sample", "4294967296"}, "--sample takes"},
      {{"--error-exitcode", "256"}, "from 0 to 255"},
      {{"--ring-size", "5000"}, "power of two"},
      {{"--ring-size", "512"}, "power of two"},
      {{"--ring-size", "2MiB"}, "power of two"},
      {{"--ring-size", "18014398509481985k"}, "power of two"},
      {{"--ring-size", "4kx"}, "power of two"},
      {{"--ring-size", "k"}, "power of two"},
      {{"--kernel", "regex:("}, "--kernel"},
      {{"--flight-recorder", "--stop-on-event"}, "cannot be used together"},
      {{"-o", ""}, "empty"},
      {{"-D", "novalue"}, "NAME=VALUE"},
      {{"-p", "nope"}, "mem-bytes, mem-latency"},
      {{"-e", "at: lod"}, "-e:1:5: error:"},
      {{"--spec", dir_.file("absent.yaml")}, "absent.yaml"},
      {{"--assembler", "/bin/true"}, "is not a ptxas"},
  };
  for (auto [words, message] : cases) {
    words.insert(words.end(), {"-e", kCountLoads, "echo", "started"});
    EXPECT_TRUE(failed(on_standin(words), 125, message)) << words[0];
  }
}

TEST_F(Usage, EverythingFromTheProgramOnIsTheProgramsOwn) {
  const Words program = {"printf", "<%s>", "-p", "--help", "--", "[a,b]", "++", "", "list"};
  for (Words words :
       {Words{"-vp", "mem-bytes"}, Words{"run", "-pmem-bytes", "--format=json", "--"}}) {
    words.insert(words.end(), program.begin(), program.end());
    const RunResult result = on_standin(words);
    EXPECT_TRUE(succeeded(result));
    EXPECT_EQ(result.out, "<-p><--help><--><[a,b]><++><><list>");
  }
}

TEST_F(Usage, RingSizesTakeUnits) {
  for (const char* size : {"4096", "16k", "64KiB", "1M", "1024B"}) {
    EXPECT_TRUE(succeeded(on_standin({"-p", "mem-bytes", "--ring-size", size, "true"}))) << size;
  }
}

TEST_F(Usage, OtherCommandsGiveTwo) {
  EXPECT_TRUE(failed(ptxprobe({"check"}), 2, "nothing to check"));
  EXPECT_TRUE(failed(ptxprobe({"check", "a.yaml"}), 2, "--spec a.yaml"));
  EXPECT_TRUE(failed(ptxprobe({"check", "--spec"}), 2, "--spec needs a value"));
  EXPECT_TRUE(failed(ptxprobe({"list", "a", "b"}), 2, "unexpected argument 'b'"));
  EXPECT_TRUE(failed(ptxprobe({"list", "--sample", "2", input_}), 2, "need a spec"));
  EXPECT_TRUE(failed(ptxprobe({"rewrite", input_}), 2, "no output"));
  EXPECT_TRUE(failed(ptxprobe({"rewrite", "-o", "-"}), 2, "no input"));
  EXPECT_TRUE(failed(ptxprobe({"doctor", "--strict"}), 2, "unknown option"));
}

TEST_F(Check, CountsTheProbesOfAllSources) {
  const std::string spec = dir_.write("two.yaml", "probes:\n- at: load\n- at: store\n");
  const RunResult result =
      ptxprobe({"check", "--spec", spec, "-p", "mem-bytes", "-e", "at: branch"});
  EXPECT_TRUE(succeeded(result));
  EXPECT_EQ(result.out, "ok: 4 probes\n");
}

TEST_F(Check, ABadSpecGetsItsPlace) {
  const std::string spec = dir_.write("bad.yaml", "probes:\n- at: load\n  when: adr > 0\n");
  const RunResult result = ptxprobe({"check", "--spec", spec});
  EXPECT_TRUE(failed(result, 1, "  when: adr > 0\n"));
  EXPECT_TRUE(result.err.starts_with(spec + ":3:9: error: ")) << result.err;
}

TEST_F(Check, DefinitionsReachTheSpec) {
  const std::string spec =
      dir_.write("p.yaml", "params: {n: 1}\nprobes:\n- {at: load, limit: n}\n");
  EXPECT_TRUE(succeeded(ptxprobe({"check", "--spec", spec, "-D", "n=0", "-Dn=5"})));
  EXPECT_TRUE(failed(ptxprobe({"check", "--spec", spec, "-D", "n=0"}), 1, "limit"));
  EXPECT_TRUE(failed(ptxprobe({"check", "--spec", spec, "-D", "other=1"}), 1, "other"));
}

TEST_F(Check, ABuiltinIsANameAndNoPath) {
  EXPECT_TRUE(failed(ptxprobe({"check", "-p", "../probes/mem-bytes"}), 1, "no built-in spec"));
}

TEST(Messages, EchoNoEscapeCodes) {
  const std::string word = "a\x1b[2Jb";
  for (const Words& arguments :
       {Words{"list", word}, Words{"list", "--" + word}, Words{"check", "-p", word},
        Words{"check", "--spec", word}, Words{"check", "-e", "at: " + word}, Words{"report", word},
        Words{"rewrite", word, "-o", "-"}, Words{"ctl", word, "off"},
        Words{"--format", word, "true"}, Words{"run", word},
        Words{"doctor", "--assembler", word}}) {
    const RunResult result = ptxprobe(arguments);
    EXPECT_NE(result.status, 0);
    EXPECT_FALSE(has(result.out + result.err, "\x1b")) << arguments[0] << ' ' << arguments[1];
  }
  EXPECT_TRUE(has(ptxprobe({"list", word}).err, "a\\x1b[2Jb"));
}

}  // namespace
}  // namespace ptxprobe::test
