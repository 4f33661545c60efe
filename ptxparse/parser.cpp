// The structure of a module: its header, its top-level items and the statements of each function.
#include "ptxparse/parser.h"

#include <fmt/format.h>

#include <charconv>
#include <iterator>
#include <unordered_set>
#include <utility>

#include "ptxparse/facts.h"
#include "ptxparse/grammar.h"
#include "ptxparse/limits.h"

namespace ptxparse {
namespace {

bool at_target_list(const Lexer& lexer) {
  return lexer.at_dotted("branchtargets") || lexer.at_dotted("calltargets");
}

/// Parses statements, and checks that each branch finds its label. One instance serves a module.
class BodyParser {
 public:
  explicit BodyParser(Lexer& lexer) : lexer_(lexer) {}

  /// From a function's `{` to its `}`. Every label that a branch names must be in scope.
  std::vector<Statement> parse_body() {
    statements_.clear();  // Its capacity is reused, so that each body allocates once.
    open_scope();
    while (scopes_.size() > 1 || !lexer_.at('}')) parse_statement();
    close_scope();
    return {std::move_iterator(statements_.begin()), std::move_iterator(statements_.end())};
  }

  /// Statements up to the end of the input. Branches may name labels outside them.
  std::vector<Statement> parse_fragment() && {
    scopes_.emplace_back();
    while (scopes_.size() > 1 || !lexer_.at(TokenKind::kEnd)) parse_statement();
    return std::move(statements_);
  }

 private:
  struct LabelUse {
    std::string name;
    Position position;
  };
  struct Scope {
    Position opened;
    std::unordered_set<std::string_view> labels;
    std::vector<LabelUse> uses;  ///< Including those that inner scopes couldn't resolve.
  };

  void open_scope() {
    const Position position = lexer_.token().position;
    if (scopes_.size() >= kMaxScopeDepth) {
      fail(position, fmt::format("these braces are nested more than {} deep", kMaxScopeDepth));
    }
    lexer_.expect('{');
    scopes_.emplace_back().opened = position;
  }

  void close_scope() {
    Scope& scope = scopes_.back();
    for (LabelUse& use : scope.uses) {
      if (scope.labels.contains(use.name)) continue;
      if (scopes_.size() == 1) {
        fail(use.position, "the label '" + use.name + "' is not defined",
             "a label is visible only inside the braces that hold it");
      }
      scopes_[scopes_.size() - 2].uses.push_back(std::move(use));
    }
    scopes_.pop_back();
    lexer_.take();
  }

  [[noreturn]] void fail_unclosed() const {
    const std::string opened = "the '{' on line " + std::to_string(scopes_.back().opened.line);
    if (lexer_.at(TokenKind::kEnd)) {
      fail(lexer_.previous().end(), "expected '}', found the end of the input",
           opened + " is never closed; the text may be truncated");
    }
    fail(lexer_.token().position, "expected '}' before the next function",
         opened + " is never closed");
  }

  void parse_statement() {
    const Position position = lexer_.token().position;
    if (lexer_.at(TokenKind::kIdentifier)) {
      const Token word = lexer_.take();
      if (lexer_.accept(':')) {
        parse_labelled(word);
      } else {
        parse_instruction(std::nullopt, position);
      }
    } else if (lexer_.at(TokenKind::kDotted)) {
      parse_directive();
    } else if (lexer_.accept('@')) {
      Guard guard;
      guard.negated = lexer_.accept('!');
      guard.predicate = lexer_.expect(TokenKind::kIdentifier, "a predicate");
      lexer_.expect(TokenKind::kIdentifier, "an opcode");
      parse_instruction(std::move(guard), position);
    } else if (lexer_.at('{')) {
      open_scope();
      statements_.emplace_back(ScopeBegin{});
    } else if (lexer_.at('}') && scopes_.size() > 1) {
      close_scope();
      statements_.emplace_back(ScopeEnd{});
    } else if (lexer_.at(TokenKind::kEnd)) {
      fail_unclosed();
    } else if (!lexer_.accept(';')) {
      lexer_.fail_expected("an instruction, a label or a directive");
    }
  }

  void parse_instruction(std::optional<Guard> guard, Position position) {
    const Token& opcode = lexer_.previous();
    if (opcode.text[0] == '%' || opcode.text[0] == '$') {
      fail(opcode.position, "expected an opcode, found '" + std::string(opcode.text) + "'",
           "a label ends with ':'");
    }
    Instruction instruction{
        .guard = std::move(guard), .opcode = std::string(opcode.text), .position = position};
    const Position last_operand = instructions_.parse_after_opcode(lexer_, instruction);
    if (is_branch(instruction)) {
      const std::string_view target = branch_target(instruction);
      if (target.empty()) fail(position, "this branch names no label");
      scopes_.back().uses.push_back({std::string(target), last_operand});
    }
    statements_.emplace_back(std::move(instruction));
  }

