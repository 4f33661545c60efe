// A comparison of two traces, as text.
#include "report/formats.h"
#include "report/text/text_table.h"
#include "support/text.h"

namespace ptxprobe::report {

std::string comparison_text(const Comparison& comparison) {
  SourceLines sources;
  std::string text;
  for (const Table& table : comparison.tables()) text += section_text(table, sources);
  if (comparison.kernels.empty())
    text +=
        "\nNo times were compared: that needs launches in both traces, recorded with "
        "--host-trace.\n";
  for (const std::string& gap : comparison.gaps)
    text += "\nResults may be missing. " + printable(gap) + '\n';
  return text.substr(1);
}

}  // namespace ptxprobe::report
