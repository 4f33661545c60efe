// Everything that a cubin says about one of its kernels, besides what the instructions mean.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ptxparse/ast.h"
#include "ptxparse/image.h"

namespace ptxparse {

/// Views point into the cubin. Offsets of instructions count bytes from the start of `code`.
struct CubinKernel {
  struct Parameter {
    uint32_t offset = 0;  ///< From the first parameter's start.
    uint32_t bytes = 0;

    bool operator==(const Parameter&) const = default;
  };
  /// An address that the driver fills in when it loads the module.
  struct Relocation {
    uint32_t symbol = 0;  ///< An index into `symbols`.
    int64_t addend = 0;
  };
  enum class SymbolKind : uint8_t { kOther, kGlobal, kConstant, kExternalFunction };
  struct Symbol {
    SymbolKind kind = SymbolKind::kOther;
    std::string_view name;
    uint64_t offset = 0;  ///< In its section, which for a constant is bank 3.
    uint64_t bytes = 0;
    bool is_managed = false;
    std::string_view initial;                  ///< Empty if it starts as zeros.
    std::map<uint64_t, Relocation> addresses;  ///< Inside `initial`, by offset.
  };
  /// A source line, and the calls that it was inlined through, outermost first.
  using Frames = std::vector<SourcePoint>;

  std::string name;
  Architecture architecture;
  std::string_view code;
  bool has_code_relocations = false;  ///< As after a link of relocatable code.
  /// The functions that ptxas put behind the kernel, by the last part of their names.
  std::map<uint32_t, std::string_view> subroutines;

  uint32_t parameter_base = 0;  ///< Where the parameters start in constant bank 0.
  std::vector<Parameter> parameters;
  uint32_t registers = 0;
  uint32_t stack_bytes = 0;
  std::optional<uint32_t> shared_bytes;  ///< Static ones, including any that are reserved.
  /// `.maxntid`, `.reqntid` and those for clusters.
  std::vector<FunctionDirective> directives;
  /// The ids of attributes that this reader does not know to be harmless.
  std::vector<uint32_t> unknown_attributes;

  /// For each shuffle, vote or `__syncwarp` of the source: all ones for the whole warp, or else a
  /// register's class in the top byte and its number in the lowest.
  std::map<uint32_t, uint32_t> member_masks;
  std::map<uint32_t, std::vector<uint32_t>> jump_tables;  ///< By the offset of the branch.

  std::string_view literals;                 ///< Bank 2: the kernel's own constants.
  std::map<uint64_t, Relocation> addresses;  ///< Bank 4, by offset.
  std::vector<Symbol> symbols;               ///< Of the whole module.

  std::vector<std::string> files;    ///< For `.file` directives, by a SourcePoint's `file`.
  std::map<uint32_t, Frames> lines;  ///< Each holds up to the next. Empty without `-lineinfo`.
};

/// Nothing if the cubin has no such kernel. Throws ImageError.
std::optional<CubinKernel> read_cubin_kernel(std::string_view cubin, std::string_view kernel);

}  // namespace ptxparse
