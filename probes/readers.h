// Reads the parts of a spec from YAML. Everything here throws SpecError, pointing into the file.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "probes/parser.h"
#include "probes/report.h"
#include "probes/yaml_tree.h"

namespace ptxprobe::probes {

struct TypedExpr {
  Expr expr;
  ExprType type = ExprType::Bool;
};

/// The text of an expression, with its name and the node that gave the name.
struct NamedNode {
  std::string name;
  const YamlNode* key = nullptr;
  const YamlNode* value = nullptr;
};

/// The value of a checked `expr`, if it is a constant integer or float.
std::optional<Term> constant_number(const Expr& expr);

/// Reads a map from names to expressions, or a list of such maps and of expressions, which are
/// named by their text. There may be at most `most`; errors call them `noun`.
std::vector<NamedNode> named_nodes(const YamlNode& value, std::string_view noun, size_t most);

/// Throws `error`, whose position is in the text of `node`, as a SpecError.
[[noreturn]] void fail_in(const YamlNode& node, const ExprError& error);

/// Runs `step`, and passes an ExprError from it to fail_in().
template <typename Step>
auto within(const YamlNode& node, Step step) try {
  return step();
} catch (const ExprError& error) {
  fail_in(node, error);
}

/// Parses and checks expressions. Together they may grow to at most kMaxTerms.
class ExprReader {
 public:
  enum class Known { AtRunTime, Statically };

  /// Expressions may use the fields that exist at `points`.
  ExprReader(const Scope& scope, AttachSet points) : scope_(scope), points_(points) {}

  const Scope& scope() const { return scope_; }

  TypedExpr expression(const YamlNode& node);
  /// An expression, or `registers`.
  TypedExpr capture(const YamlNode& node);
  /// An expression that isn't text, or a tree of all, any and not.
  Expr condition(const YamlNode& node, Known known = Known::AtRunTime);
  /// The value of `key`: a constant whole number from 1 to `most`.
  uint64_t count(const YamlNode& node, std::string_view key, int64_t most);
  /// Checks `expr`, which was parsed from `node` and will be computed `copies` times.
  ExprType type_of(const YamlNode& node, const Expr& expr, size_t copies = 1);

 private:
  const Scope& scope_;
  AttachSet points_;
  size_t terms_ = 0;
};

/// Reads and checks a probe. Its name is empty if it has none. The functions of its `code` are
/// added to `functions`.
Probe read_probe(const YamlNode& node, Scope scope, const CodeCompiler& compile,
                 std::vector<UserFunction>& functions);

/// Reads the `check` and `timeout` of a probe, and gives it the check's keys and aggregates.
void read_check(const YamlNode& node, const Scope& scope, Probe& probe);

/// `location` is for printing. Results also need the whole path, and the line as a number.
std::vector<NamedExpr> keys_of_location();

/// Reads a report on the keys and aggregates of `probe`.
Report read_report(const YamlNode& node, const Scope& probe_scope, const Probe& probe);

}  // namespace ptxprobe::probes
