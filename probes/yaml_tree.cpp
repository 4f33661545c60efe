// Builds the tree from yaml-cpp's events, since yaml-cpp's own tree hides duplicate keys and does
// not expand merge keys. Also checks the shapes of nodes.
#include "probes/yaml_tree.h"

#include <fmt/format.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <map>
#include <set>
#include <sstream>
#include <utility>

#include "probes/diagnostic.h"
#include "probes/parser.h"
#include "support/utf8.h"

namespace ptxprobe::probes {
namespace {

using Kind = YamlNode::Kind;

constexpr size_t kMaxDepth = 64;
// Bytes of text with every alias written out, counting kNodeWeight for each node.
constexpr size_t kMaxWeight = size_t{4} << 20;
constexpr size_t kNodeWeight = 16;

// yaml-cpp places a node at its `&anchor`. Returns the offset of the value after it.
size_t skip_anchor(std::string_view text, size_t offset) {
  if (offset >= text.size() || text[offset] != '&') return offset;
  offset = text.find_first_of(" \t\n,[]{}", offset);
  while ((offset = text.find_first_not_of(" \t\n", offset)) != std::string::npos &&
         text[offset] == '#') {
    offset = text.find('\n', offset);
  }
  return std::min(offset, text.size());
}

// For hints: the rest of the value that starts at `offset`, correctly quoted.
std::string quoted_value(const SourceText& source, size_t offset) {
  const std::string masked = mask_expressions(source).text;
  const size_t end = std::min(masked.find_first_of(",]}#\n", offset), masked.size());
  std::string value = source.text().substr(offset, end - offset);
  value.erase(value.find_last_not_of(" \t") + 1);
  std::ranges::replace(value, '\'', '"');
  return "'" + value + "'";
}

[[noreturn]] void fail_on_tag(const SourceText& source, size_t offset) {
  source.fail(offset, "YAML reads a leading '!' as a tag, not as part of the expression",
              "put the expression in quotes: " + quoted_value(source, offset));
}

class TreeBuilder : public YAML::EventHandler {
 public:
  TreeBuilder(const SourceText& source, size_t prefix) : source_(source), prefix_(prefix) {}

  YamlPtr root() const { return root_ ? root_ : new_node(Kind::Null, 0); }
  size_t offset_of(const YAML::Mark& mark) const {
    return std::min(std::max<size_t>(mark.pos, prefix_) - prefix_, source_.text().size());
  }

  void OnDocumentStart(const YAML::Mark& mark) override {
    // yaml-cpp also starts a document at whatever text is left over from the one before.
    const size_t offset = offset_of(mark);
    if (root_ && source_.text().compare(offset, 3, "---") != 0) {
      source_.fail(offset, "unexpected text after the end of the spec",
                   "check the indentation and the brackets");
    }
  }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    add({new_node(Kind::Null, offset_of(mark)), anchor}, offset_of(mark));
  }
  void OnScalar(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                const std::string& value) override {
    Subtree scalar = start(Kind::Scalar, mark, anchor);
    scalar.node->text = unmask(value);
    scalar.weight += value.size();
    add(scalar, scalar.node->offset);
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end())
      source_.fail(offset_of(mark), "an alias can't be inside its anchor");
    add(found->second, offset_of(mark));
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open_.push_back(start(Kind::List, mark, anchor));
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open_.push_back(start(Kind::Map, mark, anchor));
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

 private:
  struct Subtree {
    std::shared_ptr<YamlNode> node;  // A map collects its keys and values in `items` until it ends.
    YAML::anchor_t anchor = YAML::NullAnchor;
    size_t weight = kNodeWeight;
    size_t height = 1;
  };

  std::shared_ptr<YamlNode> new_node(Kind kind, size_t offset) const {
    return std::make_shared<YamlNode>(YamlNode{&source_, kind, offset});
  }

