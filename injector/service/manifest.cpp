#include "injector/service/manifest.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "injector/analysis/slice.h"
#include "ptxparse/builder.h"
#include "ptxparse/image.h"
#include "ptxparse/image/elf_file.h"
#include "ptxparse/parser.h"

// Users store manifests, so the members' names below are part of the format.

// JSON cannot tell a signed integer from an unsigned one and has no NaN, so numbers carry a tag.
template <>
struct nlohmann::adl_serializer<ptxprobe::abi::Value> {
  static void to_json(json& out, const ptxprobe::abi::Value& value) {
    if (const auto* flag = std::get_if<bool>(&value)) out = *flag;
    if (const auto* text = std::get_if<std::string>(&value)) out = *text;
    if (const auto* number = std::get_if<int64_t>(&value)) out["s64"] = *number;
    if (const auto* number = std::get_if<uint64_t>(&value)) out["u64"] = *number;
    if (const auto* number = std::get_if<double>(&value)) {
      out["f64_bits"] = std::bit_cast<uint64_t>(*number);
    }
  }

  static void from_json(const json& in, ptxprobe::abi::Value& value) {
    if (in.is_null()) {
      value = std::monostate();
    } else if (in.is_boolean()) {
      value = in.get<bool>();
    } else if (in.is_string()) {
      value = in.get<std::string>();
    } else if (in.contains("s64")) {
      value = in.at("s64").get<int64_t>();
    } else if (in.contains("u64")) {
      value = in.at("u64").get<uint64_t>();
    } else {
      value = std::bit_cast<double>(in.at("f64_bits").get<uint64_t>());
    }
  }
};

namespace ptxprobe::abi {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Capture, constant, words, is_list, choices, names)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Frame, file, line, is_user, is_device)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(InlineChain, frames, is_guess)

/// As NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE for the members in parentheses. The others were added to
/// the format later, and keep their defaults where a manifest lacks them.
#define EACH_OF(action, ...) NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(action, __VA_ARGS__))
#define UNWRAP(...) __VA_ARGS__
#define DEFINE_EXTENDED_TYPE(Type, required, ...)                                \
  void to_json(nlohmann::json& nlohmann_json_j, const Type& nlohmann_json_t) {   \
    EACH_OF(NLOHMANN_JSON_TO, UNWRAP required, __VA_ARGS__)                      \
  }                                                                              \
  void from_json(const nlohmann::json& nlohmann_json_j, Type& nlohmann_json_t) { \
    static const Type nlohmann_json_default_obj;                                 \
    EACH_OF(NLOHMANN_JSON_FROM, UNWRAP required)                                 \
    EACH_OF(NLOHMANN_JSON_FROM_WITH_DEFAULT, __VA_ARGS__)                        \
  }

DEFINE_EXTENDED_TYPE(Site, (probe, id, function, opcode, ptx_line, file, line, at), is_lifted, pc,
                     machine_opcode, chain)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Emitter, site, captures)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Contribution, aggregate, reduction, type, cell, constant, count)
DEFINE_EXTENDED_TYPE(Group, (probe, key, firings_cell, contributions), chain, opcode)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ProbeCounter, probe, cell)
DEFINE_EXTENDED_TYPE(CellCounts,
                     (integer_sums, float_sums, maxima, slots, slot_cells, scratch_bytes), shards,
                     checks)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CheckSite, site, role, location, file, line, inputs, space, name,
                                   loop)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CheckTable, probe, check, sites)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ParameterWord, argument, offset)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CheckNeeds, checks, extents, table, written, writes_elsewhere,
                                   hides_values)
DEFINE_EXTENDED_TYPE(SiteTable,
                     (kernel, probes, sites, emitters, groups, event_counters, overflow_counters,
                      unclosed_counters, cells),
                     chains, checks)
DEFINE_EXTENDED_TYPE(TextTest, (relation, text), subject)
}  // namespace ptxprobe::abi

namespace ptxprobe::probes {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SpecSource, name, text, is_inline)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(UserFunction, name, result, parameters)
}  // namespace ptxprobe::probes

namespace ptxprobe::injector {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TwinInfo, original, name, parameter_count, context_offset, table,
                                   warnings, has_dynamic_stack)

