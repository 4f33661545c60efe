// Queries on tree nodes.
#include "ptxparse/ast.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <stdexcept>
#include <unordered_map>
#include <utility>

namespace ptxparse {
namespace {

// In the order of the enumerations.
constexpr std::array<std::string_view, 9> kSpaceNames = {
    "generic", "reg", "sreg", "const", "global", "local", "param", "shared", "tex"};
constexpr std::array<std::string_view, 5> kLinkageNames = {"", "extern", "visible", "weak",
                                                           "common"};

constexpr std::pair<std::string_view, uint32_t> kTypeBits[] = {
    {"b32", 32},     {"b64", 64},    {"f32", 32},    {"u32", 32},    {"s32", 32},    {"u64", 64},
    {"s64", 64},     {"f64", 64},    {"pred", 1},    {"b8", 8},      {"u8", 8},      {"s8", 8},
    {"b16", 16},     {"u16", 16},    {"s16", 16},    {"f16", 16},    {"bf16", 16},   {"b128", 128},
    {"tf32", 32},    {"f16x2", 32},  {"bf16x2", 32}, {"u16x2", 32},  {"s16x2", 32},  {"f32x2", 64},
    {"e4m3", 8},     {"e5m2", 8},    {"e2m3", 6},    {"e3m2", 6},    {"e2m1", 4},    {"ue8m0", 8},
    {"ue4m3", 8},    {"e4m3x2", 16}, {"e5m2x2", 16}, {"e2m3x2", 16}, {"e3m2x2", 16}, {"e2m1x2", 8},
    {"ue8m0x2", 16}, {"e4m3x4", 32}, {"e5m2x4", 32}, {"e2m3x4", 32}, {"e3m2x4", 32}, {"e2m1x4", 16},
    {"s4", 4},       {"u4", 4},      {"s2", 2},      {"u2", 2},      {"b1", 1}};

uint32_t element_bytes(const Variable& variable) {
  // Textures, samplers and surfaces are passed as 64-bit handles.
  const uint32_t bits = variable.type.ends_with("ref") ? 64 : type_bits(variable.type);
  return (bits + 7) / 8 * variable.vector_width;
}

}  // namespace

Component::Component(std::string_view text) {
  if (text.size() > kCapacity) throw std::length_error("an operand's component is too long");
  std::ranges::copy(text, text_.begin());
}

double Operand::as_double() const {
  if (width == 32) return std::bit_cast<float>(static_cast<uint32_t>(value));
  return std::bit_cast<double>(value);
}

bool Instruction::has(std::string_view modifier) const {
  return std::ranges::find(modifiers, modifier) != modifiers.end();
}

std::string Instruction::full_opcode() const {
  std::string text = opcode;
  for (const std::string& modifier : modifiers) text.append(".").append(modifier);
  return text;
}

std::string_view to_string(Space space) { return kSpaceNames[static_cast<size_t>(space)]; }
std::string_view to_string(Linkage linkage) { return kLinkageNames[static_cast<size_t>(linkage)]; }

std::optional<Space> space_from(std::string_view modifier) {
  modifier = modifier.substr(0, modifier.find(':'));
  for (size_t i = 1; i < kSpaceNames.size(); ++i) {
    if (kSpaceNames[i] == modifier) return static_cast<Space>(i);
  }
  return std::nullopt;
}

uint32_t type_bits(std::string_view type) {
  static const std::unordered_map<std::string_view, uint32_t> kBits(std::begin(kTypeBits),
                                                                    std::end(kTypeBits));
  const auto found = kBits.find(type);
  return found == kBits.end() ? 0 : found->second;
}

bool Variable::has_attribute(std::string_view attribute) const {
  return std::ranges::find(attributes, attribute, &Attribute::name) != attributes.end();
}

uint64_t Variable::byte_size() const {
  uint64_t size = element_bytes(*this);
  for (const uint64_t length : dimensions) {
    size *= length == 0 && !initializer.empty() ? initializer[0].elements.size() : length;
  }
  return size;
}

uint32_t Variable::alignment() const {
  return align != 0 ? align : std::max(element_bytes(*this), 1U);
}

const FunctionDirective* Function::directive(std::string_view directive_name) const {
  const auto found = std::ranges::find(directives, directive_name, &FunctionDirective::name);
  return found == directives.end() ? nullptr : &*found;
}

const Function* Module::find_function(std::string_view name) const {
  const Function* declaration = nullptr;
  for (const Item& item : items) {
    const auto* function = std::get_if<Function>(&item);
    if (function == nullptr || function->name != name) continue;
    if (function->is_definition) return function;
    if (declaration == nullptr) declaration = function;
  }
  return declaration;
}

Function* Module::find_function(std::string_view name) {
  return const_cast<Function*>(std::as_const(*this).find_function(name));
}

const Variable* Module::find_variable(std::string_view name) const {
  const Variable* found = nullptr;
  for (const Item& item : items) {
    const auto* variable = std::get_if<Variable>(&item);
    if (variable == nullptr || variable->name != name) continue;
    if (variable->linkage != Linkage::kExtern) return variable;
    if (found == nullptr) found = variable;
  }
  return found;
}

std::string_view Module::architecture() const {
  for (const std::string& target : targets) {
    if (target.starts_with("sm_") || target.starts_with("compute_")) return target;
  }
  return {};
}

uint32_t Module::sm() const {
  const std::string_view target = architecture();
  uint32_t number = 0;
  if (!target.empty()) {
    std::from_chars(target.data() + target.find('_') + 1, target.data() + target.size(), number);
  }
  return number;
}

}  // namespace ptxparse
