// The typed tree of a PTX module: plain values that can be copied and changed freely.
// Opcodes, modifiers, types and directive names are stored without their dots.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ptxparse/compact_vector.h"

namespace ptxparse {

/// A line and column in the PTX text, from 1. Zero for a node that was built rather than parsed.
/// In code that was lifted, the line counts machine instructions, and the column is one of these.
struct Position {
  static constexpr uint32_t kHelper = 0;       ///< It prepares an operand or a result.
  static constexpr uint32_t kMain = 1;         ///< It does the machine instruction's work.
  static constexpr uint32_t kPlaceholder = 2;  ///< That work is not needed, or is done elsewhere.
  /// As kMain, but its guard matters only to probes. No parsed text has such a column.
  static constexpr uint32_t kSpeculable = UINT32_MAX;

  uint32_t line = 0;
  uint32_t column = 0;
};

/// What follows the dot in `%tid.x` or `r.b3210`. Held inline, to keep operands small.
class Component {
 public:
  static constexpr size_t kCapacity = 8;

  Component() = default;
  /// Throws std::length_error beyond kCapacity characters.
  explicit Component(std::string_view text);

  std::string_view view() const { return text_.data(); }
  bool empty() const { return text_[0] == '\0'; }
  bool operator==(const Component&) const = default;
  bool operator==(std::string_view text) const { return view() == text; }

 private:
  std::array<char, kCapacity + 1> text_{};
};

enum class OperandKind : uint8_t {
  kName,     ///< `%r1`, `!p`, `%tid.x`, `sym+4`: name, component, negated, minus, value (offset).
  kInteger,  ///< value and is_unsigned. Constant expressions arrive folded.
  kFloat,    ///< value holds the bits; width is 32 (`0f...`) or 64 (`0d...` and decimals).
  kAddress,  ///< `[name+value]`; name may be empty. elements holds the rest of `[tex, {x, y}]`.
  kVector,   ///< `{a, b}`, and a braced initialiser: elements.
  kList,     ///< `(a, b)` in a call: elements.
  kPair,     ///< `p|q`, `{a, b}|p`: two elements.
  kSink,     ///< `_`.
  kElement,  ///< `name[i]`: elements[0] is the index (an integer, or a name with an offset).
  kGeneric,  ///< `generic(name)+value` in an initialiser.
  kMask,     ///< `0xFF00(x)` in an initialiser: value is the mask, elements[0] is x.
  kField,    ///< `name = x` in a texture or sampler initialiser: elements[0] is x.
};

/// An instruction's operand, or a node of an initialiser.
struct Operand {
  OperandKind kind = OperandKind::kSink;
  bool negated = false;      ///< `!p`.
  bool minus = false;        ///< `-r`, as `vmad` allows.
  bool is_unsigned = false;  ///< The integer is a .u64 rather than an .s64.
  uint8_t width = 0;         ///< Bits of a float.
  bool unified = false;      ///< `[a].unified`.
  bool plus_zero = false;    ///< Spelt `[a+0]`, for which unoptimised code differs from `[a]`.
  Component component;
  int64_t value = 0;  ///< The integer, the float's bits, or the offset from `name`.
  std::string name;
  CompactVector<Operand> elements;

  uint64_t bits() const { return static_cast<uint64_t>(value); }
  /// The number that a kFloat stands for.
  double as_double() const;
  bool operator==(const Operand&) const = default;
};

/// `@p` or `@!p`.
struct Guard {
  std::string predicate;
  bool negated = false;
};

struct Instruction {
  std::optional<Guard> guard;
  std::string opcode;                    ///< "ld".
  CompactVector<std::string> modifiers;  ///< In source order: "global", "L1::no_allocate", "f32".
  std::vector<Operand> operands;
  Position position;

  bool has(std::string_view modifier) const;
  /// "ld.global.L1::no_allocate.f32".
  std::string full_opcode() const;
};

enum class Linkage : uint8_t { kNone, kExtern, kVisible, kWeak, kCommon };

/// A state space. kGeneric stands for none.
enum class Space : uint8_t {
  kGeneric,
  kReg,
  kSreg,
  kConst,
  kGlobal,
  kLocal,
  kParam,
  kShared,
  kTex,
};

/// "global"; "generic" for kGeneric.
std::string_view to_string(Space space);
/// "visible"; empty for kNone.
std::string_view to_string(Linkage linkage);
/// The space that a modifier names, ignoring any `::` part: "shared::cta" is kShared.
std::optional<Space> space_from(std::string_view modifier);

/// Bits in a type ("f32", "bf16x2", "b128"; 1 for "pred"), or 0 if `type` isn't a sized type.
uint32_t type_bits(std::string_view type);

/// One entry of `.attribute(...)`: "managed", or "unified" with two integers.
struct Attribute {
  std::string name;
  std::vector<uint64_t> arguments;
};

/// `.ptr .global .align 16` on a kernel parameter. Packed, since Variable sets a Statement's size.
struct [[gnu::packed]] PointerInfo {
  Space space = Space::kGeneric;
  uint32_t align = 0;
};

/// One variable, register, register range or parameter. `.reg .b32 a, b;` gives two.
struct Variable {
  Linkage linkage = Linkage::kNone;
  Space space = Space::kReg;
  uint8_t vector_width = 1;
  uint32_t align = 0;             ///< As written; 0 if absent.
  std::optional<uint32_t> count;  ///< `name<count>` declares name0 to name(count-1).
  std::optional<PointerInfo> pointer;
  Position position;
  std::string type;                    ///< "b32", "pred", "texref".
  std::string name;                    ///< "_" in a call prototype.
  CompactVector<uint64_t> dimensions;  ///< 0 for `[]`.
  CompactVector<Attribute> attributes;
  CompactVector<Operand> initializer;  ///< Empty, or the one root of the tree after `=`.