  void parse_labelled(const Token& label) {
    if (!scopes_.back().labels.insert(label.text).second) {
      fail(label.position, "the label '" + std::string(label.text) + "' is defined twice");
    }
    if (lexer_.at_dotted("callprototype")) {
      parse_prototype(label);
    } else if (at_target_list(lexer_)) {
      parse_target_list(label);
    } else {
      statements_.emplace_back(Label{std::string(label.text), label.position});
    }
  }

  void parse_target_list(const Token& label) {
    TargetList list{.label = std::string(label.text), .position = label.position};
    if (lexer_.take().is_dotted("calltargets")) list.kind = TargetList::Kind::kCall;
    do {
      const Position position = lexer_.token().position;
      const std::string name(lexer_.expect(TokenKind::kIdentifier, "a target's name"));
      const auto add = [&](const std::string& target) {
        list.targets.push_back(target);
        if (list.kind == TargetList::Kind::kBranch)
          scopes_.back().uses.push_back({target, position});
      };
      if (!lexer_.accept('<')) {
        add(name);
        continue;
      }
      const size_t count = parse_range_count(name, position);
      for (size_t i = 0; i < count; ++i) add(name + std::to_string(i));
    } while (lexer_.accept(','));
    if (list.targets.empty()) fail(label.position, "this list has no targets");
    lexer_.expect_semicolon();
    statements_.emplace_back(std::move(list));
  }

  size_t parse_range_count(std::string_view prefix, Position position) {
    if (prefix.size() > kMaxRangePrefixBytes) {
      fail(position,
           fmt::format("this range's name is longer than {} bytes", kMaxRangePrefixBytes));
    }
    const uint64_t count = parse_literal(lexer_, "a count");
    if (count > kMaxRangeTargets - range_targets_) {
      fail(position,
           fmt::format("the module's ranges stand for more than {} targets", kMaxRangeTargets));
    }
    range_targets_ += count;
    lexer_.expect('>');
    return count;
  }

  void parse_prototype(const Token& label) {
    lexer_.take();
    CallPrototype prototype{.label = std::string(label.text), .position = label.position};
    prototype.returns = parse_parameters(lexer_);
    lexer_.expect(TokenKind::kIdentifier, "'_'");
    prototype.params = parse_parameters(lexer_);
    while (lexer_.at(TokenKind::kDotted)) {
      prototype.directives.push_back(parse_function_directive(lexer_));
    }
    lexer_.expect_semicolon();
    statements_.emplace_back(std::move(prototype));
  }

  void parse_directive() {
    if (lexer_.at_dotted("loc")) {
      statements_.emplace_back(parse_loc(lexer_));
    } else if (lexer_.at_dotted("pragma")) {
      statements_.emplace_back(parse_pragma(lexer_));
    } else if (lexer_.at_dotted("callprototype") || at_target_list(lexer_)) {
      fail(lexer_.token().position, "this directive needs a label", "put 'name:' before it");
    } else if (auto variables = parse_declaration(lexer_)) {
      for (Variable& variable : *variables) statements_.emplace_back(std::move(variable));
    } else {
      Lexer ahead = lexer_;
      parse_linkage(ahead);
      if (ahead.at_dotted("entry")) fail_unclosed();
      statements_.emplace_back(parse_unknown_directive(lexer_, /*takes_block=*/false));
    }
  }

