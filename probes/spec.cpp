// The top level of a spec, and what spans sources: names, limits and overrides.
#include "probes/spec.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <map>
#include <set>
#include <system_error>

#include "probes/keys.h"
#include "probes/lexer.h"
#include "probes/probe_reader.h"
#include "probes/term_builder.h"
#include "probes/yaml_fields.h"

namespace ptxprobe::probes {
namespace {

using Kind = YamlNode::Kind;

// Each use of a param is a copy of it.
constexpr size_t kMaxParamBytes = 1024;
// In one file. Each probe starts from a copy of them.
constexpr size_t kMaxParams = 1024;

// Params and vars share one set of names with the fields.
void check_new_name(const SourceText& source, const YamlNode& key, std::string_view noun,
                    const Scope& scope) {
  check_identifier(source, key, noun);
  if (find_named(fields(), key.text) != nullptr || scope.values.contains(key.text)) {
    source.fail(key.offset, fmt::format("'{}' already means something in expressions", key.text),
                fmt::format("give the {} another name", noun));
  }
}

// The default decides what kind of value a param is, so that -D can't cause a type error there.
Expr overridden(const Expr& fallback, const std::string& name, const std::string& text) {
  if (fallback.kind == ExprKind::Text) {
    if (text.size() <= kMaxParamBytes) return {.kind = ExprKind::Text, .text = text};
    throw SpecError({.file = "-D",
                     .message = fmt::format("'{}' is longer than {} bytes", name, kMaxParamBytes)});
  }
  std::optional<Expr> number = parse_number(text);
  if (!number) {
    throw SpecError(
        {.file = "-D", .message = fmt::format("'{}' needs a number, not '{}'", name, text)});
  }
  if (fallback.scalar != Scalar::F64) return *std::move(number);
  const Term real = build::convert(build::constant(number->scalar, number->bits), Scalar::F64);
  return {.scalar = Scalar::F64, .bits = real.bits};
}

class Loader {
 public:
  Loader(const Overrides& overrides, const CodeCompiler& compile_code)
      : overrides_(overrides), compile_code_(compile_code) {}

  void add(const SpecSource& input) {
    const SourceText source(input.name, input.text);
    const YamlPtr root = parse_yaml(source, input.is_inline);
    if (root->kind == Kind::Null) {
      source.fail(
          0, "the spec is empty",
          input.is_inline ? "try 'at: load, capture: [addr]'" : "list probes under 'probes:'");
    }
    if (input.is_inline && root->find("probes") == nullptr) {
      add_probes(source, root, {.expansion = &expansion_});
      return;
    }
    check_top_level(source, *root);
    Scope scope{.expansion = &expansion_};
    if (const YamlEntry* params = root->find("params")) read_params(source, *params->value, scope);
    if (const YamlEntry* vars = root->find("vars")) read_vars(source, *vars->value, scope);
    add_probes(source, root->find("probes")->value, scope);
  }

  Spec finish() && {
    for (const auto& [name, value] : overrides_.params) {
      if (declared_.contains(name)) continue;
      throw SpecError({.file = "-D",
                       .message = fmt::format("no spec has a param called '{}'", name),
                       .hint = declared_.empty()
                                   ? "declare it in a spec: params: {" + name + ": DEFAULT}"
                                   : suggest(name, Names(declared_.begin(), declared_.end()))});
    }
    if (overrides_.sample == 0U) {
      throw SpecError({.file = "--sample", .message = "the rate must be at least 1"});
    }
    for (size_t i = 0; i < spec_.probes.size(); ++i) {
      Probe& probe = spec_.probes[i];
      probe.sample = overrides_.sample.value_or(probe.sample);
      if (!probe.name.empty()) continue;
      probe.name = fmt::format("probe{}", i + 1);
      while (named_.contains(probe.name)) probe.name += '_';
    }
    return std::move(spec_);
  }

 private:
  static void check_top_level(const SourceText& source, const YamlNode& root) {
    const std::string hint = "a spec file lists its probes under 'probes:'";
    for (const YamlEntry& entry : root.entries) {
      const std::string& key = entry.key->text;
      if (key.starts_with("x-")) continue;
      if (find_named(probe_keys(), key) != nullptr) {
        source.fail(entry.key->offset, fmt::format("'{}' belongs inside a probe", key), hint);
      }
      check_key(source, entry, names_of(spec_keys()));
    }
    if (const YamlEntry* version = root.find("version")) {
      const std::string& text = scalar_text(source, *version->value, "a number");
      if (text != "1" && text != "1.0") {
        source.fail(version->value->offset, fmt::format("unknown spec version '{}'", text),
                    "this ptxprobe reads version 1");
      }
    }
    if (root.find("probes") == nullptr) source.fail(root.offset, "the spec has no 'probes'", hint);
  }