namespace {

using nlohmann::json;

/// FNV-1a, which unlike std::hash is the same in every build.
uint64_t hash(std::string_view bytes, uint64_t state = 0xcbf29ce484222325) {
  for (const unsigned char byte : bytes) state = (state ^ byte) * 0x100000001b3;
  return state;
}

std::string dump(const json& node) {
  return node.dump(-1, ' ', false, json::error_handler_t::replace);
}

/// "{1, 22, 255}".
std::string braced_bytes(std::string_view bytes) {
  constexpr size_t kLongest = std::size("255, ") - 1;
  std::array<std::array<char, kLongest>, 256> spellings{};
  std::array<uint8_t, 256> lengths{};
  for (size_t byte = 0; byte < spellings.size(); ++byte) {
    lengths[byte] = fmt::format_to_n(spellings[byte].data(), kLongest, "{}, ", byte).size;
  }
  std::string text(kLongest * bytes.size() + 2, '{');
  size_t end = 1;
  for (const unsigned char byte : bytes) {
    // Copying a fixed length takes neither a call nor a branch.
    std::memcpy(&text[end], spellings[byte].data(), kLongest);
    end += lengths[byte];
  }
  text.resize(bytes.empty() ? end : end - 2);
  text += '}';
  return text;
}

/// The format has no floats, and converting a large one to an integer is undefined behaviour.
void reject_floats(const json& root) {
  for (std::vector<const json*> pending = {&root}; !pending.empty();) {
    const json& node = *pending.back();
    pending.pop_back();
    if (node.is_number_float()) {
      throw std::runtime_error("the manifest is malformed: a number is no 64-bit integer");
    }
    if (!node.is_structured()) continue;
    for (const json& element : node) pending.push_back(&element);
  }
}

void expect_version(const json& root, const char* key, uint32_t expected) {
  // Read as a number first: printing any other value would recurse as deep as it is nested.
  if (const auto found = root.at(key).get<uint64_t>(); found != expected) {
    throw std::runtime_error(
        fmt::format("the manifest has {} version {} and this ptxprobe reads {}; rewrite the module",
                    key, found, expected));
  }
}

/// A variable's symbol points at its initial value.
std::vector<Manifest> manifests_in_cubin(std::string_view cubin) {
  const std::vector<ptxparse::ElfSection> sections = ptxparse::read_elf_sections(cubin);
  const auto bytes_of = [&](size_t section) {
    if (section >= sections.size()) throw ptxparse::ImageError("the cubin's symbols are corrupt");
    return sections[section].bytes;
  };
  std::vector<Manifest> found;
  size_t unread = cubin.size();
  for (const auto& [symbol, name] : ptxparse::read_elf_symbols(sections)) {
    if (!name.starts_with(kManifestPrefix) || symbol.st_shndx == SHN_UNDEF) continue;
    const std::string_view text =
        ptxparse::slice(bytes_of(symbol.st_shndx), symbol.st_value, symbol.st_size, name);
    if (text.size() > unread) throw ptxparse::ImageError("the cubin's manifests overlap");
    unread -= text.size();
    found.push_back(read_manifest(text));
  }
  return found;
}

}  // namespace

probes::Spec spec_of(const Manifest& manifest) {
  const auto recall = [&](const std::string& code, const std::vector<std::string>& names) {
    const auto found = manifest.code.find(code);
    if (found == manifest.code.end()) throw probes::CodeError(0, 0, "the manifest lacks this code");
    std::vector<probes::UserFunction> functions;
    for (const std::string& name : names) {
      const auto function = std::ranges::find(found->second, name, &probes::UserFunction::name);
      if (function != found->second.end()) functions.push_back(*function);
    }
    return functions;
  };
  return probes::load_specs(manifest.sources, manifest.overrides, recall);
}

