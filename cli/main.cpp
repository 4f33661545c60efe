// The ptxprobe program: runs one command, and turns what it throws into a message and a status.
#include <fmt/format.h>

#include <map>

#include "cli/messages.h"
#include "cli/option_parser.h"
#include "support/files.h"
#include "support/terminal.h"
#include "support/text.h"

namespace ptxprobe::cli {
namespace {

int execute(const RunCommand& command) {
  return session::run(load(command.specs), command.options);
}

int execute(const CheckCommand& command) {
  write_output("-", "ok: " + counted(load(command.specs).spec.probes.size(), "probe") + "\n");
  return 0;
}

template <auto kParse>
int parse_and_execute(const Words& words) {
  return execute(kParse(words));
}

int run_command(Words words) {
  const std::map<std::string, int (*)(const Words&)> commands = {
      {"run", parse_and_execute<parse_run>},         {"ctl", parse_and_execute<parse_ctl>},
      {"check", parse_and_execute<parse_check>},     {"list", parse_and_execute<parse_list>},
      {"rewrite", parse_and_execute<parse_rewrite>}, {"doctor", parse_and_execute<parse_doctor>},
      {"report", parse_and_execute<parse_report>},   {"lift", parse_and_execute<parse_lift>},
      {"diff", parse_and_execute<parse_diff>},       {"profile", parse_and_execute<parse_profile>}};
  std::string name = "run";
  if (!words.empty() && commands.contains(words.front())) {
    name = words.front();
    words.erase(words.begin());
  }
  const bool runs_a_program = name == "run" || name == "profile";
  try {
    return commands.at(name)(words);
  } catch (const Parser::Answer& answer) {
    fmt::print("{}", answer.text);
    return 0;
  } catch (const UsageError& error) {
    print_error(
        fmt::format("{}\nSee `ptxprobe {}--help`.", error.what(), name == "run" ? "" : name + " "));
    return runs_a_program ? session::kRunFailure : kBadUsage;
  } catch (const SourceError& error) {
    print_lines(error.what());
  } catch (const std::exception& error) {
    print_lines(session::error_text(error));
  }
  return runs_a_program ? session::kRunFailure : kBadInput;
}

}  // namespace
}  // namespace ptxprobe::cli

int main(int argc, char** argv) { return ptxprobe::cli::run_command({argv + 1, argv + argc}); }