  Subtree start(Kind kind, const YAML::Mark& mark, YAML::anchor_t anchor) const {
    if (source_.text().compare(offset_of(mark), 2, "&&") == 0) {
      source_.fail(offset_of(mark), "an expression can't start with '&&'");
    }
    const size_t offset = skip_anchor(source_.text(), offset_of(mark));
    // The event's tag can't tell `! x` from `"x"`, so look at what was written.
    if (source_.text()[offset] == '!') fail_on_tag(source_, offset);
    check_depth(1, offset);
    return {new_node(kind, offset), anchor};
  }

  void check_depth(size_t height, size_t offset) const {
    if (open_.size() + height > kMaxDepth) {
      source_.fail(offset, fmt::format("the YAML is nested more than {} levels deep", kMaxDepth));
    }
  }

  void close() {
    const Subtree done = std::move(open_.back());
    open_.pop_back();
    if (done.node->kind == Kind::Map) pair_up(*done.node);
    add(done, done.node->offset);
  }

  void add(const Subtree& child, size_t offset) {
    if (child.anchor != YAML::NullAnchor) anchors_[child.anchor] = child;
    if (open_.empty()) {
      if (!root_ || root_->kind == Kind::Null) {
        root_ = child.node;
      } else if (child.node->kind != Kind::Null) {
        source_.fail(offset, "a spec is one YAML document, and this is a second",
                     "move its probes into the first, or into a file of their own");
      }
      return;
    }
    check_depth(child.height, offset);
    Subtree& parent = open_.back();
    parent.node->items.push_back(child.node);
    parent.height = std::max(parent.height, child.height + 1);
    parent.weight += child.weight;
    if (parent.weight > kMaxWeight) {
      source_.fail(offset, "the spec is too large once its aliases are expanded");
    }
  }

  void pair_up(YamlNode& map) const {
    std::map<std::string_view, size_t> seen;
    YamlPtr merged;
    for (size_t i = 0; i + 1 < map.items.size(); i += 2) {
      const YamlPtr& key = map.items[i];
      YamlPtr value = map.items[i + 1];
      if (key->kind != Kind::Scalar) key->fail("expected a key here");
      if (const auto [first, is_new] = seen.emplace(key->text, key->offset); !is_new) {
        key->fail(fmt::format("duplicate key '{}'", key->text),
                  fmt::format("it is already on line {}; keep one, or start a new list item "
                              "with '- '",
                              source_.line_of(first->second)));
      }
      if (value->kind == Kind::Null) value = new_node(Kind::Null, key->offset);
      if (key->text == "<<") {
        merged = value;
      } else {
        map.entries.push_back({key, value});
      }
    }
    if (merged) merge(map, *merged);
    map.items.clear();
  }

  // The map's own keys win, and then earlier maps over later ones.
  static void merge(YamlNode& map, const YamlNode& from) {
    std::set<std::string_view> keys;
    for (const YamlEntry& entry : map.entries) keys.insert(entry.key->text);
    for (const YamlNode* other : from.list()) {
      if (other->kind != Kind::Map) {
        other->fail("'<<' merges a map or a list of maps");
      }
      for (const YamlEntry& entry : other->entries) {
        if (keys.insert(entry.key->text).second) map.entries.push_back(entry);
      }
    }
  }

