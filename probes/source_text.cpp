// Normalises a spec's bytes, and makes the diagnostics that point into them.
#include "probes/source_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <utility>

#include "probes/spec.h"

namespace ptxprobe::probes {
namespace {

void append_utf8(std::string& out, char32_t code) {
  constexpr unsigned kLead[] = {0x00, 0xc0, 0xe0, 0xf0};
  const int trailing = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  out += static_cast<char>(kLead[trailing] | code >> (6 * trailing));
  for (int i = trailing - 1; i >= 0; --i) out += static_cast<char>(0x80 | (code >> (6 * i) & 0x3f));
}

// Not iconv: that loads its UTF-16 module at run time, and small images leave it out.
std::string from_utf16(std::string_view bytes, bool big_endian) {
  const auto unit = [&](size_t at) -> char32_t {
    const auto first = static_cast<unsigned char>(bytes[at]);
    const auto second = static_cast<unsigned char>(bytes[at + 1]);
    return big_endian ? first << 8 | second : second << 8 | first;
  };
  std::string out;
  for (size_t at = 0; at + 1 < bytes.size(); at += 2) {
    char32_t code = unit(at);
    if ((code & 0xfc00) == 0xd800 && at + 3 < bytes.size() && (unit(at + 2) & 0xfc00) == 0xdc00) {
      at += 2;
      code = 0x10000 + ((code & 0x3ff) << 10) + (unit(at) & 0x3ff);
    }
    append_utf8(out, code);
  }
  return out;
}

std::string to_utf8(std::string_view bytes) {
  if (bytes.starts_with("\xff\xfe")) return from_utf16(bytes.substr(2), false);
  if (bytes.starts_with("\xfe\xff")) return from_utf16(bytes.substr(2), true);
  while (bytes.starts_with("\xef\xbb\xbf")) bytes.remove_prefix(3);
  return std::string(bytes);
}

// Characters shown on each side of the caret, so that one huge line can't flood the terminal.
constexpr unsigned kContext = 120;

std::string excerpt(const Diagnostic& diagnostic) {
  std::string line;
  std::string caret;
  unsigned column = 0;
  for (const char c : diagnostic.source_line) {
    if (starts_character(c)) ++column;
    if (column + kContext < diagnostic.column) continue;
    if (column > diagnostic.column + kContext) break;
    line += is_control(c) ? '?' : c;
    if (starts_character(c) && column < diagnostic.column) caret += c == '\t' ? '\t' : ' ';
  }
  return fmt::format("\n  {}\n  {}^", line, caret);
}

constexpr size_t kMostListed = 20;
constexpr size_t kLongestCompared = 64;

bool same_letter(unsigned char a, unsigned char b) { return std::tolower(a) == std::tolower(b); }

// The Damerau-Levenshtein distance, ignoring case.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::vector<size_t>> d(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        d[i][j] = i + j;
        continue;
      }
      const size_t change = same_letter(a[i - 1], b[j - 1]) ? 0 : 1;
      d[i][j] = std::min({d[i - 1][j] + 1, d[i][j - 1] + 1, d[i - 1][j - 1] + change});
      if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) && same_letter(a[i - 2], b[j - 1])) {
        d[i][j] = std::min(d[i][j], d[i - 2][j - 2] + 1);
      }
    }
  }
  return d[a.size()][b.size()];
}

// Whether `part` is a prefix or suffix, as "tid" is of "tid.x" and "entry" of "kernel.entry".
bool is_part_of(std::string_view part, std::string_view whole) {
  return part.size() >= 3 && (whole.starts_with(part) || whole.ends_with(part));
}

std::string_view closest(std::string_view name, const Names& known) {
  if (name.size() > kLongestCompared) return {};
  std::string_view best;
  size_t best_distance = std::max<size_t>(name.size() / 3, 1) + 1;
  for (std::string_view candidate : known) {
    const size_t distance = edit_distance(name, candidate);
    if (distance < best_distance) {
      best = candidate;
      best_distance = distance;
    }
  }
  if (!best.empty()) return best;
  for (std::string_view candidate : known) {
    if (is_part_of(name, candidate) || is_part_of(candidate, name)) return candidate;
  }
  return {};
}

}  // namespace

SourceText::SourceText(std::string name, std::string_view bytes) : name_(std::move(name)) {
  if (bytes.size() > kMaxSpecBytes) {
    throw SpecError({.file = name_,
                     .message = fmt::format("the spec is larger than {} MiB", kMaxSpecBytes >> 20),
                     .hint = "check that this is the right file"});
  }
  char previous = 0;
  for (const char c : to_utf8(bytes)) {
    if (c != '\n' || previous != '\r') text_ += c == '\r' ? '\n' : c;
    previous = c;
  }
  const auto control = std::ranges::find_if(text_, is_control);
  if (control != text_.end()) {
    fail(control - text_.begin(),
         fmt::format("unexpected control character {:#04x}", static_cast<int>(*control)),
         "a spec is YAML text; save it as UTF-8");
  }
}

unsigned SourceText::line_of(size_t offset) const {
  return 1 + std::ranges::count(std::string_view(text_).substr(0, offset), '\n');
}

size_t SourceText::line_start(size_t offset) const {
  const size_t newline = std::string_view(text_).substr(0, offset).rfind('\n');
  return newline == std::string_view::npos ? 0 : newline + 1;
}

std::string_view SourceText::line_at(size_t offset) const {
  const std::string_view rest = std::string_view(text_).substr(line_start(offset));
  return rest.substr(0, rest.find('\n'));
}

void SourceText::fail(size_t offset, std::string message, std::string hint) const {
  // An error at the end of the file points just after the last token, not at an empty line.
  if (offset >= text_.size()) offset = text_.find_last_not_of(" \t\n") + 1;
  const std::string_view line = line_at(offset);
  const std::string_view before = line.substr(0, offset - line_start(offset));
  const unsigned column = 1 + std::ranges::count_if(before, starts_character);
  throw SpecError(
      {name_, line_of(offset), column, std::string(line), std::move(message), std::move(hint)});
}

std::string to_string(const Diagnostic& diagnostic) {
  std::string text = diagnostic.file;
  if (diagnostic.line != 0) text += fmt::format(":{}:{}", diagnostic.line, diagnostic.column);
  text += ": error: " + diagnostic.message;
  if (!diagnostic.source_line.empty()) text += excerpt(diagnostic);
  if (!diagnostic.hint.empty()) text += "\n  hint: " + diagnostic.hint;
  return text;
}

SpecError::SpecError(Diagnostic diagnostic)
    : std::runtime_error(to_string(diagnostic)), diagnostic_(std::move(diagnostic)) {}

std::string suggest(std::string_view name, const Names& known) {
  const std::string_view best = closest(name, known);
  if (!best.empty()) return fmt::format("did you mean '{}'?", best);
  if (known.empty()) return {};
  if (known.size() <= kMostListed) return fmt::format("use one of: {}", fmt::join(known, ", "));
  return "`ptxprobe list` shows what a spec can name";
}

}  // namespace ptxprobe::probes
