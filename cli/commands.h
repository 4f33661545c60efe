// The commands, as values. Each execute() returns the exit status, or throws for main() to report.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/specs.h"
#include "probes/kernel_pattern.h"
#include "session/control.h"
#include "session/run.h"

namespace ptxprobe::cli {

/// Statuses of every command but `run` and `profile`.
inline constexpr int kBadInput = 1;
inline constexpr int kBadUsage = 2;

struct RunCommand {
  SpecArguments specs;
  session::RunOptions options;
};

struct ProfileCommand {
  RunCommand run;
  std::vector<std::string> rule_files;
};

struct CtlCommand {
  pid_t pid = 0;
  session::ControlRequest request;  ///< Without its spec, which `specs` gives.
  SpecArguments specs;
};

struct CheckCommand {
  SpecArguments specs;
};

struct ListCommand {
  SpecArguments specs;
  std::string file;  ///< Empty: list the catalogue.
  std::vector<probes::KernelPattern> kernels;
  report::ReportFormat format = report::ReportFormat::Text;
  std::string builtin;  ///< One to print instead.
  bool schema = false;  ///< Print the JSON Schema instead.
};

struct RewriteCommand {
  SpecArguments specs;
  std::vector<std::string> inputs;
  std::string output;  ///< A file, or a folder for files named as the inputs are.
  std::vector<probes::KernelPattern> kernels;
  std::string assembler = "auto";
  bool fuses = true;  ///< Whether the output will be assembled with multiplies and adds fused.
  bool skips_trial = false;  ///< Twins are not assembled to see that they fit.
  bool naive = false;        ///< The probes' code is not optimised.
};

struct LiftCommand {
  std::string input;
  std::string output;
  std::vector<probes::KernelPattern> kernels;
  std::string architecture;  ///< "sm_90". Empty: the only one that the file has machine code for.
};

struct ReportCommand {
  std::vector<std::string> traces;  ///< "-" is stdin.
  report::ReportFormat format = report::ReportFormat::Text;
  std::string output = "-";
  bool verbose = false;
};

struct DiffCommand {
  std::string before;
  std::string after;
  std::optional<double> fail_above;  ///< In percent.
  report::ReportFormat format = report::ReportFormat::Text;
  std::string output = "-";
};

struct DoctorCommand {
  std::string assembler = "auto";
  std::optional<int> test_kernel_device;  ///< Only launch the test kernel there.
};

int execute(const ProfileCommand& command);
int execute(const CtlCommand& command);
int execute(const ListCommand& command);
int execute(const RewriteCommand& command);
int execute(const LiftCommand& command);
int execute(const ReportCommand& command);
int execute(const DiffCommand& command);
int execute(const DoctorCommand& command);

/// `list` with no file: what a spec can name, and the built-in specs.
std::string catalogue_listing(report::ReportFormat format);

}  // namespace ptxprobe::cli
