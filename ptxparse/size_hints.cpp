// Counting punctuation, without making tokens.
#include "ptxparse/size_hints.h"

#include <algorithm>
#include <cstdint>

#include "ptxparse/characters.h"

namespace ptxparse {
namespace {

// Bad text must get its error before it gets much memory.
constexpr size_t kLargestGuess = size_t{1} << 21;
// Each level of brackets asks for a guess of its own, which looks at the inner text again.
constexpr size_t kDeepestGuess = 3;

constexpr size_t kChunk = 16;
constexpr size_t kLookAhead = 4;
constexpr uint8_t kChunkHasMark = 0x80;

// These have no branches, so that the compiler tests a whole chunk at once.
// NOLINTBEGIN(*-implicit-bool-conversion)

/// 1 at a `;`, a label's `:` or a `.loc`.
inline uint8_t is_statement(const char* at) {
  return (at[0] == ';') | ((at[0] == ':') & (at[1] == '\n')) |
         ((at[0] == '.') & (at[1] == 'l') & (at[3] == 'c') & (at[4] <= ' '));
}

/// How many statements the chunk has, or kChunkHasMark if it has a brace or a slash.
inline uint8_t count_chunk(const char* chunk) {
  uint8_t statements = 0;
  uint8_t marks = 0;
  for (size_t i = 0; i < kChunk; ++i) {
    statements += is_statement(chunk + i);
    marks |= (chunk[i] == '{') | (chunk[i] == '}') | (chunk[i] == '/');
  }
  return marks != 0 ? kChunkHasMark : statements;
}

// NOLINTEND(*-implicit-bool-conversion)

}  // namespace

BodyHint guess_body(std::string_view text) {
  static constexpr CharacterSet kMarks = CharacterSet().with("{}/");
  size_t statements = 0;
  size_t depth = 0;
  size_t at = 0;
  while (at + kLookAhead < text.size()) {
    if (at + kChunk + kLookAhead <= text.size()) {
      if (const uint8_t count = count_chunk(&text[at]); count != kChunkHasMark) {
        statements += count;
        at += kChunk;
        continue;
      }
    }
    for (; at + kLookAhead < text.size() && !kMarks.has(text[at]); ++at) {
      statements += is_statement(&text[at]);
    }
    const char mark = text[at++];
    if (mark == '{') {
      ++depth;
      if (text[at] != '%') statements += 2;  // A scope's two ends, unless it is a vector.
    } else if (mark == '}' && depth-- == 0) {
      break;
    } else if (mark == '/' && text[at] == '/') {
      at = std::min(text.find('\n', at), text.size());
    }
  }
  return {std::min(statements, kLargestGuess), at};
}

size_t guess_items(std::string_view text) {
  static constexpr CharacterSet kMarks = CharacterSet().with(",;{}[]()");
  size_t items = 1;
  size_t depth = 0;
  for (const char c : text) {
    if (!kMarks.has(c)) continue;
    if (c == ',') {
      items += depth == 0 ? 1 : 0;
    } else if (c == '{' || c == '[' || c == '(') {
      if (++depth > kDeepestGuess) break;
    } else if (c == ';' || depth-- == 0) {
      break;
    }
  }
  return std::min(items, kLargestGuess);
}

}  // namespace ptxparse