  bool has_attribute(std::string_view attribute) const;
  /// Bytes of one variable. `[]` takes its length from the initialiser, and is 0 without one.
  uint64_t byte_size() const;
  /// `align` if given, else the size of one (vector) element.
  uint32_t alignment() const;
};

struct Label {
  std::string name;
  Position position;
};

struct ScopeBegin {};
struct ScopeEnd {};

/// The `file line column` of a `.loc`; `file` is the index of a FileDirective.
struct SourcePoint {
  uint32_t file = 0;
  uint32_t line = 0;
  uint32_t column = 0;
  auto operator<=>(const SourcePoint&) const = default;
};

struct Loc {
  SourcePoint point;
  std::string function_name;  ///< A label in the `.debug_str` section, or empty.
  int64_t function_name_offset = 0;
  std::optional<SourcePoint> inlined_at;
};

/// A directive between a signature and its body: `.maxntid 256, 1, 1`, `.noreturn`.
struct FunctionDirective {
  std::string name;
  std::vector<uint64_t> values;
};

/// `label: .callprototype (returns) _ (params) directives;`
struct CallPrototype {
  std::string label;
  std::vector<Variable> returns;
  std::vector<Variable> params;
  std::vector<FunctionDirective> directives;
  Position position;
};

/// `label: .branchtargets a, b;` or `label: .calltargets f, g;`. `L<3>` arrives expanded.
struct TargetList {
  enum class Kind : uint8_t { kBranch, kCall };
  Kind kind = Kind::kBranch;
  std::string label;
  std::vector<std::string> targets;
  Position position;
};

/// `.pragma "a", "b";`. The strings are kept as written, without their quotes.
struct Pragma {
  std::vector<std::string> strings;
};

/// A directive that this parser doesn't know, kept as written (with its `;`, if it had one).
struct UnknownDirective {
  std::string text;
  Position position;
};

using Statement = std::variant<Instruction, Label, Variable, ScopeBegin, ScopeEnd, Loc,
                               CallPrototype, TargetList, Pragma, UnknownDirective>;

/// A kernel or device function.
struct Function {
  Linkage linkage = Linkage::kNone;
  bool is_kernel = false;      ///< `.entry` rather than `.func`.
  bool is_definition = false;  ///< Has a body, even an empty one.
  std::string name;
  std::vector<Attribute> attributes;
  std::vector<Variable> returns;
  std::vector<Variable> params;
  std::vector<FunctionDirective> directives;
  std::vector<Pragma> pragmas;  ///< Those before the body.
  std::vector<Statement> body;  ///< Flat, and without the function's own braces.
  Position position;

  /// The directive of that name, or null.
  const FunctionDirective* directive(std::string_view directive_name) const;
};

/// `.file 1 "path", timestamp, size`.
struct FileDirective {
  uint32_t index = 0;
  std::string path;  ///< As written, without its quotes.
  std::vector<uint64_t> details;
};

/// A datum of a debug section: `symbol - minus_symbol + value`, each name being optional.
struct SectionValue {
  std::string symbol;  ///< A label, a variable, or a section's name with its dot.
  std::string minus_symbol;
  int64_t value = 0;
};

/// `label:` if label isn't empty, else `.b8 1, 2`.
struct SectionEntry {
  std::string label;
  uint32_t bits = 0;
  std::vector<SectionValue> values;
};

struct Section {
  std::string name;  ///< With its dot: ".debug_str".
  std::vector<SectionEntry> entries;
};

/// `.alias name, target;`
struct Alias {
  std::string name;
  std::string target;
};

using Item =
    std::variant<Variable, Function, FileDirective, Section, Alias, Pragma, UnknownDirective>;

struct Version {
  uint32_t major = 0;
  uint32_t minor = 0;
  auto operator<=>(const Version&) const = default;
};

struct Module {
  Version version;
  std::vector<std::string> targets;  ///< "sm_90a", "debug".
  uint32_t address_size = 0;         ///< 0 if the module doesn't say.
  std::vector<Item> items;

  /// The definition of that name, else a declaration, else null. Takes linear time.
  const Function* find_function(std::string_view name) const;
  Function* find_function(std::string_view name);
  /// The module-scope variable of that name, or null. Takes linear time.
  const Variable* find_variable(std::string_view name) const;
  /// The `sm_` (or `compute_`) target as written, "sm_90a"; empty if there is none.
  std::string_view architecture() const;
  /// Its number: 90.
  uint32_t sm() const;
};

}  // namespace ptxparse
