// `caller`, `op` and `module` are known only at a launch. Until then, a placeholder stands for each
// among a site's texts.
#pragma once

#include <string>
#include <string_view>

namespace ptxprobe::probes {

/// `field` is the field's name.
inline std::string placeholder(std::string_view field) { return '\0' + std::string(field); }

inline bool is_placeholder(std::string_view text) { return text.starts_with('\0'); }

}  // namespace ptxprobe::probes