  const SourceText& source_;
  size_t prefix_;  // Bytes that the parser sees before the source's first.
  std::vector<Subtree> open_;
  std::map<YAML::anchor_t, Subtree> anchors_;
  YamlPtr root_;
};

// Whether a YAML value may start at line[at]: it follows "key: ", "- ", a bracket or a comma.
bool starts_value(std::string_view line, size_t at) {
  const size_t before = line.substr(0, at).find_last_not_of(' ');
  if (before == std::string::npos) return true;
  if (line[before] == '-') return before + 1 < at && before == line.find_first_not_of(' ');
  return std::string_view(":[{,").find(line[before]) != std::string::npos;
}

// Whether an unquoted `message` starts at line[at]. Its braces and colons confuse YAML.
bool starts_bare_message(std::string_view line, size_t at) {
  const std::string_view before = line.substr(0, line.find_last_not_of(' ', at - 1) + 1);
  return at > 0 && before.ends_with("message:") && line[at] != '"' && line[at] != '\'';
}

// Most syntax errors come from an expression or a glob whose first character means something to
// YAML. Looks for one on the line at fault, and reports that instead.
void diagnose_line(const SourceText& source, std::string_view masked, size_t offset,
                   bool unknown_anchor) {
  const size_t start = source.line_start(offset);
  const std::string_view line = masked.substr(start, source.line_at(offset).size());
  for (size_t at = 0; at < line.size() && line[at] != '#'; ++at) {
    if (is_space(line[at]) || !starts_value(line, at)) continue;
    if (starts_bare_message(line, at)) {
      source.fail(start + at, "YAML takes part of this message for its own punctuation",
                  "put the whole message in quotes");
    }
    if (line[at] == '!') fail_on_tag(source, start + at);
    if (line.substr(at).starts_with("```")) {
      source.fail(start + at, "this is a Markdown fence", "remove the lines that start with ```");
    }
    if (line[at] == '%' && at > 0) {
      source.fail(start + at, "a value can't start with '%'", "fields have none: write tid.x");
    }
    const bool lone_star = start + at + 1 == offset;
    if (line[at] == '*' && (lone_star || (unknown_anchor && start + at == offset))) {
      offset = start + at;
      source.fail(offset, "YAML reads a leading '*' as an alias, and no anchor has this name",
                  "if it is a glob, put it in quotes: " + quoted_value(source, offset));
    }
    if (line[at] != '"' && line[at] != '\'') continue;
    const size_t close = closing_quote(line, at);
    if (close == std::string::npos) return;
    const size_t next = line.find_first_not_of(' ', close + 1);
    if (next != std::string::npos &&
        std::string_view(",:]}#").find(line[next]) == std::string::npos) {
      source.fail(start + at, "YAML ends this value at its closing quote",
                  "put the whole expression in quotes: " + quoted_value(source, start + at));
    }
    at = close;
  }
}

std::string syntax_hint(const std::string& message) {
  if (message == YAML::ErrorMsg::END_OF_SEQ_FLOW) return "look for a missing ']' or ','";
  if (message == YAML::ErrorMsg::END_OF_MAP_FLOW) return "look for a missing '}' or ','";
  if (message.starts_with(YAML::ErrorMsg::INVALID_ESCAPE)) {
    return "use single quotes around text with backslashes";
  }
  return "check the indentation, and that each key has its own line and a space after its ':'";
}

bool is_utf8(std::string_view text) {
  while (!text.empty() && utf8_length(text) != 0) text.remove_prefix(utf8_length(text));
  return text.empty();
}

}  // namespace

YamlPtr parse_yaml(const SourceText& source, bool braces_optional) {
  const MaskedText masked = mask_expressions(source);
  const bool add_braces = braces_optional && masked.starts_as_bare_flow;
  // A UTF-8 byte-order mark stops yaml-cpp from guessing the encoding. Offsets exclude it.
  std::istringstream stream(
      "\xef\xbb\xbf" +
      (add_braces ? "{" + masked.text.substr(0, masked.content_end) + "}" : masked.text + "\n"));
  TreeBuilder builder(source, add_braces ? 1 : 0);
  try {
    YAML::Parser parser(stream);
    while (parser.HandleNextDocument(builder)) {
    }
  } catch (const YAML::Exception& error) {
    const size_t offset = builder.offset_of(error.mark);
    diagnose_line(source, masked.text, offset, error.msg == YAML::ErrorMsg::UNKNOWN_ANCHOR);
    source.fail(offset, "bad YAML: " + unmask(error.msg), syntax_hint(error.msg));
  }
  return builder.root();
}

