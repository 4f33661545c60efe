#include "injector/service/manifest.h"

#include <fmt/core.h>
#include <fmt/format.h>
#include <zstd.h>

#include <algorithm>
#include <bit>
#include <memory>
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
DEFINE_EXTENDED_TYPE(Group, (probe, key, firings_cell, contributions), chain, opcode, common_cell)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ProbeCounter, probe, cell)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ShardedRow, first_slot, slots, key_words, integer_end, float_end,
                                   end, overflow_cell)
DEFINE_EXTENDED_TYPE(CellCounts,
                     (integer_sums, float_sums, maxima, slots, slot_cells, scratch_bytes), shards,
                     checks, sharded_row)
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

/// Writes a JSON object a member at a time, and an array an element at a time, since a tree of them
/// all takes many times their text.
class ObjectWriter {
 public:
  explicit ObjectWriter(std::string& text) : text_(text) { text_ += '{'; }
  void end() { text_ += '}'; }

  /// Its value has to follow.
  void begin(const char* key) {
    text_ += fmt::format("{}\"{}\":", text_.back() != '{' ? "," : "", key);
  }
  void add(const char* key, const json& value) {
    begin(key);
    text_ += dump(value);
  }
  void add_each(const char* key, const auto& elements, const auto& write) {
    begin(key);
    text_ += '[';
    for (const auto& element : elements) {
      if (text_.back() != '[') text_ += ',';
      write(element);
    }
    text_ += ']';
  }
  void add_each(const char* key, const auto& elements) {
    add_each(key, elements, [&](const json& element) { text_ += dump(element); });
  }

 private:
  std::string& text_;
};

void write_table(std::string& text, const abi::SiteTable& table) {
  ObjectWriter out(text);
  out.add("kernel", table.kernel);
  out.add("probes", table.probes);
  out.add_each("sites", table.sites);
  out.add_each("emitters", table.emitters);
  out.add_each("groups", table.groups);
  out.add("event_counters", table.event_counters);
  out.add("overflow_counters", table.overflow_counters);
  out.add("unclosed_counters", table.unclosed_counters);
  out.add("cells", table.cells);
  out.add_each("chains", table.chains);
  out.add_each("checks", table.checks);
  out.end();
}

void write_twin(std::string& text, const TwinInfo& twin) {
  ObjectWriter out(text);
  out.add("original", twin.original);
  out.add("name", twin.name);
  out.add("parameter_count", twin.parameter_count);
  out.add("context_offset", twin.context_offset);
  out.add("warnings", twin.warnings);
  out.add("has_dynamic_stack", twin.has_dynamic_stack);
  if (twin.needs.any())
    out.add(twin.needs.phase ? "phase_tests" : "text_tests", twin.needs.text_tests);
  if (twin.needs.checks.checks != 0) out.add("check_needs", twin.needs.checks);
  if (!twin.gaps.empty()) out.add("gaps", twin.gaps);
  out.begin("table");
  write_table(text, twin.table);
  out.end();
}

/// So that a small file cannot ask for much memory. A text that shrinks more is stored as it is.
constexpr uint64_t kMostCompression = 4096;

std::string compress(std::string_view text) {
  constexpr int kLevel = 9;
  const size_t room = ZSTD_compressBound(text.size());
  const auto packed = std::make_unique_for_overwrite<char[]>(room);  // Little of it is touched.
  const size_t size = ZSTD_compress(packed.get(), room, text.data(), text.size(), kLevel);
  if (ZSTD_isError(size) != 0) throw std::runtime_error(ZSTD_getErrorName(size));
  return text.size() / kMostCompression < size ? std::string(packed.get(), size)
                                               : std::string(text);
}

std::string text_in(std::string_view stored) {
  if (stored.starts_with('{')) return std::string(stored);
  const uint64_t size = ZSTD_getFrameContentSize(stored.data(), stored.size());
  std::string text(size / kMostCompression < stored.size() ? size : 0, '\0');
  if (ZSTD_decompress(text.data(), text.size(), stored.data(), stored.size()) != text.size())
    throw std::runtime_error("the manifest is malformed: it cannot be decompressed");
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

void expect_version(const json& root, const char* key, uint32_t oldest, uint32_t expected) {
  // Read as a number first: printing any other value would recurse as deep as it is nested.
  if (const auto found = root.at(key).get<uint64_t>(); found < oldest || found > expected) {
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
    found.push_back(read_manifest(text_in(text)));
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
  // Room that stays unused takes no memory, whereas growing holds the text twice.
  constexpr size_t kAmpleSiteBytes = 1024;
  size_t sites = 0;
  for (const TwinInfo& twin : manifest.twins) sites += twin.table.sites.size();
  std::string text;
  text.reserve(kAmpleSiteBytes * sites);
  ObjectWriter out(text);
  out.add("format", kManifestFormat);
  out.add("abi", abi::kVersion);
  out.add("sources", manifest.sources);
  out.add("params", manifest.overrides.params);
  if (manifest.overrides.sample) out.add("sample", *manifest.overrides.sample);
  if (!manifest.code.empty()) out.add("code", manifest.code);
  out.add_each("twins", manifest.twins, [&](const TwinInfo& twin) { write_twin(text, twin); });
  out.end();
  return text;
}

Manifest read_manifest(std::string_view text) try {
  const json root = json::parse(text);
  reject_floats(root);
  expect_version(root, "format", 1, kManifestFormat);
  expect_version(root, "abi", 1, abi::kVersion);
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

void embed_manifest(ptxparse::Module& module, std::string_view text, std::string_view module_text) {
  const std::string name = fmt::format("{}{:016x}", kManifestPrefix, hash(text, hash(module_text)));
  const std::string stored = compress(text);
  const std::vector<uint8_t> bytes(stored.begin(), stored.end());
  ptxparse::Variable array = ptxparse::make_bytes(ptxparse::Space::kGlobal, name, bytes.size(), 1);
  array.linkage = ptxparse::Linkage::kVisible;
  // One node for all the bytes, of which there may be millions.
  array.initializer.push_back(
      {.kind = ptxparse::OperandKind::kName, .name = fmt::format("{{{}}}", fmt::join(bytes, ","))});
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
  return text_in(text);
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
