// Reading a plain instruction in one pass, and building its node in place.
#include "ptxparse/plain_instruction.h"

#include <algorithm>
#include <bit>
#include <string>
#include <utility>

#include "ptxparse/characters.h"
#include "ptxparse/parse_constant.h"

namespace ptxparse {
namespace {

constexpr CharacterSet kMnemonicCharacters = kWordCharacters.with(".:");
constexpr size_t kMostMnemonics = 2048;
constexpr size_t kBytesPerMnemonic = 64;
// Numbers of this length can't reach the sign bit.
constexpr ptrdiff_t kMostDecimalDigits = 18;
constexpr ptrdiff_t kMostHexDigits = 15;

/// Converts to what `make` returns, which a container then builds in place, without a move.
template <typename Make>
struct InPlace {
  Make make;
  operator decltype(make())() const { return make(); }  // NOLINT(*-explicit-*)
};
template <typename Make>
InPlace(Make) -> InPlace<Make>;

inline const char* skip_blanks(const char* at) {
  while (*at == ' ' || *at == '\t') ++at;
  return at;
}

/// Empty if there is none.
inline std::string_view name_at(const char* start) {
  const char* stop = start + (*start == '%' ? 1 : 0);
  if (!is_word(*stop) || is_digit(*stop)) return {};
  while (is_word(*stop)) ++stop;
  return {start, stop};
}

const char* read_hex(const char* at, uint64_t& bits) {
  for (;; ++at) {
    const int letter = *at | 0x20;
    if (!is_digit(*at) && (letter < 'a' || letter > 'f')) return at;
    bits = bits << 4 | (is_digit(*at) ? *at - '0' : letter - 'a' + 10);
  }
}

/// `word` or `word::word...`. One that starts with a digit may be a number.
bool is_plain_modifier(std::string_view text) {
  if (text.empty() || is_digit(text[0])) return false;
  for (size_t colon = 0; (colon = text.find(':')) != std::string_view::npos;) {
    if (colon == 0 || !text.substr(colon).starts_with("::")) return false;
    text.remove_prefix(colon + 2);
  }
  return !text.empty();
}

}  // namespace

PlainInstructionParser::PlainInstructionParser(Lexer& lexer) : lexer_(lexer) {
  const std::string_view text = lexer.rest();
  const size_t last = text.rfind(';');
  last_semicolon_ = text.data() + (last == std::string_view::npos ? 0 : last);
  mnemonics_.resize(std::bit_ceil(std::min(text.size() / kBytesPerMnemonic, kMostMnemonics)));
}

const Instruction* PlainInstructionParser::parse(std::vector<Statement>& statements) {
  const char* const start = lexer_.token().text.data();  // NOLINT(*-data-usage)
  if (start >= last_semicolon_) return nullptr;
  const char* at = start;
  std::string_view predicate;
  const bool negated = at[0] == '@' && at[1] == '!';
  if (*at == '@') {
    predicate = name_at(at + (negated ? 2 : 1));
    if (predicate.empty()) return nullptr;
    at = skip_blanks(predicate.end());
  }
  if (*at < 'a' || *at > 'z') return nullptr;
  const char* const opcode = at;
  while (kMnemonicCharacters.has(*at)) ++at;
  const Mnemonic* mnemonic = find_mnemonic({opcode, at});
  if (mnemonic == nullptr) return nullptr;

  pieces_.clear();
  size_t count = 0;
  const char* operand = at = skip_blanks(at);
  for (; *at != ';'; ++count) {
    if (count > 0 && *at++ != ',') return nullptr;
    operand = skip_blanks(at);
    at = read_operand(operand);
    if (at == nullptr) return nullptr;
    at = skip_blanks(at);
  }

  const Position position = lexer_.token().position;
  last_operand_ = {position.line, position.column + static_cast<uint32_t>(operand - start)};
  const Piece* piece = pieces_.data();
  const auto make = [&] {
    return Instruction{
        predicate.empty() ? std::nullopt : std::optional(Guard{std::string(predicate), negated}),
        std::string(mnemonic->opcode), mnemonic->modifiers, build(piece, count), position};
  };
  const Statement& made = statements.emplace_back(std::in_place_type<Instruction>, InPlace{make});
  lexer_.take_through(at);
  return std::get_if<Instruction>(&made);
}

const PlainInstructionParser::Mnemonic* PlainInstructionParser::find_mnemonic(
    std::string_view text) {
  Mnemonic& known = mnemonics_[hash_word(text) & (mnemonics_.size() - 1)];
  if (known.text == text) return &known;
  const std::string_view opcode = text.substr(0, text.find('.'));
  if (opcode.find(':') != std::string_view::npos) return nullptr;
  std::vector<std::string> modifiers;
  modifiers.reserve(std::ranges::count(text, '.'));
  for (std::string_view rest = text.substr(opcode.size()); !rest.empty();) {
    const std::string_view modifier = rest.substr(1, rest.find('.', 1) - 1);
    if (!is_plain_modifier(modifier)) return nullptr;
    modifiers.emplace_back(modifier);
    rest.remove_prefix(modifier.size() + 1);
  }
  known = {text, opcode, CompactVector<std::string>::shared(std::move(modifiers))};
  return &known;
}

inline const char* PlainInstructionParser::read_named(const char* at, Piece& piece) {
  const std::string_view name = name_at(at);
  if (name.empty() || name == "_" || name == kWarpSizeName) return nullptr;
  piece.name = name;
  at = name.end();
  if (*at != '.') return at;
  const std::string_view word = name_at(at + 1);
  if (word.empty() || word[0] == '%' || word.size() > Component::kCapacity) return nullptr;
  piece.component = Component(word);
  return word.end();
}

// A suffix or an operator after it is no separator, which the caller then finds.
const char* PlainInstructionParser::read_number(const char* at, Piece& piece) {
  uint64_t bits = 0;
  piece.kind = OperandKind::kInteger;
  if (at[0] == '0' && (at[1] == 'f' || at[1] == 'd' || at[1] == 'x')) {
    const char* stop = read_hex(at + 2, bits);
    const ptrdiff_t digits = stop - (at + 2);
    piece.value = static_cast<int64_t>(bits);
    if (at[1] == 'x') return digits > 0 && digits <= kMostHexDigits ? stop : nullptr;
    piece.kind = OperandKind::kFloat;
    piece.width = at[1] == 'f' ? 32 : 64;
    return digits * 4 == piece.width ? stop : nullptr;
  }
  const bool is_negative = *at == '-';
  const char* const first = is_negative ? ++at : at;
  for (; is_digit(*at); ++at) bits = bits * 10 + (*at - '0');
  const ptrdiff_t digits = at - first;
  if (digits == 0 || digits > kMostDecimalDigits || (digits > 1 && *first == '0')) return nullptr;
  piece.value = static_cast<int64_t>(is_negative ? 0 - bits : bits);
  return at;
}

inline const char* PlainInstructionParser::read_value(const char* at, Piece& piece) {
  return is_digit(*at) || *at == '-' ? read_number(at, piece) : read_named(at, piece);
}

const char* PlainInstructionParser::read_address(const char* at, Piece& piece) {
  at = read_named(skip_blanks(at + 1), piece);
  if (at == nullptr) return nullptr;
  at = skip_blanks(at);
  if (*at == '+') {
    at = read_number(skip_blanks(at + 1), piece);
    if (at == nullptr || piece.kind != OperandKind::kInteger) return nullptr;
    piece.plus_zero = piece.value == 0;
    at = skip_blanks(at);
  }
  piece.kind = OperandKind::kAddress;
  return *at == ']' ? at + 1 : nullptr;
}

const char* PlainInstructionParser::read_vector(const char* at) {
  const size_t vector = pieces_.size();
  pieces_.emplace_back().kind = OperandKind::kVector;
  do {
    at = read_value(skip_blanks(at + 1), pieces_.emplace_back());
    if (at == nullptr) return nullptr;
    at = skip_blanks(at);
    ++pieces_[vector].elements;
  } while (*at == ',');
  return *at == '}' ? at + 1 : nullptr;
}

inline const char* PlainInstructionParser::read_operand(const char* at) {
  if (*at == '{') return read_vector(at);
  Piece& piece = pieces_.emplace_back();
  return *at == '[' ? read_address(at, piece) : read_value(at, piece);
}

std::vector<Operand> PlainInstructionParser::build(const Piece*& piece, size_t count) {
  std::vector<Operand> operands;
  operands.reserve(count);
  for (size_t i = 0; i < count; ++i) {
    const Piece& from = *piece++;
    Operand& operand = operands.emplace_back(InPlace{[&] {
      return Operand{.kind = from.kind,
                     .width = from.width,
                     .plus_zero = from.plus_zero,
                     .component = from.component,
                     .value = from.value,
                     .name = std::string(from.name.begin(), from.name.end())};
    }});
    if (from.elements > 0) operand.elements = build(piece, from.elements);
  }
  return operands;
}

}  // namespace ptxparse
