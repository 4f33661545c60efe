// Messages on stderr, and colour where the output is a terminal.
#pragma once

#include <string>
#include <string_view>

namespace ptxprobe {

/// Whether `fd` is a terminal, and not a dumb one.
bool takes_escapes(int fd);

/// The same, unless NO_COLOR is set.
bool takes_colour(int fd);

/// Whole lines of the text report, or notices, with colour on headings, bars, warnings and errors.
/// It goes by how a line starts, which users' text never decides.
std::string coloured(std::string_view lines);

/// Prints "ptxprobe: MESSAGE" on stderr as one printable line.
void print_notice(std::string_view message);

/// The same for whole lines, with nothing put before them.
void print_lines(std::string_view lines);

/// Print "ptxprobe: error: MESSAGE" or "ptxprobe: warning: MESSAGE", which may have several lines.
void print_error(std::string_view message);
void print_warning(std::string_view message);

}  // namespace ptxprobe
