// Reads the top level of each spec, and handles what spans specs: names, limits and overrides.
#include "probes/spec.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <map>
#include <set>
#include <system_error>

#include "probes/readers.h"
#include "probes/term_builder.h"

namespace ptxprobe::probes {
namespace {

// Limits one text param, since each use copies it.
constexpr size_t kMaxParamBytes = 1024;
// Limits one file, since each probe's scope copies all its params.
constexpr size_t kMaxParams = 1024;

// Params and vars share one set of names with the fields.
bool is_taken(const std::string& name, const Scope& scope) {
  const FieldInfo* field = find_named(fields(), name);
  return (field != nullptr && !can_be_hidden(field->field)) || scope.values.contains(name);
}

// The default decides what kind of value a param is, so that -D can't cause a type error there.
Expr overridden(const Expr& by_default, const std::string& name, const std::string& text) {
  if (by_default.kind == ExprKind::Text) {
    if (text.size() <= kMaxParamBytes) return {.kind = ExprKind::Text, .text = text};
    throw SpecError({.file = "-D",
                     .message = fmt::format("'{}' is longer than {} bytes", name, kMaxParamBytes)});
  }
  std::optional<Expr> number = parse_number(text);
  if (!number) {
    throw SpecError(
        {.file = "-D", .message = fmt::format("'{}' needs a number, not '{}'", name, text)});
  }
  if (by_default.scalar != Scalar::F64) return *std::move(number);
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
    if (root->kind == YamlNode::Kind::Null) {
      source.fail(
          0, "the spec is empty",
          input.is_inline ? "try 'at: load, capture: [addr]'" : "list probes under 'probes:'");
    }
    Scope scope{.usage = &usage_};
    if (input.is_inline && root->find("probes") == nullptr) return add_probes(*root, scope);
    check_top_level(*root);
    if (const YamlNode* params = root->get("params")) read_params(*params, scope);
    if (const YamlNode* vars = root->get("vars")) read_vars(*vars, scope);
    add_probes(*root->get("probes"), scope);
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
      if (!probe.check) probe.sample = overrides_.sample.value_or(probe.sample);
      if (!probe.name.empty()) continue;
      probe.name = fmt::format("probe{}", i + 1);
      while (named_.contains(probe.name)) probe.name += '_';
    }
    return std::move(spec_);
  }

 private:
  static void check_top_level(const YamlNode& root) {
    const std::string hint = "a spec file lists its probes under 'probes:'";
    for (const YamlEntry& entry : root.entries) {
      const std::string& key = entry.key->text;
      if (key.starts_with("x-")) continue;
      if (find_named(probe_keys(), key) != nullptr) {
        entry.key->fail(fmt::format("'{}' belongs inside a probe", key), hint);
      }
      entry.check(names_of(spec_keys()));
    }
    if (const YamlNode* version = root.get("version")) {
      const std::string& text = version->scalar("a number");
      if (text != "1" && text != "1.0") {
        version->fail(fmt::format("unknown spec version '{}'", text),
                      "this ptxprobe reads version 1");
      }
    }
    if (root.find("probes") == nullptr) root.fail("the spec has no 'probes'", hint);
  }

  void read_params(const YamlNode& section, Scope& scope) {
    for (const auto& [key, node] : section.map("params", "{worst: 1.5}")) {
      const std::string& name = key->text;
      key->check_identifier("param", is_taken(key->text, scope));
      if (scope.values.size() == kMaxParams) {
        key->fail(fmt::format("a spec can have at most {} params", kMaxParams));
      }
      const std::string& text = node->scalar("a number or text");
      if (text.size() > kMaxParamBytes) {
        node->fail(fmt::format("'{}' is longer than {} bytes", name, kMaxParamBytes));
      }
      const Expr by_default =
          parse_number(text).value_or(Expr{.kind = ExprKind::Text, .text = text});
      scope.values[name] = by_default;
      for (const auto& [target, value] : overrides_.params) {
        if (target == name) scope.values[name] = overridden(by_default, name, value);
      }
      declared_.insert(name);
    }
  }

  void read_vars(const YamlNode& section, Scope& scope) {
    for (const auto& [key, node] : section.map("vars", "{t0: u64}")) {
      key->check_identifier("var", is_taken(key->text, scope));
      const std::string& name = node->scalar("a type, such as u64,");
      const VariableType* type = find_named(variable_types(), name);
      if (type == nullptr) {
        node->fail(fmt::format("unknown type '{}'", name),
                   fmt::format("use one of: {}; a var always starts at zero",
                               fmt::join(names_of(variable_types()), ", ")));
      }
      if (spec_.variables.size() == kMaxVariables) {
        key->fail(fmt::format("there can be at most {} vars", kMaxVariables));
      }
      scope.values[key->text] = {.kind = ExprKind::Variable,
                                 .scalar = type->scalar,
                                 .text = key->text,
                                 .index = static_cast<uint32_t>(spec_.variables.size())};
      scope.variables[key->text] = type;
      spec_.variables.push_back({key->text, type->scalar});
    }
  }

  void add_probes(const YamlNode& list, const Scope& scope) {
    for (const YamlNode* node : list.list()) {
      if (spec_.probes.size() == kMaxProbes) {
        node->fail(fmt::format("there can be at most {} probes", kMaxProbes));
      }
      const Probe& probe =
          spec_.probes.emplace_back(read_probe(*node, scope, compile_code_, spec_.functions));
      if (probe.check && std::ranges::count(spec_.probes, probe.check, &Probe::check) > 1) {
        node->get("check")->fail(
            fmt::format("two probes have the check '{}'", info(*probe.check).name),
            "keep one, and list the kernels of both in its 'kernel'");
      }
      if (probe.name.empty()) continue;
      const auto [first, is_new] =
          named_.emplace(probe.name, fmt::format("{}:{}", probe.file, probe.line));
      if (!is_new) {
        node->get("name")->fail(fmt::format("two probes are called '{}'", probe.name),
                                fmt::format("the first is at {}; rename one", first->second));
      }
    }
  }

  const Overrides& overrides_;
  const CodeCompiler& compile_code_;
  Spec spec_;
  SpecUsage usage_;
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

bool needs_memory_map(const Spec& spec) {
  return names_field(spec, Field::Bounds) || names_field(spec, Field::Allocation);
}

bool needs_buffers(const Spec& spec) {
  return std::ranges::any_of(spec.probes, [](const Probe& probe) {
    return probe.check == Check::Nan || probe.check == Check::Bounds;
  });
}

bool needs_stacks(const Probe& probe) {
  const auto shows = [](const auto& named) {
    return names_stack_field(named.expr) || names_user_line(named.expr);
  };
  return probe.report || probe.emits_events() || names_stack_field(probe.when) ||
         std::ranges::any_of(probe.by, shows) || std::ranges::any_of(probe.aggregates, shows) ||
         std::ranges::any_of(probe.sets, shows);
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
