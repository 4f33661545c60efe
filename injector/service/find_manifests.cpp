// Getting manifests back out of PTX text and out of machine code.
#include "injector/service/manifest.h"
#include "ptxparse/image.h"
#include "ptxparse/image/elf_file.h"
#include "ptxparse/parser.h"

namespace ptxprobe::injector {
namespace {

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

std::vector<Manifest> find_manifests(std::string_view code) {
  if (code.find(kManifestPrefix) == std::string_view::npos) return {};
  if (ptxparse::identify(code) == ptxparse::ImageKind::kCubin) return manifests_in_cubin(code);
  const ptxparse::Module module = ptxparse::parse(code);
  const ptxparse::Variable* array = find_manifest(module);
  if (array == nullptr) return {};
  return {read_manifest(manifest_text(*array))};
}

}  // namespace ptxprobe::injector
