// What the fuzzers run on each input, and the regression test on each saved one. A target returns
// if the input is read or properly refused. Any exception that leaves it is a fault.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

namespace ptxprobe::fuzz {

/// PTX text: parsing, printing, parsing that again, and every analysis of every function.
void ptx(std::string_view input);
/// A fatbin, a cubin or a host ELF file, with its embedded PTX and manifests; or a bare manifest.
void image(std::string_view input);
/// Machine instructions as nvdisasm prints them, one to a line: reading and lifting them.
void listing(std::string_view input);
/// A spec, or the text of `-e` if it starts with "at:": loading, specialising, and its reports.
void spec(std::string_view input);
/// A byte that chooses the format and how to take the rest, then a trace: `ptxprobe report`.
void trace(std::string_view input);

inline void require(bool holds, const char* promise) {
  if (!holds) throw std::logic_error(std::string("broken: ") + promise);
}

}  // namespace ptxprobe::fuzz
