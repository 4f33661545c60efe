// The file around the data: markup, styles and script, and the policy that allows only those.
#pragma once

#include <string>

#include "report/html/page_json.h"

namespace ptxprobe::cli::html {

std::string page_with(const Json& data);

}  // namespace ptxprobe::cli::html