  void read_params(const SourceText& source, const YamlNode& section, Scope& scope) {
    for (const auto& [key, node] : map_entries(source, section, "params", "{worst: 1.5}")) {
      const std::string& name = key->text;
      check_new_name(source, *key, "param", scope);
      if (scope.values.size() == kMaxParams) {
        source.fail(key->offset, fmt::format("a spec can have at most {} params", kMaxParams));
      }
      const std::string& text = scalar_text(source, *node, "a number or text");
      if (text.size() > kMaxParamBytes) {
        source.fail(node->offset,
                    fmt::format("'{}' is longer than {} bytes", name, kMaxParamBytes));
      }
      const Expr fallback = parse_number(text).value_or(Expr{.kind = ExprKind::Text, .text = text});
      scope.values[name] = fallback;
      for (const auto& [target, value] : overrides_.params) {
        if (target == name) scope.values[name] = overridden(fallback, name, value);
      }
      declared_.insert(name);
    }
  }

  void read_vars(const SourceText& source, const YamlNode& section, Scope& scope) {
    for (const auto& [key, node] : map_entries(source, section, "vars", "{t0: u64}")) {
      check_new_name(source, *key, "var", scope);
      const std::string& name = scalar_text(source, *node, "a type, such as u64,");
      const VariableType* type = find_named(variable_types(), name);
      if (type == nullptr) {
        source.fail(node->offset, fmt::format("unknown type '{}'", name),
                    fmt::format("use one of: {}; a var always starts at zero",
                                fmt::join(names_of(variable_types()), ", ")));
      }
      if (spec_.variables.size() == kMaxVariables) {
        source.fail(key->offset, fmt::format("there can be at most {} vars", kMaxVariables));
      }
      scope.values[key->text] = {.kind = ExprKind::Variable,
                                 .scalar = type->scalar,
                                 .text = key->text,
                                 .index = static_cast<uint32_t>(spec_.variables.size())};
      scope.variables[key->text] = type;
      spec_.variables.push_back({key->text, type->scalar});
    }
  }

  void add_probes(const SourceText& source, const YamlPtr& list, const Scope& scope) {
    for (const YamlPtr& node : as_list(list)) {
      if (spec_.probes.size() == kMaxProbes) {
        source.fail(node->offset, fmt::format("there can be at most {} probes", kMaxProbes));
      }
      const Probe& probe = spec_.probes.emplace_back(
          read_probe(source, *node, scope, {compile_code_, spec_.functions}));
      if (probe.name.empty()) continue;
      const auto [first, is_new] =
          named_.emplace(probe.name, fmt::format("{}:{}", probe.file, probe.line));
      if (!is_new) {
        source.fail(node->find("name")->value->offset,
                    fmt::format("two probes are called '{}'", probe.name),
                    fmt::format("the first is at {}; rename one", first->second));
      }
    }
  }

  const Overrides& overrides_;
  const CodeCompiler& compile_code_;
  Spec spec_;
  Expansion expansion_;
  std::set<std::string> declared_;
  std::map<std::string, std::string> named_;  // Where each name was given.
};

}  // namespace

Spec load_specs(const std::vector<SpecSource>& sources, const Overrides& overrides,
                const CodeCompiler& compile_code) {
  Loader loader(overrides, compile_code);
  for (const SpecSource& source : sources) loader.add(source);
  return std::move(loader).finish();
}

bool names_field(const Spec& spec, Field field) {
  const auto in = [&](const auto& list) {
    return std::ranges::any_of(list,
                               [&](const auto& named) { return names_field(named.expr, field); });
  };
  return std::ranges::any_of(spec.probes, [&](const Probe& probe) {
    return names_field(probe.when, field) || in(probe.captures) || in(probe.by) ||
           in(probe.aggregates) || in(probe.sets);
  });
}

bool picks_lines(const Probe& probe) {
  return names_lines(probe.when) || names_lines(probe.from) || names_lines(probe.to);
}

SpecSource read_spec_file(const std::string& path) {
  // One byte over the limit is enough for load_specs to refuse it, and ends an endless stream.
  std::string text(kMaxSpecBytes + 1, '\0');
  std::ifstream file(path, std::ios::binary);
  if (file) file.read(text.data(), static_cast<std::streamsize>(text.size()));
  if (!file.is_open() || file.bad()) {
    throw SpecError({.file = path,
                     .message = "can't read the spec: " + std::generic_category().message(errno)});
  }
  return {path, text.substr(0, file.gcount())};
}

}  // namespace ptxprobe::probes
