// `ptxprobe rewrite`: rewrites every input, and only then writes the outputs.
#include <fmt/core.h>
#include <fmt/format.h>
#include <malloc.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <map>
#include <stdexcept>

#include "cli/commands.h"
#include "cli/messages.h"
#include "cli/module_rewriter.h"
#include "injector/code/user_code.h"
#include "support/files.h"
#include "support/status_line.h"
#include "support/subprocess.h"
#include "support/terminal.h"

namespace ptxprobe::cli {
namespace {

namespace fs = std::filesystem;

injector::Manifest manifest_of(const session::CompiledSpec& specs,
                               const probes::Overrides& overrides) {
  injector::Manifest manifest{specs.text.sources, overrides};
  // Where a spec was read from must not show in the output.
  for (probes::SpecSource& source : manifest.sources)
    source.name = fs::path(source.name).filename();
  // A Spec does not say which `code` its functions came from, so this watches it being loaded.
  const auto record = [&](const std::string& code, const std::vector<std::string>& names) {
    std::vector<probes::UserFunction> functions = injector::compile_user_code(code, names);
    std::ranges::copy(functions, std::back_inserter(manifest.code[code]));
    return functions;
  };
  if (!specs.text.sources.empty()) probes::load_specs(specs.text.sources, overrides, record);
  return manifest;
}

bool writes_to_folder(const RewriteCommand& command) {
  std::error_code ignored;
  return command.inputs.size() > 1 || command.output.ends_with('/') ||
         (command.output != "-" && command.inputs[0] != "-" &&
          fs::is_directory(command.output, ignored));
}

/// In the order of the inputs. Throws if two would be one file.
std::vector<OutputFile> outputs_in_folder(const RewriteCommand& command) {
  std::vector<OutputFile> outputs;
  std::map<fs::path, std::string> input_of;
  for (const std::string& input : command.inputs) {
    const fs::path path = command.output / fs::path(input).filename();
    std::error_code error;
    const fs::path real = fs::weakly_canonical(path, error);
    if (const auto [other, is_new] = input_of.emplace(error ? path : real, input); !is_new) {
      throw std::runtime_error(fmt::format("{} and {} would both be written to {}", other->second,
                                           input, path.string()));
    }
    outputs.push_back({path});
  }
  return outputs;
}

void protect_specs(const session::CompiledSpec& specs, const std::vector<OutputFile>& outputs) {
  for (const probes::SpecSource& source : specs.text.sources) {
    for (const OutputFile& output : outputs) {
      std::error_code absent;
      if (source.is_inline || !fs::is_regular_file(output.path, absent) ||
          !fs::equivalent(source.name, output.path, absent)) {
        continue;
      }
      throw std::runtime_error("the rewritten PTX would overwrite a spec, " + output.path);
    }
  }
}

}  // namespace

int execute(const RewriteCommand& command) {
  std::signal(SIGXFSZ, SIG_IGN);  // A size limit holds for the files that ptxas is given too.
  // Each twin's tree is freed before the next is built. Given back, its pages would fault again.
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  const bool to_folder = writes_to_folder(command);
  std::vector<OutputFile> outputs =
      to_folder ? outputs_in_folder(command) : std::vector<OutputFile>{{command.output}};
  const session::CompiledSpec specs = load(command.specs);
  protect_specs(specs, outputs);
  if (needs_memory_map(specs.spec)) {
    throw std::runtime_error(
        "`allocation` and `bounds` cannot be embedded, because they need every allocation since "
        "the program's start; "
        "give the spec to `ptxprobe run`");
  }
  const RewriteSettings settings{
      specs.spec,
      manifest_of(specs, command.specs.overrides),
      command.kernels,
      command.specs.empty() ? std::nullopt : injector::select_ptxas(command.assembler),
      command.fuses,
      command.skips_trial,
      command.naive};

  std::vector<bool> matched(specs.spec.probes.size());
  end_tools_on_signals();
  StatusLine status_line = StatusLine::for_assembly();
  size_t failures = 0;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string& input = command.inputs[i];
    try {
      const std::string text = read_input(input);
      const auto busy = status_line.show("rewriting and assembling " + input_name(input));
      outputs[i].content = rewrite_module(input_name(input), text, settings, matched);
    } catch (const SourceError& error) {
      print_lines(error.what());
      ++failures;
    } catch (const std::runtime_error& error) {
      print_error(error.what());
      ++failures;
    }
  }
  if (failures != 0) {
    if (outputs.size() > 1) {
      print_error(
          fmt::format("{} of {} inputs failed, so nothing was written", failures, outputs.size()));
    }
    return kBadInput;
  }

  warn_of_unmatched(specs.spec, matched);
  if (std::error_code error; to_folder && !fs::create_directories(command.output, error) && error) {
    throw std::system_error(error, "cannot make the folder " + command.output);
  }
  write_outputs(outputs);
  return 0;
}

}  // namespace ptxprobe::cli
