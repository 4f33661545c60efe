// The options of one command, and the kinds of option that commands share.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "cli/commands.h"

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
class Option;
}  // namespace CLI

namespace ptxprobe::cli {

using Words = std::vector<std::string>;

inline constexpr const char* kHowToGiveSpecs = "give --spec FILE, -p BUILTIN or -e 'PROBE'";

class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

std::optional<uint64_t> to_number(const std::string& text);
/// Throws a UsageError that says what `name` takes.
uint64_t to_number(const std::string& name, const std::string& text, uint64_t least, uint64_t most);

void reject_extra(const Words& operands, size_t most);
void reject_lone_overrides(const SpecArguments& specs);

/// Each setter's target must outlive parse().
class Parser {
 public:
  using Taker = std::function<void(const std::string&)>;

  /// Thrown by parse() for --help and --version, with what to print.
  struct Answer {
    std::string text;
  };

  /// `help` is what --help prints before the options.
  explicit Parser(const std::string& help);
  ~Parser();

  /// An option with one value. `take` gets each, so the last wins unless it collects them.
  CLI::Option* value(const std::string& names, const std::string& type, const std::string& help,
                     Taker take);
  void flag(const std::string& names, const std::string& help, bool& target);
  void version(const std::string& text);
  void path(const std::string& names, const std::string& type, const std::string& help,
            std::string& target);

  template <class T>
  CLI::Option* number(const std::string& name, const std::string& help, T& target, uint64_t least,
                      uint64_t most = UINT64_MAX) {
    return value(name, "N", help, [&target, name, least, most](const std::string& text) {
      target = to_number(name, text, least, most);
    });
  }

  template <class T>
  void choice(const std::string& name, const std::string& help, T& target,
              const std::vector<std::pair<std::string, T>>& choices) {
    std::string names;
    for (const auto& entry : choices) names += (names.empty() ? "" : "|") + entry.first;
    value(name, names, help, [&target, name, names, choices](const std::string& text) {
      const auto found = std::ranges::find(choices, text, &std::pair<std::string, T>::first);
      if (found == choices.end()) {
        throw UsageError(name + " takes " + names + ", not '" + text + "'");
      }
      target = found->second;
    });
  }

  void format(report::ReportFormat& target);
  void kernels(std::vector<probes::KernelPattern>& target);
  void specs(SpecArguments& target);

  /// Returns the words that are no options. With `options_first`, the first such word ends the
  /// options. CLI11 never sees those words, since it gives "++" and "[a,b]" meanings of its own.
  Words parse(const Words& words, bool options_first = false);

 private:
  /// Throws if the command has no such option.
  bool takes_value(const std::string& name) const;
  bool wants_next_word(const std::string& word) const;
  /// Values are taken in the order of the command line, which is the order of the probes.
  void apply(Words options);

  std::unique_ptr<CLI::App> app_;
  std::map<const CLI::Option*, Taker> takers_;
};

// Each takes the words after the command's name, and throws UsageError or Parser::Answer.
RunCommand parse_run(const Words& words);
ProfileCommand parse_profile(const Words& words);
CtlCommand parse_ctl(const Words& words);
CheckCommand parse_check(const Words& words);
ListCommand parse_list(const Words& words);
RewriteCommand parse_rewrite(const Words& words);
LiftCommand parse_lift(const Words& words);
ReportCommand parse_report(const Words& words);
DiffCommand parse_diff(const Words& words);
DoctorCommand parse_doctor(const Words& words);

}  // namespace ptxprobe::cli
