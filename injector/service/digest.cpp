#include "injector/service/digest.h"

#include <fmt/ranges.h>
#include <link.h>
#include <llvm/Support/BLAKE3.h>

#include <algorithm>
#include <cstring>
#include <span>

namespace ptxprobe::injector {
namespace {

std::string_view build_id_in(std::string_view notes, size_t alignment) {
  const auto aligned = [&](size_t at) { return (at + alignment - 1) / alignment * alignment; };
  for (size_t at = 0; at + sizeof(Elf64_Nhdr) <= notes.size();) {
    Elf64_Nhdr note{};
    std::memcpy(&note, &notes[at], sizeof note);
    const size_t body = aligned(at + sizeof note + note.n_namesz);
    if (note.n_type == NT_GNU_BUILD_ID && notes.substr(at + sizeof note).starts_with("GNU")) {
      return notes.substr(body, note.n_descsz);
    }
    at = aligned(body + note.n_descsz);
  }
  return {};
}

int read_build_id(dl_phdr_info* program, size_t /*size*/, void* result) {
  auto& id = *static_cast<std::string_view*>(result);
  for (const Elf64_Phdr& segment : std::span(program->dlpi_phdr, program->dlpi_phnum)) {
    if (segment.p_type != PT_NOTE || !id.empty()) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers.
    const auto* notes = reinterpret_cast<const char*>(program->dlpi_addr + segment.p_vaddr);
    id = build_id_in({notes, segment.p_memsz}, std::max<size_t>(segment.p_align, 4));
  }
  return 1;  // The program comes first; the rest are its libraries.
}

}  // namespace

Digest& Digest::add(std::string_view bytes) {
  llvm::BLAKE3 hasher;
  hasher.update(hash_);
  hasher.update(llvm::StringRef(bytes));
  hash_ = hasher.final();
  return *this;
}

Digest& Digest::add(uint64_t number) { return add(std::to_string(number)); }

std::string Digest::hex() const { return fmt::format("{:02x}", fmt::join(hash_, "")); }

std::string_view own_build_id() {
  std::string_view id;
  dl_iterate_phdr(read_build_id, &id);
  return id;
}

}  // namespace ptxprobe::injector