  Lexer& lexer_;
  InstructionParser instructions_;
  std::vector<Statement> statements_;
  std::vector<Scope> scopes_;
  size_t range_targets_ = 0;
};

Version parse_version(Lexer& lexer) {
  if (!lexer.accept_dotted("version")) {
    fail(lexer.token().position, "expected the .version directive",
         "a PTX module opens with lines such as '.version 8.0' and '.target sm_80'");
  }
  const std::string_view text = lexer.token().text;
  const auto read = [&](std::string_view digits, uint32_t& number) {
    const auto [stop, error] = std::from_chars(digits.begin(), digits.end(), number);
    return error == std::errc() && stop == digits.end();
  };
  Version version;
  const size_t dot = text.find('.');
  if (dot == std::string_view::npos || !read(text.substr(0, dot), version.major) ||
      !read(text.substr(dot + 1), version.minor)) {
    lexer.fail_expected("a version such as 8.0");
  }
  lexer.take();
  return version;
}

void parse_header(Lexer& lexer, Module& module) {
  module.version = parse_version(lexer);
  if (!lexer.accept_dotted("target")) {
    fail(lexer.token().position, "expected the .target directive",
         "a line such as '.target sm_80' must follow .version");
  }
  do {
    module.targets.emplace_back(lexer.expect(TokenKind::kIdentifier, "a target such as sm_80"));
  } while (lexer.accept(','));
}

uint32_t parse_address_size(Lexer& lexer) {
  lexer.take();
  const Position position = lexer.token().position;
  const uint32_t size = parse_literal32(lexer, "32 or 64");
  if (size != 32 && size != 64) fail(position, "the address size must be 32 or 64");
  return size;
}

bool at_function(Lexer lexer) {
  parse_linkage(lexer);
  return lexer.at_dotted("entry") || lexer.at_dotted("func");
}

/// Whether the token can only open a new item, and so can't belong to a function's header.
bool at_item(const Lexer& lexer) {
  Lexer ahead = lexer;
  const Token& token = lexer.token();
  return parse_linkage(ahead) != Linkage::kNone || at_function(lexer) || space_from(token.word()) ||
         token.is_dotted("file") || token.is_dotted("section") || token.is_dotted("alias");
}

Function parse_function(Lexer& lexer, BodyParser& bodies) {
  Function function{.position = lexer.token().position};
  function.linkage = parse_linkage(lexer);
  function.is_kernel = lexer.take().is_dotted("entry");
  if (lexer.at_dotted("attribute")) parse_attributes(lexer, function.attributes);
  if (!function.is_kernel) function.returns = parse_parameters(lexer);
  function.name = lexer.expect(TokenKind::kIdentifier, "the function's name");
  function.params = parse_parameters(lexer);
  while (lexer.at(TokenKind::kDotted) && !at_item(lexer)) {
    if (lexer.at_dotted("pragma")) {
      function.pragmas.push_back(parse_pragma(lexer));
    } else {
      function.directives.push_back(parse_function_directive(lexer));
    }
  }
  if (lexer.at('{')) {
    function.is_definition = true;
    function.body = bodies.parse_body();
  } else if (!lexer.accept(';')) {
    // ptxas lets a declaration go without its `;`, but a truncated file must still be an error.
    const bool complete = lexer.at(TokenKind::kDotted) ||
                          (lexer.at(TokenKind::kEnd) && function.linkage == Linkage::kExtern);
    if (!complete) lexer.fail_expected("'{' or ';'");
  }
  return function;
}

void parse_item(Lexer& lexer, BodyParser& bodies, Module& module) {
  const Token& token = lexer.token();
  if (token.is('}')) fail(token.position, "this '}' closes nothing");
  if (!lexer.at(TokenKind::kDotted)) lexer.fail_expected("a directive");
  if (token.is_dotted("version")) {
    fail(token.position, "a module has only one .version directive",
         "keep each module in a file of its own");
  }
  if (token.is_dotted("address_size")) {
    module.address_size = parse_address_size(lexer);
  } else if (token.is_dotted("file")) {
    module.items.emplace_back(parse_file(lexer));
  } else if (token.is_dotted("section")) {
    module.items.emplace_back(parse_section(lexer));
  } else if (token.is_dotted("alias")) {
    module.items.emplace_back(parse_alias(lexer));
  } else if (token.is_dotted("pragma")) {
    module.items.emplace_back(parse_pragma(lexer));
  } else if (at_function(lexer)) {
    module.items.emplace_back(parse_function(lexer, bodies));
  } else if (auto variables = parse_declaration(lexer)) {
    for (Variable& variable : *variables) module.items.emplace_back(std::move(variable));
  } else {
    module.items.emplace_back(parse_unknown_directive(lexer, /*takes_block=*/true));
  }
}

void check_size(std::string_view text) {
  if (text.size() <= kMaxPtxBytes) return;
  fail({1, 1}, "the PTX is larger than " + std::to_string(kMaxPtxBytes >> 20) + " MiB");
}

}  // namespace

Module parse(std::string_view text) {
  check_size(text);
  Lexer lexer(text);
  BodyParser bodies(lexer);
  Module module;
  parse_header(lexer, module);
  while (!lexer.at(TokenKind::kEnd)) {
    if (!lexer.accept(';')) parse_item(lexer, bodies, module);
  }
  return module;
}

std::vector<Statement> parse_statements(std::string_view text) {
  check_size(text);
  Lexer lexer(text);
  return BodyParser(lexer).parse_fragment();
}

}  // namespace ptxparse
