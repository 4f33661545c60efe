// The only file that includes CLI11.
#include "cli/option_parser.h"

#include <fmt/core.h>
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <charconv>

namespace ptxprobe::cli {
namespace {

/// Leaves the usage line to the description, as CLI11 does not know the operands.
class HelpFormatter : public CLI::Formatter {
 public:
  std::string make_usage(const CLI::App* /*app*/, std::string /*name*/) const override {
    return {};
  }
};

}  // namespace

std::optional<uint64_t> to_number(const std::string& text) {
  uint64_t number = 0;
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  if (error != std::errc() || stop != end) return std::nullopt;
  return number;
}

uint64_t to_number(const std::string& name, const std::string& text, uint64_t least,
                   uint64_t most) {
  const std::optional<uint64_t> parsed = to_number(text);
  if (parsed && *parsed >= least && *parsed <= most) return *parsed;
  const std::string end = most == UINT64_MAX ? "up" : fmt::format("to {}", most);
  throw UsageError(
      fmt::format("{} takes a whole number from {} {}, not '{}'", name, least, end, text));
}

void reject_extra(const Words& operands, size_t most) {
  if (operands.size() > most) throw UsageError("unexpected argument '" + operands[most] + "'");
}

void reject_lone_overrides(const SpecArguments& specs) {
  if (specs.empty() && (specs.overrides.sample || !specs.overrides.params.empty())) {
    throw UsageError(fmt::format("-D and --sample need a spec: {}", kHowToGiveSpecs));
  }
}

Parser::Parser(const std::string& help) : app_(std::make_unique<CLI::App>(help)) {
  app_->formatter(std::make_shared<HelpFormatter>());
  app_->get_formatter()->column_width(28);
}

Parser::~Parser() = default;

CLI::Option* Parser::value(const std::string& names, const std::string& type,
                           const std::string& help, Taker take) {
  CLI::Option* option = app_->add_option(names)->description(help);
  option->type_name(type)->expected(1)->allow_extra_args(false)->take_all();
  takers_[option] = std::move(take);
  return option;
}

void Parser::flag(const std::string& names, const std::string& help, bool& target) {
  app_->add_flag(names, target, help);
}

void Parser::version(const std::string& text) { app_->set_version_flag("--version", text); }

void Parser::path(const std::string& names, const std::string& type, const std::string& help,
                  std::string& target) {
  value(names, type, help, [&target, names](const std::string& text) {
    if (text.empty()) throw UsageError(fmt::format("the value of {} is empty", names));
    target = text;
  });
}

void Parser::format(report::ReportFormat& target) {
  choice("--format", "Tables, or one JSON object a line (default: text)", target,
         {{"text", report::ReportFormat::Text}, {"json", report::ReportFormat::Json}});
}

void Parser::kernels(std::vector<probes::KernelPattern>& target) {
  value("--kernel", "GLOB", "Only these kernels; also regex:EXPR; may be repeated",
        [&target](const std::string& text) {
          try {
            target.emplace_back(text);
          } catch (const std::invalid_argument& error) {
            throw UsageError(fmt::format("--kernel: {}", error.what()));
          }
        });
}

void Parser::specs(SpecArguments& target) {
  using Kind = SpecArgument::Kind;
  const auto source = [&target](Kind kind) {
    return [&target, kind](const std::string& text) { target.sources.push_back({kind, text}); };
  };
  const auto define = [&target](const std::string& text) {
    const size_t equals = text.find('=');
    if (equals == 0 || equals == std::string::npos) {
      throw UsageError(fmt::format("-D takes NAME=VALUE, not '{}'", text));
    }
    target.overrides.params.emplace_back(text.substr(0, equals), text.substr(equals + 1));
  };
  for (CLI::Option* option : {
           value("--spec", "FILE", "A YAML spec", source(Kind::File)),
           value("-p", "BUILTIN", "A built-in spec; see `ptxprobe list`", source(Kind::Builtin)),
           value("-e", "PROBE", "One probe as inline YAML", source(Kind::Inline)),
           value("-D", "NAME=VALUE", "Set one of a spec's params", define),
           number("--sample", "Replace every probe's `sample`", target.overrides.sample, 1,
                  UINT32_MAX),
       }) {
    option->group("SPECS, in any mix");
  }
}

Words Parser::parse(const Words& words, bool options_first) {
  Words options;
  Words operands;
  for (auto word = words.begin(); word != words.end(); ++word) {
    const bool is_option = word->size() > 1 && word->front() == '-';
    if (*word == "--" || (!is_option && options_first)) {
      operands.insert(operands.end(), is_option ? word + 1 : word, words.end());
      break;
    }
    (is_option ? options : operands).push_back(*word);
    if (!is_option || !wants_next_word(*word)) continue;
    if (++word == words.end()) throw UsageError(options.back() + " needs a value");
    options.push_back(*word);
  }
  apply(std::move(options));
  return operands;
}

bool Parser::takes_value(const std::string& name) const {
  const CLI::Option* option = app_->get_option_no_throw(name);
  if (option != nullptr) return takers_.contains(option);
  throw UsageError("unknown option " + name);
}

bool Parser::wants_next_word(const std::string& word) const {
  if (word.starts_with("--")) {
    const size_t equals = word.find('=');
    const std::string name = word.substr(0, equals);
    const bool has_value = takes_value(name);
    if (equals == word.size() - 1) throw UsageError(name + " needs a value");
    return has_value && equals == std::string::npos;
  }
  for (size_t i = 1; i < word.size(); ++i) {
    if (takes_value({'-', word[i]})) return i + 1 == word.size();
  }
  return false;
}

void Parser::apply(Words options) {
  std::ranges::reverse(options);
  try {
    app_->parse(std::move(options));
  } catch (const CLI::CallForHelp&) {
    throw Answer{app_->help()};
  } catch (const CLI::CallForVersion& version) {
    throw Answer{std::string(version.what()) + "\n"};
  } catch (const CLI::ParseError& error) {
    throw UsageError(error.what());
  }
  std::map<const CLI::Option*, size_t> taken;
  for (const CLI::Option* option : app_->parse_order()) {
    if (takers_.contains(option)) takers_[option](option->results().at(taken[option]++));
  }
}

}  // namespace ptxprobe::cli
