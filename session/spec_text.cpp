#include "session/spec_text.h"

#include <algorithm>

#include "injector/code/user_code.h"

namespace ptxprobe::session {

bool SpecText::means_the_same_as(const SpecText& other) const {
  const auto same = [](const probes::SpecSource& a, const probes::SpecSource& b) {
    return a.text == b.text && a.is_inline == b.is_inline;
  };
  return std::ranges::equal(sources, other.sources, same) &&
         overrides.params == other.overrides.params && overrides.sample == other.overrides.sample;
}

CompiledSpec::CompiledSpec(SpecText from)
    : text(std::move(from)),
      spec(probes::load_specs(text.sources, text.overrides, injector::compile_user_code)) {}

std::string error_text(const std::exception& error) {
  const bool has_place = dynamic_cast<const probes::SpecError*>(&error) != nullptr;
  return std::string(has_place ? "" : "ptxprobe: error: ") + error.what() + '\n';
}

}  // namespace ptxprobe::session
