// YAML as a plain tree that knows where each node was written. Aliases and merge keys are already
// resolved, and keys are unique.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "probes/catalogue.h"
#include "probes/source_text.h"

namespace ptxprobe::probes {

struct YamlNode;
using YamlPtr = std::shared_ptr<const YamlNode>;

struct YamlEntry {
  YamlPtr key;  ///< Always a scalar.
  YamlPtr value;

  /// Throws SpecError unless the key is one of `known` and has a value.
  void check(const Names& known) const;
};

/// Members that expect a certain shape throw SpecError, pointing at the node, if it has another.
struct YamlNode {
  enum class Kind { Null, Scalar, List, Map };
  const SourceText* source = nullptr;  ///< Outlives the tree.
  Kind kind = Kind::Null;
  size_t offset = 0;  ///< In the source. A map's missing value has its key's offset.
  std::string text;
  std::vector<YamlPtr> items;
  std::vector<YamlEntry> entries;

  /// The entry for `key` of a map, or null.
  const YamlEntry* find(std::string_view key) const;
  /// The value of that entry, or null.
  const YamlNode* get(std::string_view key) const;
  /// The text of a scalar. `what` describes the expected value.
  const std::string& scalar(std::string_view what) const;
  /// The items of a list. Anything else is a list of one.
  std::vector<const YamlNode*> list() const;
  std::vector<const YamlNode*> non_empty_list() const;
  /// The entries of a map that is the value of `key`. The error shows `example`.
  const std::vector<YamlEntry>& map(std::string_view key, std::string_view example) const;
  /// Checks that expressions can use the text as the name of a `noun`, such as "param".
  void check_identifier(std::string_view noun, bool is_taken = false) const;
  /// Checks that `name`, which this node gives, is one non-empty line of UTF-8.
  void check_name(std::string_view name) const;

  /// The offset in the source of a scalar's `text[position]`, whatever the quoting and folding.
  size_t locate(size_t position) const;
  [[noreturn]] void fail(std::string message, std::string hint = {}) const {
    source->fail(offset, std::move(message), std::move(hint));
  }
};

/// Parses the one document in `source`. With `braces_optional`, `a: 1, b: 2` is a map. Throws
/// SpecError, also for tags and past the limits on nesting and on alias expansion.
YamlPtr parse_yaml(const SourceText& source, bool braces_optional);

/// The source with its expressions' punctuation hidden from yaml-cpp, which would cut
/// `[min(a, 4), b]` at the first comma and `a ? b : c` at the colon. Each hidden byte becomes one
/// control byte, so offsets stay the same.
struct MaskedText {
  std::string text;
  size_t content_end = 0;  ///< Only comments and white space follow.
  /// The first line with content has a comma outside all brackets: `at: load, level: warp`.
  bool starts_as_bare_flow = false;
};

/// Also throws SpecError for tab indents and non-breaking spaces, which YAML parsers misread.
MaskedText mask_expressions(const SourceText& source);

/// Restores the hidden bytes of a scalar.
std::string unmask(std::string text);

/// The offset of the quote that closes the one at `open`, or npos.
size_t closing_quote(std::string_view text, size_t open);

}  // namespace ptxprobe::probes
