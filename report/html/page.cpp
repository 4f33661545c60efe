#include "report/html/page.h"

#include <string_view>

extern "C" const char ptxprobe_html_page[];

namespace ptxprobe::cli::html {

std::string page_with(const Json& data) {
  constexpr std::string_view kMark = "{{data}}";
  std::string page = ptxprobe_html_page;
  return page.replace(page.find(kMark), kMark.size(), data.text);
}

}  // namespace ptxprobe::cli::html
