// What only a terminal gets.
#pragma once

#include <string>
#include <string_view>

namespace ptxprobe::cli {

/// Whether `fd` is a terminal, and not a dumb one.
bool takes_escapes(int fd);

/// The same, unless NO_COLOR is set.
bool takes_colour(int fd);

/// Whole lines of the text report, or notices, with colour on headings, bars, warnings and errors.
/// It goes by how a line starts, which users' text never decides.
std::string coloured(std::string_view lines);

}  // namespace ptxprobe::cli