void YamlEntry::check(const Names& known) const {
  const bool has_value = value->kind != Kind::Null;
  if (std::ranges::count(known, key->text) == 0) {
    std::string hint = suggest(key->text, known);
    if (!has_value) hint += " (a list goes in brackets: [a, b])";
    if (key->text.find(':') != std::string::npos) hint = "put a space after the ':'";
    key->fail(fmt::format("unknown key '{}'", key->text), hint);
  }
  if (!has_value) {
    key->fail(fmt::format("'{}' has no value", key->text),
              "give it one or remove it; a value that starts with '#' or '&' needs quotes");
  }
}

const YamlEntry* YamlNode::find(std::string_view key) const {
  for (const YamlEntry& entry : entries) {
    if (entry.key->text == key) return &entry;
  }
  return nullptr;
}

const YamlNode* YamlNode::get(std::string_view key) const {
  const YamlEntry* entry = find(key);
  return entry != nullptr ? entry->value.get() : nullptr;
}

const std::string& YamlNode::scalar(std::string_view what) const {
  if (kind == Kind::Scalar) return text;
  if (kind == Kind::Null) fail(fmt::format("{} is missing here", what));
  if (kind == Kind::List) fail(fmt::format("expected {}, not a list", what));
  fail(fmt::format("expected {}, not a map", what),
       "if the ':' is part of the value, put the value in quotes");
}

std::vector<const YamlNode*> YamlNode::list() const {
  if (kind != Kind::List) return {this};
  std::vector<const YamlNode*> nodes(items.size());
  std::ranges::transform(items, nodes.begin(), [](const YamlPtr& item) { return item.get(); });
  return nodes;
}

std::vector<const YamlNode*> YamlNode::non_empty_list() const {
  if (kind == Kind::List && items.empty()) fail("this list can't be empty");
  return list();
}

const std::vector<YamlEntry>& YamlNode::map(std::string_view key, std::string_view example) const {
  if (kind == Kind::Map) return entries;
  fail(fmt::format("'{}' must be a map", key), fmt::format("as in {}: {}", key, example));
}

void YamlNode::check_identifier(std::string_view noun, bool is_taken) const {
  if (!is_identifier(text)) {
    fail(fmt::format("'{}' can't be used in an expression", text),
         fmt::format("a {}'s name has letters, digits and '_', and a space follows its ':'", noun));
  }
  if (is_taken || text == "in" || parse_number(text)) {
    fail(fmt::format("'{}' already means something in expressions", text),
         fmt::format("give the {} another name", noun));
  }
}

void YamlNode::check_name(std::string_view name) const {
  if (name.empty()) fail("a name can't be empty");
  if (std::ranges::any_of(name, [](char c) { return c == '\n' || is_control(c); })) {
    fail("a name must be one line of printable text");
  }
  if (!is_utf8(name)) fail("this name isn't UTF-8", "save the spec as UTF-8");
}

size_t YamlNode::locate(size_t position) const {
  const std::string& written = source->text();
  const char style = written[offset];
  size_t at = offset;
  if (style == '"' || style == '\'') ++at;
  if (style == '|' || style == '>') at = written.find('\n', at);

  // Quoting and folding add characters and change white space, but keep the rest in order.
  for (size_t i = 0; i < text.size(); ++i) {
    const char wanted = text[i];
    if (is_space(wanted)) continue;
    while (at < written.size() && written[at] != wanted) {
      // The 't' of "\t" is not the 't' of "tid.x".
      at += style == '"' && written[at] == '\\' && written[at + 1] != '"' ? 2 : 1;
    }
    if (at >= written.size()) return offset;
    if (i >= position) return at;
    const bool doubled = (style == '\'' && wanted == '\'') || (style == '"' && wanted == '\\');
    at += doubled ? 2 : 1;
  }
  return std::min(at, written.size());
}

}  // namespace ptxprobe::probes
