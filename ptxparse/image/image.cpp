// Identifies images, and reads fatbins. The fatbin layout is not documented, so every field
// is checked before it is trusted.
#include <fmt/core.h>
#include <lz4.h>
#include <zstd.h>

#include <algorithm>
#include <charconv>

#include "ptxparse/grammar.h"
#include "ptxparse/image.h"
#include "ptxparse/image/elf_file.h"
#include "ptxparse/limits.h"

namespace ptxparse {
namespace {

constexpr std::string_view kFatbinMagic = "\x50\xED\x55\xBA";

struct FatbinHeader {
  uint32_t magic;
  uint16_t version;
  uint16_t header_size;
  uint64_t size;  ///< Of the entries that follow.
};

/// A string inside an entry's header; the offset counts from the entry's start.
struct StringField {
  uint32_t offset;
  uint32_t size;
};

struct EntryHeader {
  uint16_t kind;
  uint16_t version;
  uint32_t header_size;
  uint64_t padded_size;
  uint32_t compressed_size;
  uint32_t options_at;  ///< Where a StringField lies, or 0.
  uint32_t code_version;
  uint32_t sm;
  StringField identifier;
  uint64_t flags;
  uint64_t reserved;
  uint64_t plain_size;
};
static_assert(sizeof(EntryHeader) == 64);

constexpr uint16_t kPtxEntry = 1;
constexpr uint16_t kCubinEntry = 2;
constexpr uint64_t kLz4Flag = 0x2000;
constexpr uint64_t kZstdFlag = 0x8000;
constexpr uint64_t kSpecificFlag = 0x100000;
constexpr uint64_t kFamilyFlag = 0x200000;

std::string read_string(std::string_view header, StringField field) {
  if (field.size == 0) return {};
  const std::string_view text = slice(header, field.offset, field.size, "a fatbin entry's string");
  return std::string(text.substr(0, text.find('\0')));
}

/// Takes one entry off the front of `rest`.
ImageEntry take_entry(std::string_view& rest) {
  const auto header = read_at<EntryHeader>(rest, 0, "a fatbin entry's header");
  if (header.header_size < sizeof(header)) {
    throw ImageError("the fatbin is corrupt: an entry's header is too short");
  }
  ImageEntry entry;
  entry.payload = slice(rest, header.header_size, header.padded_size, "a fatbin entry");
  const std::string_view header_bytes = rest.substr(0, header.header_size);
  rest.remove_prefix(header.header_size + header.padded_size);

  if (header.kind == kPtxEntry) entry.kind = EntryKind::kPtx;
  if (header.kind == kCubinEntry) entry.kind = EntryKind::kCubin;
  entry.architecture.sm = header.sm;
  if ((header.flags & kSpecificFlag) != 0) entry.architecture.suffix = 'a';
  if ((header.flags & kFamilyFlag) != 0) entry.architecture.suffix = 'f';
  if ((header.flags & kLz4Flag) != 0) entry.compression = Compression::kLz4;
  if ((header.flags & kZstdFlag) != 0) entry.compression = Compression::kZstd;
  entry.plain_size = entry.payload.size();
  if (entry.compression != Compression::kNone) {
    entry.payload = slice(entry.payload, 0, header.compressed_size, "a compressed fatbin entry");
    entry.plain_size = header.plain_size;
  }
  entry.identifier = read_string(header_bytes, header.identifier);
  // In a cubin's entry the same field holds attributes, not text.
  if (entry.kind == EntryKind::kPtx && header.options_at != 0) {
    entry.options = read_string(
        header_bytes, read_at<StringField>(header_bytes, header.options_at, "an entry's options"));
  }
  return entry;
}

/// The linker lays fatbins end to end, with zeros between them for alignment.
void read_fatbins(std::string_view bytes, std::vector<Fatbin>& fatbins) {
  for (size_t at = bytes.find_first_not_of('\0'); at != std::string_view::npos;) {
    if (!bytes.substr(at).starts_with(kFatbinMagic)) {
      throw ImageError(fmt::format("the image is corrupt: no fatbin starts at offset {}", at));
    }
    const auto header = read_at<FatbinHeader>(bytes, at, "a fatbin's header");
    if (header.header_size < sizeof(header)) {
      throw ImageError("the fatbin is corrupt: its header is too short");
    }
    std::string_view rest = slice(bytes, at + header.header_size, header.size, "a fatbin");
    Fatbin& fatbin = fatbins.emplace_back();
    while (!rest.empty()) fatbin.entries.push_back(take_entry(rest));
    at = bytes.find_first_not_of('\0', at + header.header_size + header.size);
  }
}

bool opens_with_directive(std::string_view text) {
  try {
    return Lexer(text).at(TokenKind::kDotted);
  } catch (const ParseError&) {
    return false;
  }
}

/// The architecture in `.target`. Zero if the header is malformed, which parse() will report.
Architecture ptx_architecture(std::string_view text) {
  constexpr int kHeaderTokens = 16;
  try {
    Lexer lexer(text);
    for (int i = 0; i < kHeaderTokens; ++i) {
      const std::string_view word = lexer.take().text;
      if (!word.starts_with("sm_") && !word.starts_with("compute_")) continue;
      Architecture architecture;
      const char* last = word.data() + word.size();
      const char* stop =
          std::from_chars(word.data() + word.find('_') + 1, last, architecture.sm).ptr;
      if (stop != last) architecture.suffix = *stop;
      return architecture;
    }
    return {};
  } catch (const ParseError&) {
    return {};
  }
}

std::vector<Fatbin> lone_entry(EntryKind kind, Architecture architecture, std::string_view bytes) {
  const ImageEntry entry{
      .kind = kind, .architecture = architecture, .payload = bytes, .plain_size = bytes.size()};
  return {Fatbin{{entry}}};
}

void check_unpacked_size(const std::vector<Fatbin>& fatbins, size_t image_size) {
  const uint64_t limit = kMaxUnpackedBytes + kMaxUnpackedRatio * image_size;
  uint64_t total = 0;
  for (const Fatbin& fatbin : fatbins) {
    for (const ImageEntry& entry : fatbin.entries) {
      if (entry.plain_size > limit - total) {
        throw ImageError(fmt::format(
            "the entries would unpack to more than {} MiB, the limit for an image of this size",
            limit >> 20));
      }
      total += entry.plain_size;
    }
  }
}

/// Whether `packed` can expand to `size`. Checked first, so that a corrupt entry allocates nothing.
bool can_expand_to(Compression compression, std::string_view packed, uint64_t size) {
  // An LZ4 byte stands for at most 255, and a zstd block of four bytes for 128 KiB.
  if (compression == Compression::kLz4) return size / 255 <= packed.size();
  if (size / 32768 > packed.size()) return false;
  const bool is_one_frame =
      ZSTD_findFrameCompressedSize(packed.data(), packed.size()) == packed.size();
  const uint64_t stated = ZSTD_getFrameContentSize(packed.data(), packed.size());
  return stated != ZSTD_CONTENTSIZE_ERROR &&
         (!is_one_frame || stated == ZSTD_CONTENTSIZE_UNKNOWN || stated == size);
}

bool decompress(Compression compression, std::string_view packed, uint64_t plain_size,
                std::string& plain) {
  if (!can_expand_to(compression, packed, plain_size)) return false;
  plain.resize(plain_size);
  if (compression == Compression::kZstd) {
    // An error code is never a possible size.
    return ZSTD_decompress(plain.data(), plain.size(), packed.data(), packed.size()) ==
           plain.size();
  }
  if (std::max(packed.size(), plain.size()) > LZ4_MAX_INPUT_SIZE) return false;
  const int size = static_cast<int>(plain.size());
  return LZ4_decompress_safe(packed.data(), plain.data(), static_cast<int>(packed.size()), size) ==
         size;
}

}  // namespace

std::string Architecture::name() const {
  std::string text = "sm_" + std::to_string(sm);
  if (suffix != '\0') text += suffix;
  return text;
}

std::string ImageEntry::contents(size_t limit) const {
  if (plain_size > limit) {
    throw ImageError(fmt::format("the {} would take {} bytes, over the limit of {}",
                                 kind == EntryKind::kPtx ? "PTX" : architecture.name() + " entry",
                                 plain_size, limit));
  }
  std::string plain;
  if (compression == Compression::kNone) {
    plain = payload;
  } else if (!decompress(compression, payload, plain_size, plain)) {
    throw ImageError(fmt::format("the {} entry is corrupt: its {} data does not give {} bytes",
                                 architecture.name(),
                                 compression == Compression::kZstd ? "zstd" : "LZ4", plain_size));
  }
  if (kind == EntryKind::kPtx) plain.resize(plain.find_last_not_of('\0') + 1);
  return plain;
}

ImageKind identify(std::string_view bytes) {
  if (bytes.starts_with(kFatbinMagic)) return ImageKind::kFatbin;
  if (bytes.starts_with(ELFMAG)) {
    constexpr size_t kMachineAt = offsetof(Elf64_Ehdr, e_machine);
    const bool is_cuda = bytes.size() >= kMachineAt + sizeof(Elf64_Half) &&
                         read_at<Elf64_Half>(bytes, kMachineAt, "the ELF header") == EM_CUDA;
    return is_cuda ? ImageKind::kCubin : ImageKind::kHostElf;
  }
  return opens_with_directive(bytes) ? ImageKind::kPtx : ImageKind::kUnknown;
}

std::vector<Fatbin> read_image(std::string_view bytes) {
  std::vector<Fatbin> fatbins;
  switch (identify(bytes)) {
    case ImageKind::kPtx: return lone_entry(EntryKind::kPtx, ptx_architecture(bytes), bytes);
    case ImageKind::kCubin:
      return lone_entry(EntryKind::kCubin, Cubin(bytes).architecture(), bytes);
    case ImageKind::kFatbin: read_fatbins(bytes, fatbins); break;
    case ImageKind::kHostElf:
      for (const ElfSection& section : read_elf_sections(bytes)) {
        if (section.name == ".nv_fatbin" || section.name == "__nv_relfatbin") {
          read_fatbins(section.bytes, fatbins);
        }
      }
      break;
    case ImageKind::kUnknown:
      throw ImageError("this is not PTX text, a cubin, a fatbin or an ELF file");
  }
  check_unpacked_size(fatbins, bytes.size());
  return fatbins;
}

std::string_view shared_object_name(std::string_view bytes) {
  if (identify(bytes) != ImageKind::kHostElf) return {};
  const std::vector<ElfSection> sections = read_elf_sections(bytes);
  for (const ElfSection& section : sections) {
    if (section.header.sh_type != SHT_DYNAMIC || section.header.sh_link >= sections.size())
      continue;
    for (uint64_t at = 0; at < section.bytes.size(); at += sizeof(Elf64_Dyn)) {
      const auto entry = read_at<Elf64_Dyn>(section.bytes, at, "a dynamic entry");
      if (entry.d_tag == DT_SONAME)
        return string_at(sections[section.header.sh_link].bytes, entry.d_un.d_val);
    }
  }
  return {};
}

}  // namespace ptxparse
