// Restores the line information of the PTX that a cubin embeds. Internal.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ptxparse/image/elf_file.h"

namespace ptxparse {

/// `ptx`, which came from the section `name`, with `.loc` and `.file` directives worked out from
/// the line tables in `sections`. Every statement stays on its line. If the tables are absent or
/// damaged, or `ptx` doesn't parse, it is returned as it is.
std::string with_source_lines(std::string ptx, std::string_view name,
                              const std::vector<ElfSection>& sections);

}  // namespace ptxparse
