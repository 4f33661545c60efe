// What counts as the user's own code: all that lies outside the frameworks, installed packages, and
// the system.
#pragma once

#include <string_view>

#include "runtime/abi/call_stack.h"

namespace ptxprobe::session {

/// A file of any language.
bool is_user_source(std::string_view path);
bool is_user_python(const abi::Frame& frame);
/// A program or a library.
bool is_user_object(std::string_view path);

}  // namespace ptxprobe::session
