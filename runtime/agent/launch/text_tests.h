// The tests of `phase`, `caller`, `op` and `module`, which a twin reads as bits.
#pragma once

#include <span>
#include <string>

#include "probes/glob.h"
#include "runtime/abi/call_stack.h"
#include "runtime/abi/launch_facts.h"

namespace ptxprobe::agent {

/// As LaunchFacts::text_tests. `phase` is empty outside any.
inline uint64_t make_text_tests(std::span<const abi::TextTest> tests, const std::string& phase,
                                const abi::StackTexts& stack) {
  const auto value_of = [&](const std::string& text) {
    if (!probes::is_placeholder(text)) return &text;
    return text.ends_with("phase") ? &phase : &stack.at(text);
  };
  uint64_t bits = 0;
  for (size_t i = 0; i < tests.size(); ++i) {
    const std::string& subject = *value_of(tests[i].subject);
    const std::string& text = *value_of(tests[i].text);
    const auto fits = [&](const std::string& own) {
      switch (tests[i].relation) {
        case abi::TextRelation::Equals: return own == text;
        case abi::TextRelation::Matches: return probes::glob_matches(text, own);
        case abi::TextRelation::IsMatchedBy: return probes::glob_matches(own, text);
      }
      return false;
    };
    const bool is_null = subject.empty() || (text.empty() && probes::is_placeholder(tests[i].text));
    const bool is_path = &subject == &stack.caller;
    if (!is_null && (is_path ? probes::some_tail_of(subject, fits) : fits(subject)))
      bits |= uint64_t{1} << i;
  }
  return bits;
}

}  // namespace ptxprobe::agent
