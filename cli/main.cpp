// The ptxprobe program: runs one command, and turns what it throws into a message and a status.
#include "cli/commands.h"
#include "cli/files.h"
#include "cli/messages.h"
#include "report/output.h"
#include "report/text_values.h"

namespace ptxprobe::cli {
namespace {

int execute(const Finished& finished) { return finished.status; }

int execute(const RunCommand& command) {
  return run(CompiledSpec(read_specs(command.specs)), command.options);
}

int execute(const CheckCommand& command) {
  write_output("-", "ok: " + counted(load(command.specs).spec.probes.size(), "probe") + "\n");
  return 0;
}

int execute_and_report(const Command& command) {
  try {
    return std::visit([](const auto& which) { return execute(which); }, command);
  } catch (const probes::SpecError& error) {
    print_lines(std::string(error.what()) + '\n');
  } catch (const SourceError& error) {
    print_lines(error.what());
  } catch (const std::exception& error) {
    print_error(error.what());
  }
  return std::holds_alternative<RunCommand>(command) ? kRunFailure : kBadInput;
}

}  // namespace
}  // namespace ptxprobe::cli

int main(int argc, char** argv) {
  using namespace ptxprobe::cli;
  return execute_and_report(parse_command_line({argv + 1, argv + argc}));
}