std::string write_manifest(const Manifest& manifest) {
  json root;
  root["format"] = kManifestFormat;
  root["abi"] = abi::kVersion;
  root["sources"] = manifest.sources;
  root["params"] = manifest.overrides.params;
  if (manifest.overrides.sample) root["sample"] = *manifest.overrides.sample;
  if (!manifest.code.empty()) root["code"] = manifest.code;
  root["twins"] = json::array();

  // Append one twin at a time, since a tree of them all takes many times their text. "twins" is the
  // last key.
  constexpr std::string_view kClosing = "]}";
  std::string text = dump(root);
  text.resize(text.size() - kClosing.size());
  for (const TwinInfo& twin : manifest.twins) {
    json node = twin;
    if (twin.needs.any())
      node[twin.needs.phase ? "phase_tests" : "text_tests"] = twin.needs.text_tests;
    if (twin.needs.checks.checks != 0) node["check_needs"] = twin.needs.checks;
    if (!twin.gaps.empty()) node["gaps"] = twin.gaps;
    if (text.back() != '[') text += ',';
    text += dump(node);
  }
  text += kClosing;
  return text;
}

Manifest read_manifest(std::string_view text) try {
  const json root = json::parse(text);
  reject_floats(root);
  expect_version(root, "format", kManifestFormat);
  expect_version(root, "abi", abi::kVersion);
  Manifest manifest;
  root.at("sources").get_to(manifest.sources);
  root.at("params").get_to(manifest.overrides.params);
  if (root.contains("sample")) manifest.overrides.sample = root.at("sample").get<uint32_t>();
  root.at("twins").get_to(manifest.twins);
  for (size_t i = 0; i < manifest.twins.size(); ++i) {
    const json& twin = root.at("twins").at(i);
    if (twin.contains("gaps")) twin.at("gaps").get_to(manifest.twins[i].gaps);
    abi::LaunchNeeds& needs = manifest.twins[i].needs;
    needs.checks = twin.value("check_needs", needs.checks);
    needs.phase = twin.contains("phase_tests");
    needs.text_tests = twin.value(needs.phase ? "phase_tests" : "text_tests", needs.text_tests);
    if (needs.text_tests.size() > abi::kMaxTextTests) {
      throw std::runtime_error("the manifest is malformed: a twin has too many tests of `phase`");
    }
  }
  if (root.contains("code")) root.at("code").get_to(manifest.code);
  return manifest;
} catch (const json::exception& error) {
  throw std::runtime_error(fmt::format("the manifest is malformed: {}", error.what()));
}

std::string pack_table(const abi::SiteTable& table) {
  std::string bytes;
  json::to_msgpack(table, bytes);
  return bytes;
}

abi::SiteTable unpack_table(std::string_view bytes) {
  return json::from_msgpack(bytes).get<abi::SiteTable>();
}

void embed_manifest(ptxparse::Module& module, std::string_view text, std::string_view module_text) {
  const std::string name = fmt::format("{}{:016x}", kManifestPrefix, hash(text, hash(module_text)));
  ptxparse::Variable array = ptxparse::make_bytes(ptxparse::Space::kGlobal, name, text.size(), 1);
  array.linkage = ptxparse::Linkage::kVisible;
  // One node for all the bytes, of which there may be tens of millions.
  array.initializer.push_back({.kind = ptxparse::OperandKind::kName, .name = braced_bytes(text)});
  module.items.emplace_back(std::move(array));
}

const ptxparse::Variable* find_manifest(const ptxparse::Module& module) {
  for (const ptxparse::Variable* variable : items_of<ptxparse::Variable>(module)) {
    if (variable->name.starts_with(kManifestPrefix)) return variable;
  }
  return nullptr;
}

std::string manifest_text(const ptxparse::Variable& array) {
  std::string text;
  for (const ptxparse::Operand& root : array.initializer) {
    for (const ptxparse::Operand& byte : root.elements) text += static_cast<char>(byte.value);
  }
  return text;
}

std::vector<Manifest> find_manifests(std::string_view code) {
  if (code.find(kManifestPrefix) == std::string_view::npos) return {};
  if (ptxparse::identify(code) == ptxparse::ImageKind::kCubin) return manifests_in_cubin(code);
  const ptxparse::Module module = ptxparse::parse(code);
  const ptxparse::Variable* array = find_manifest(module);
  if (array == nullptr) return {};
  return {read_manifest(manifest_text(*array))};
}

}  // namespace ptxprobe::injector
