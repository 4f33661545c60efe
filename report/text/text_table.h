// Tables and histograms as lines of text. All that they hold is made printable.
#pragma once

#include <string>
#include <string_view>

#include "report/text/source_lines.h"
#include "results/probe_tables.h"

namespace ptxprobe::report {

/// The headings and rows, aligned and after `indent` and two spaces. With `sources`, a last column
/// has each row's source line.
std::string rows_text(const Table& table, SourceLines* sources = nullptr,
                      const std::string& indent = "");

/// The lines that follow the rows: how many were left out, and the notes. `noun` names a row.
std::string notes_text(const Table& table, std::string_view noun = "row");

/// A table that stands alone, after a blank line and its title. Empty if it has columns but no
/// rows.
std::string section_text(const Table& table, SourceLines& sources);

/// The name, the `label`, and a bar for each bucket.
std::string histogram_text(const Histogram& histogram, const std::string& label,
                           const std::string& indent);

}  // namespace ptxprobe::report
