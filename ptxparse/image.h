// Finding PTX and machine code in what programs load: cubins, fatbins and host ELF files.
// Bytes are passed as string views, and must outlive whatever is read from them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace ptxparse {

/// A truncated, corrupt or unsupported image.
class ImageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

enum class ImageKind : uint8_t { kUnknown, kPtx, kCubin, kFatbin, kHostElf };

/// Detects the format from the first bytes. Text is kPtx if its first token is a directive.
ImageKind identify(std::string_view bytes);

struct Architecture {
  uint32_t sm = 0;     ///< 90.
  char suffix = '\0';  ///< 'a' (this architecture only), 'f' (its family) or none.

  /// "sm_90a".
  std::string name() const;
  bool operator==(const Architecture&) const = default;
};

enum class EntryKind : uint8_t { kPtx, kCubin, kOther };
enum class Compression : uint8_t { kNone, kLz4, kZstd };

/// One piece of code in an image. Nothing is decompressed until contents() is called.
struct ImageEntry {
  static constexpr size_t kDefaultLimit = size_t{1} << 30;

  EntryKind kind = EntryKind::kOther;
  Architecture architecture;
  Compression compression = Compression::kNone;
  std::string options;       ///< Assembler options recorded with a fatbin entry, or empty.
  std::string identifier;    ///< The source's name, if recorded.
  std::string_view payload;  ///< As stored.
  uint64_t plain_size = 0;   ///< After decompression, as the entry claims.

  /// The plain bytes; PTX comes without trailing NULs. Throws ImageError if they are corrupt or
  /// would exceed `limit`.
  std::string contents(size_t limit = kDefaultLimit) const;
};

/// One module, as PTX and cubins for various architectures.
struct Fatbin {
  std::vector<ImageEntry> entries;
};

/// All the fatbins in `bytes`. PTX text or a cubin gives one with a single entry; a host ELF file
/// without device code gives none. Throws ImageError, also if the entries together would unpack to
/// more than limits.h allows.
std::vector<Fatbin> read_image(std::string_view bytes);

/// The name that a shared library gives itself, or nothing for any other file. Throws ImageError.
std::string_view shared_object_name(std::string_view bytes);

/// A device ELF file. Every member throws ImageError on corrupt input.
class Cubin {
 public:
  struct Section {
    std::string_view name;
    std::string_view bytes;  ///< Empty for a section with no bytes in the file, like .bss.
  };

  explicit Cubin(std::string_view bytes);

  Architecture architecture() const;
  /// Mangled names of the kernels that it defines.
  std::vector<std::string> kernels() const;
  /// The `.text.NAME` section of a kernel or function.
  std::optional<std::string_view> code(std::string_view function) const;
  /// All sections, in file order.
  std::vector<Section> sections() const;
  /// The command line that ptxas recorded, split at blanks: {"-arch", "sm_90", "-m", "64"}.
  /// Empty if there is none.
  std::vector<std::string> assembler_options() const;
  /// The PTX that line information embeds, ready to parse, with its line numbers kept.
  /// Its `.loc`s are recovered from the cubin's line tables. The first, if there are several.
  std::optional<std::string> embedded_ptx() const;
  /// Every embedded module. A cubin linked by nvlink has one for each input.
  std::vector<std::string> embedded_modules() const;

 private:
  std::string_view bytes_;
};

}  // namespace ptxparse
