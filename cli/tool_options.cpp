// The options of the commands that start no program.
#include <fmt/core.h>
#include <fmt/format.h>

#include <algorithm>

#include "cli/option_parser.h"

namespace ptxprobe::cli {

CheckCommand parse_check(const Words& words) {
  CheckCommand command;
  Parser parser("Usage: ptxprobe check SPECS\n\nValidates specs, without running anything.");
  parser.specs(command.specs);
  const Words operands = parser.parse(words);
  if (!operands.empty()) {
    throw UsageError(
        fmt::format("unexpected argument '{0}'; for a file write --spec {0}", operands[0]));
  }
  if (command.specs.empty()) throw UsageError(fmt::format("nothing to check: {}", kHowToGiveSpecs));
  return command;
}

ListCommand parse_list(const Words& words) {
  ListCommand command;
  Parser parser(
      "Usage: ptxprobe list [SPECS] [options] [FILE]\n\n"
      "Lists the kernels in a .ptx, cubin, fatbin, library or program, and the sites\n"
      "that SPECS match. With no FILE: the attach points, fields and built-in specs.");
  parser.specs(command.specs);
  parser.format(command.format);
  parser.kernels(command.kernels);
  parser.path("--print", "BUILTIN", "Print a built-in spec, to copy and change", command.builtin);
  parser.flag("--schema", "Print the JSON Schema of specs, for editors", command.schema);
  const Words operands = parser.parse(words);
  reject_extra(operands, 1);
  reject_lone_overrides(command.specs);
  const bool prints = !command.builtin.empty();
  const bool lists = !operands.empty() || !command.specs.empty() || !command.kernels.empty();
  if ((prints && command.schema) || ((prints || command.schema) && lists)) {
    throw UsageError("--print and --schema go with no other argument");
  }
  if (!operands.empty()) {
    if (operands[0].empty()) throw UsageError("the name of the file is empty");
    command.file = operands[0];
  }
  return command;
}

RewriteCommand parse_rewrite(const Words& words) {
  RewriteCommand command;
  Parser parser(
      "Usage: ptxprobe rewrite [SPECS] [options] IN.ptx -o OUT.ptx\n"
      "       ptxprobe rewrite [SPECS] [options] IN.ptx... -o FOLDER\n\n"
      "Adds a probed copy of each selected kernel to a PTX module. With no SPECS, prints\n"
      "the module back unchanged. IN.ptx may be -, for stdin.");
  parser.specs(command.specs);
  parser.path("-o,--output", "PATH", "The result, or a folder for them; - is stdout",
              command.output);
  parser.kernels(command.kernels);
  parser.choice("--fmad", "As the result will be assembled (default: true)", command.fuses,
                {{"true", true}, {"false", false}});
  parser.path("--assembler", "WHICH", "auto (default), or the path of a ptxas", command.assembler);
  parser.flag("--no-trial", "Don't assemble the twins to see that they fit", command.skips_trial);
  parser.flag("--naive", "Don't optimise the probes: slower, with the same answers", command.naive);
  command.inputs = parser.parse(words);
  reject_lone_overrides(command.specs);
  if (command.inputs.empty()) throw UsageError("no input: give a PTX file, or - for stdin");
  if (command.output.empty()) throw UsageError("no output: give -o FILE, or -o - for stdout");
  const bool many = command.inputs.size() > 1;
  if (many && command.output == "-") throw UsageError("several inputs need -o FOLDER");
  if ((many || command.output.ends_with('/')) && std::ranges::count(command.inputs, "-") != 0) {
    throw UsageError("stdin has no name to give a file in a folder: rewrite it alone, to -o FILE");
  }
  return command;
}

LiftCommand parse_lift(const Words& words) {
  LiftCommand command;
  Parser parser(
      "Usage: ptxprobe lift [options] FILE -o OUT.ptx\n\n"
      "Turns the machine code in a cubin, fatbin, library or program back into PTX.");
  parser.path("-o,--output", "PATH", "The result; - is stdout", command.output);
  parser.kernels(command.kernels);
  parser.path("--arch", "sm_NN", "Which machine code, if the file has several kinds",
              command.architecture);
  const Words operands = parser.parse(words);
  reject_extra(operands, 1);
  if (operands.empty()) throw UsageError("no input: give a file that has machine code");
  if (command.output.empty()) throw UsageError("no output: give -o FILE, or -o - for stdout");
  command.input = operands[0];
  return command;
}

DoctorCommand parse_doctor(const Words& words) {
  DoctorCommand command;
  Parser parser(
      "Usage: ptxprobe doctor [options]\n\n"
      "Says what ptxprobe finds on this machine, and what to fix.");
  parser.path("--assembler", "WHICH", "auto (default), driver, or the path of a ptxas",
              command.assembler);
  parser.number("--test-kernel", "Only launch the kernel that doctor probes, on GPU N",
                command.test_kernel_device, 0, INT32_MAX);
  reject_extra(parser.parse(words), 0);
  return command;
}

}  // namespace ptxprobe::cli
