// The grammar of declarations, debug information and unknown directives.
#include <fmt/format.h>

#include <string>

#include "ptxparse/grammar.h"
#include "ptxparse/limits.h"

namespace ptxparse {
namespace {

std::string parse_string(Lexer& lexer, std::string_view what) {
  const std::string_view quoted = lexer.expect(TokenKind::kString, what);
  return std::string(quoted.substr(1, quoted.size() - 2));
}

bool at_space(const Lexer& lexer) {
  return lexer.at(TokenKind::kDotted) && space_from(lexer.token().word());
}

/// Fails if the token is too long, or if there are already `most` of `what`.
void check_one_more(const Lexer& lexer, size_t count, size_t most, std::string_view what) {
  if (count == most) {
    fail(lexer.token().position, fmt::format("there are more than {} {} here", most, what));
  }
  if (lexer.token().text.size() > kMaxQualifierBytes) {
    fail(lexer.token().position, fmt::format("this is longer than {} bytes", kMaxQualifierBytes));
  }
}

/// These two qualifiers may come before the state space as well as after it.
bool at_align_or_attribute(const Lexer& lexer) {
  return lexer.at_dotted("align") || lexer.at_dotted("attribute");
}

void parse_align_or_attribute(Lexer& lexer, Variable& variable) {
  if (!lexer.accept_dotted("align")) return parse_attributes(lexer, variable.attributes);
  const uint32_t align = parse_literal32(lexer, "an alignment");
  if (variable.pointer) {
    variable.pointer->align = align;
  } else {
    variable.align = align;
  }
}

/// From the state space to just before the name. Returns false at a qualifier that it doesn't know.
bool parse_qualifiers(Lexer& lexer, Variable& variable) {
  variable.space = *space_from(lexer.take().word());
  for (size_t count = 0; lexer.at(TokenKind::kDotted); ++count) {
    check_one_more(lexer, count, kMaxQualifiers, "qualifiers");
    const std::string_view word = lexer.token().word();
    if (at_align_or_attribute(lexer)) {
      parse_align_or_attribute(lexer, variable);
      continue;
    }
    if (word == "ptr") {
      variable.pointer.emplace();
    } else if (word == "v2" || word == "v4" || word == "v8") {
      variable.vector_width = static_cast<uint8_t>(word[1] - '0');
    } else if (variable.pointer && at_space(lexer)) {
      variable.pointer->space = *space_from(word);
    } else if (variable.type.empty()) {
      variable.type = word;
    } else {
      return false;
    }
    lexer.take();
  }
  if (variable.type.empty()) lexer.fail_expected("a type such as .b32");
  return true;
}

void parse_declarator(Lexer& lexer, Variable& variable) {
  variable.position = lexer.token().position;
  variable.name = lexer.expect(TokenKind::kIdentifier, "a name");
  if (lexer.accept('<')) {
    variable.count = parse_literal32(lexer, "a count");
    lexer.expect('>');
  }
  while (lexer.accept('[')) {
    const Position start = lexer.token().position;
    const int64_t length = lexer.at(']') ? 0 : parse_integer_constant(lexer);
    if (length < 0) fail(start, "an array's length can't be negative");
    variable.dimensions.push_back(static_cast<uint64_t>(length));
    lexer.expect(']');
  }
}

SourcePoint parse_source_point(Lexer& lexer) {
  return {parse_literal32(lexer, "a file index"), parse_literal32(lexer, "a line number"),
          parse_literal32(lexer, "a column number")};
}

/// A label, or a section's name, which may have several dots.
std::string parse_section_symbol(Lexer& lexer) {
  if (!lexer.at(TokenKind::kDotted)) {
    return std::string(lexer.expect(TokenKind::kIdentifier, "a label or a section's name"));
  }
  std::string symbol(lexer.take().text);
  while (lexer.at(TokenKind::kDotted) && lexer.is_adjacent()) symbol += lexer.take().text;
  return symbol;
}

SectionValue parse_section_value(Lexer& lexer) {
  SectionValue value;
  if (!lexer.at(TokenKind::kIdentifier) && !lexer.at(TokenKind::kDotted)) {
    value.value = parse_integer_constant(lexer);
    return value;
  }
  value.symbol = parse_section_symbol(lexer);
  if (lexer.at('-') && lexer.peek().kind != TokenKind::kNumber) {
    lexer.take();
    value.minus_symbol = parse_section_symbol(lexer);
  }
  value.value = parse_offset(lexer);
  return value;
}

SectionEntry parse_section_entry(Lexer& lexer) {
  SectionEntry entry;
  if (lexer.at(TokenKind::kIdentifier)) {
    entry.label = lexer.take().text;
    lexer.expect(':');
    return entry;
  }
  if (lexer.token().text.starts_with(".b")) entry.bits = type_bits(lexer.token().word());
  if (entry.bits == 0) lexer.fail_expected("a label, .b8, .b16, .b32, .b64 or '}'");
  lexer.take();
  do {
    entry.values.push_back(parse_section_value(lexer));
  } while (lexer.accept(','));
  return entry;
}

/// The bracket that closes `token`, or NUL if it is no opening bracket.
char closer_of(const Token& token) {
  return token.is('{') ? '}' : token.is('(') ? ')' : token.is('[') ? ']' : '\0';
}

}  // namespace

Linkage parse_linkage(Lexer& lexer) {
  for (const Linkage linkage :
       {Linkage::kExtern, Linkage::kVisible, Linkage::kWeak, Linkage::kCommon}) {
    if (lexer.accept_dotted(to_string(linkage))) return linkage;
  }
  return Linkage::kNone;
}

void parse_attributes(Lexer& lexer, std::vector<Attribute>& attributes) {
  lexer.take();
  lexer.expect('(');
  do {
    check_one_more(lexer, attributes.size(), kMaxAttributes, "attributes");
    Attribute& attribute = attributes.emplace_back();
    attribute.name = lexer.expect(TokenKind::kDotted, "an attribute such as .managed").substr(1);
    if (!lexer.accept('(')) continue;
    do {
      check_one_more(lexer, attribute.arguments.size(), kMaxAttributes, "arguments");
      attribute.arguments.push_back(parse_literal(lexer, "an integer"));
    } while (lexer.accept(','));
    lexer.expect(')');
  } while (lexer.accept(','));
  lexer.expect(')');
}

std::optional<std::vector<Variable>> parse_declaration(Lexer& lexer) {
  const Lexer start = lexer;
  Variable common;
  common.linkage = parse_linkage(lexer);
  for (size_t count = 0; at_align_or_attribute(lexer); ++count) {
    check_one_more(lexer, count, kMaxQualifiers, "qualifiers");
    parse_align_or_attribute(lexer, common);
  }
  if (!at_space(lexer) || !parse_qualifiers(lexer, common)) {
    if (!lexer.at(TokenKind::kDotted)) lexer.fail_expected("a state space, .entry or .func");
    if (type_bits(common.type) != 0 && type_bits(lexer.token().word()) != 0) {
      lexer.fail_expected("a name");
    }
    lexer = start;
    return std::nullopt;
  }
  std::vector<Variable> variables;
  do {
    Variable& variable = variables.emplace_back(common);
    parse_declarator(lexer, variable);
    if (lexer.accept('=')) variable.initializer.push_back(parse_initializer(lexer));
  } while (lexer.accept(','));
  lexer.expect_semicolon();
  return variables;
}

std::vector<Variable> parse_parameters(Lexer& lexer) {
  std::vector<Variable> parameters;
  if (!lexer.accept('(') || lexer.accept(')')) return parameters;
  do {
    if (!at_space(lexer)) lexer.fail_expected(".param or .reg");
    Variable& parameter = parameters.emplace_back();
    if (!parse_qualifiers(lexer, parameter)) lexer.fail_expected("a name");
    parse_declarator(lexer, parameter);
  } while (lexer.accept(','));
  if (!lexer.accept(')')) lexer.fail_expected("',' or ')'");
  return parameters;
}

FunctionDirective parse_function_directive(Lexer& lexer) {
  FunctionDirective directive{std::string(lexer.take().word()), {}};
  if (!lexer.at(TokenKind::kNumber)) return directive;
  do {
    directive.values.push_back(parse_literal(lexer, "an integer"));
  } while (lexer.accept(','));
  return directive;
}

Pragma parse_pragma(Lexer& lexer) {
  lexer.take();
  Pragma pragma;
  do {
    pragma.strings.push_back(parse_string(lexer, "a string"));
  } while (lexer.accept(','));
  lexer.expect_semicolon();
  return pragma;
}

Loc parse_loc(Lexer& lexer) {
  lexer.take();
  Loc loc{parse_source_point(lexer)};
  while (lexer.accept(',')) {
    if (lexer.token().text == "function_name") {
      lexer.take();
      loc.function_name = parse_section_symbol(lexer);
      loc.function_name_offset = parse_offset(lexer);
    } else if (lexer.token().text == "inlined_at") {
      lexer.take();
      loc.inlined_at = parse_source_point(lexer);
    } else {
      lexer.fail_expected("function_name or inlined_at");
    }
  }
  return loc;
}

FileDirective parse_file(Lexer& lexer) {
  lexer.take();
  FileDirective file{parse_literal32(lexer, "a file index"), parse_string(lexer, "a quoted path")};
  while (lexer.accept(',')) file.details.push_back(parse_literal(lexer, "a time stamp or size"));
  return file;
}

Section parse_section(Lexer& lexer) {
  lexer.take();
  Section section{parse_section_symbol(lexer)};
  lexer.expect('{');
  while (!lexer.accept('}')) section.entries.push_back(parse_section_entry(lexer));
  return section;
}

Alias parse_alias(Lexer& lexer) {
  lexer.take();
  Alias alias;
  alias.name = lexer.expect(TokenKind::kIdentifier, "the alias's name");
  lexer.expect(',');
  alias.target = lexer.expect(TokenKind::kIdentifier, "a function's name");
  lexer.expect_semicolon();
  return alias;
}

UnknownDirective parse_unknown_directive(Lexer& lexer, bool takes_block) {
  const Token first = lexer.take();
  std::string open;  // The closing brackets that are expected, innermost last.
  while (!open.empty() || !lexer.previous().is(';')) {
    if (open.empty()) {
      const bool continued = lexer.previous().is(',') || lexer.previous().is('=') ||
                             lexer.at(';') || lexer.at('(') || (takes_block && lexer.at('{'));
      if (lexer.at(TokenKind::kEnd) || lexer.at('}') || (lexer.at_new_line() && !continued)) break;
    }
    if (const char closer = closer_of(lexer.token())) {
      open += closer;
    } else if (lexer.at('}') || lexer.at(')') || lexer.at(']') || lexer.at(TokenKind::kEnd)) {
      if (open.empty()) lexer.fail_expected("';'");
      lexer.expect(open.back());
      open.pop_back();
      continue;
    }
    lexer.take();
  }
  return {std::string(first.text.begin(), lexer.previous().text.end()), first.position};
}

}  // namespace ptxparse
