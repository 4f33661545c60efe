// Masks expressions in one pass, following just enough YAML to find quotes and comments.
#include <algorithm>
#include <cctype>
#include <utility>
#include <vector>

#include "probes/yaml_tree.h"

namespace ptxprobe::probes {
namespace {

constexpr std::string_view kPunctuation = ",:?#[]{}";
constexpr char kFirstMask = 0x0e;

class Masker {
 public:
  explicit Masker(const SourceText& source) : source_(source), text_(source.text()) {
    result_.text = source.text();
  }

  MaskedText run() && {
    start_line();
    while (at_ < text_.size()) step();
    return std::move(result_);
  }

 private:
  void step() {
    const char c = text_[at_];
    if (c == '\n') {
      ++at_;
      start_line();
    } else if (is_space(c)) {
      result_.text[at_++] = ' ';
    } else if (c == '#' && (at_ == 0 || is_space(text_[at_ - 1]))) {
      at_ = line_end_;
    } else if (text_.substr(at_).starts_with("\xc2\xa0")) {
      source_.fail(at_, "this is a non-breaking space", "replace it with an ordinary space");
    } else {
      if (first_line_end_ == std::string::npos) first_line_end_ = line_end_;
      if (at_token_start_ && flow_depth_ == 0) {
        if (skip_block_scalar()) return;
        if (c != '&') token_column_ = at_ - line_start_;
      }
      at_token_start_ = visit(c);
      result_.content_end = ++at_;
    }
  }

  void start_line() {
    line_start_ = at_;
    line_end_ = std::min(text_.find('\n', at_), text_.size());
    const std::string_view line = text_.substr(at_, line_end_ - at_);
    const size_t content = line.find_first_not_of(" \t");
    const size_t tab = line.find('\t');
    if (flow_depth_ == 0 && content != std::string::npos && tab < content && line[content] != '#') {
      source_.fail(at_ + tab, "this line is indented with a tab", "indent YAML with spaces");
    }
    if (open_parentheses_.empty()) {
      at_token_start_ = true;
      open_conditionals_ = 0;
    }
  }

  // Returns whether a YAML token may start after `c`.
  bool visit(char c) {
    const bool before_space = at_ + 1 == text_.size() || is_space(text_[at_ + 1]);
    switch (c) {
      case '"':
      case '\'': skip_string(); return false;
      case '\\': at_ += before_space ? 0 : 1; return false;
      case '(': open_parentheses_.push_back(commas_.size()); return false;
      case ')': close_parenthesis(); return false;
      case '&': return at_token_start_ && skip_anchor();
      case '-': return at_token_start_ && before_space;
      case '?':
        if (at_token_start_) return true;
        hide(at_);
        ++open_conditionals_;
        return false;
      case ':':
        if (open_conditionals_ > 0 && text_[at_ - 1] != '?') {
          hide(at_);
          --open_conditionals_;
          return false;
        }
        if (before_space) end_scalar();
        return before_space;
      case ',':
        if (!open_parentheses_.empty()) {
          commas_.push_back(at_);
          return false;
        }
        if (flow_depth_ == 0 && at_ < first_line_end_) result_.starts_as_bare_flow = true;
        end_scalar();
        return true;
      case '[':
      case '{':
        if (!at_token_start_ && flow_depth_ == 0) return false;
        ++flow_depth_;
        end_scalar();
        return true;
      case ']':
      case '}':
        if (flow_depth_ == 0) return false;
        --flow_depth_;
        end_scalar();
        return false;
      default: return false;
    }
  }

  // The lines under a `|` or `>` are plain text to YAML, and may be C++ with tabs and lone quotes.
  bool skip_block_scalar() {
    if (text_[at_] != '|' && text_[at_] != '>') return false;
    const size_t header_end = std::min(text_.find_first_not_of("+-123456789", at_ + 1), line_end_);
    const size_t rest = text_.find_first_not_of(" \t", header_end);
    if (rest < line_end_ && text_[rest] != '#') return false;
    for (at_ = line_end_; at_ < text_.size(); at_ += 1 + source_.line_at(at_ + 1).size()) {
      const std::string_view line = source_.line_at(at_ + 1);
      const bool is_blank = line.find_first_not_of(" \t") == std::string::npos;
      if (!is_blank && line.find_first_not_of(' ') <= token_column_) break;
    }
    result_.content_end = at_;
    return true;
  }

  // A quoted scalar may span lines. A string inside a plain scalar may not.
  void skip_string() {
    if (at_ > 0 && std::isalnum(static_cast<unsigned char>(text_[at_ - 1])) != 0) return;  // it's
    const size_t close = closing_quote(at_token_start_ ? text_ : text_.substr(0, line_end_), at_);
    if (close == std::string::npos) {
      if (at_token_start_) source_.fail(at_, "this quote is never closed");
      return;
    }
    for (; at_ < close; ++at_) hide(at_);
    if (close > line_end_) line_end_ = std::min(text_.find('\n', close), text_.size());
  }

  // Skips `&anchor`. Returns false for the "&&" that starts a continuation line.
  bool skip_anchor() {
    const size_t end = std::min(text_.find_first_of(" \t\n,[]{}()&", at_ + 1), text_.size());
    if (end == at_ + 1) return false;
    at_ = end - 1;
    return true;
  }

  // Commas are hidden only now, so that a missing ')' can't swallow the rest of a list.
  void close_parenthesis() {
    if (open_parentheses_.empty()) return;
    for (; commas_.size() > open_parentheses_.back(); commas_.pop_back()) hide(commas_.back());
    open_parentheses_.pop_back();
  }

  void end_scalar() {
    open_parentheses_.clear();
    commas_.clear();
    open_conditionals_ = 0;
  }

  void hide(size_t offset) {
    const size_t index = kPunctuation.find(text_[offset]);
    if (index != std::string::npos) result_.text[offset] = static_cast<char>(kFirstMask + index);
  }

  const SourceText& source_;
  std::string_view text_;
  MaskedText result_;
  size_t at_ = 0;
  size_t line_start_ = 0;
  size_t line_end_ = 0;
  size_t first_line_end_ = std::string::npos;
  bool at_token_start_ = true;
  size_t token_column_ = 0;  // Of the last key or dash outside brackets.
  size_t flow_depth_ = 0;
  size_t open_conditionals_ = 0;
  std::vector<size_t> open_parentheses_;  // For each, how many commas_ came before it.
  std::vector<size_t> commas_;
};

}  // namespace

MaskedText mask_expressions(const SourceText& source) { return Masker(source).run(); }

std::string unmask(std::string text) {
  for (char& c : text) {
    const auto index = static_cast<size_t>(c - kFirstMask);
    if (index < kPunctuation.size()) c = kPunctuation[index];
  }
  return text;
}

size_t closing_quote(std::string_view text, size_t open) {
  const char quote = text[open];
  for (size_t at = open + 1; at < text.size(); ++at) {
    const bool escapes_next = quote == '"' ? text[at] == '\\' : text.substr(at, 2) == "''";
    if (escapes_next) {
      ++at;
    } else if (text[at] == quote) {
      return at;
    }
  }
  return std::string::npos;
}

}  // namespace ptxprobe::probes
