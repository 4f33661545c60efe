// Globs and regular expressions over kernel names.
#include "probes/kernel_pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <fmt/format.h>
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <stdexcept>
#include <string_view>
#include <utility>

#include "probes/glob.h"

namespace ptxprobe::probes {
namespace {

constexpr std::string_view kRegexPrefix = "regex:";
constexpr size_t kMaxRegexBytes = 1024;
constexpr size_t kMaxGlobBytes = 16 * 1024;

template <typename T>
using Pcre2Ptr = std::unique_ptr<T, void (*)(T*)>;

PCRE2_SPTR bytes_of(const std::string& text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

std::string pcre2_message(int error) {
  std::array<PCRE2_UCHAR, 256> text{};
  pcre2_get_error_message(error, text.data(), text.size());
  return reinterpret_cast<const char*>(text.data());
}

}  // namespace

class KernelPattern::Regex {
 public:
  explicit Regex(const std::string& pattern) {
    // ECMAScript's \u, [^] and $. Without captures, a back-reference is an error.
    constexpr uint32_t kOptions =
        PCRE2_ALT_BSUX | PCRE2_ALLOW_EMPTY_CLASS | PCRE2_DOLLAR_ENDONLY | PCRE2_NO_AUTO_CAPTURE;
    int error = 0;
    size_t offset = 0;
    code_.reset(
        pcre2_compile(bytes_of(pattern), pattern.size(), kOptions, &error, &offset, nullptr));
    if (!code_) throw std::invalid_argument("bad regular expression: " + pcre2_message(error));
    pcre2_set_match_limit(limits_.get(), 100'000);
    pcre2_set_depth_limit(limits_.get(), 1000);
  }

  /// PCRE2's status: negative unless some part of `name` matches.
  int search(const std::string& name) const {
    const Pcre2Ptr<pcre2_match_data> data(pcre2_match_data_create(1, nullptr),
                                          pcre2_match_data_free);
    const int status =
        pcre2_match(code_.get(), bytes_of(name), name.size(), 0, 0, data.get(), limits_.get());
    if (status >= PCRE2_ERROR_NOMATCH) return status;
    // Even `.*a.*b.*c` can backtrack past the limits on a long template name. The DFA matcher
    // doesn't backtrack, but is slower on most patterns.
    std::array<int, 4096> workspace{};
    return pcre2_dfa_match(code_.get(), bytes_of(name), name.size(), 0, PCRE2_DFA_SHORTEST,
                           data.get(), limits_.get(), workspace.data(), workspace.size());
  }

 private:
  Pcre2Ptr<pcre2_code> code_{nullptr, pcre2_code_free};
  Pcre2Ptr<pcre2_match_context> limits_{pcre2_match_context_create(nullptr),
                                        pcre2_match_context_free};
};

KernelPattern::KernelPattern(std::string text) : text_(std::move(text)) {
  if (text_.empty() || text_ == kRegexPrefix) {
    throw std::invalid_argument("the kernel pattern is empty");
  }
  if (!text_.starts_with(kRegexPrefix)) {
    // A name without wildcards is matched in linear time, however long it is.
    if (text_.size() <= kMaxGlobBytes || text_.find('*') == std::string::npos) return;
    throw std::invalid_argument(fmt::format("the glob is longer than {} bytes", kMaxGlobBytes));
  }
  // No name starts with a space, so "regex: x" can only mean "regex:x".
  const size_t start = std::min(text_.find_first_not_of(' ', kRegexPrefix.size()), text_.size());
  if (text_.size() - start > kMaxRegexBytes) {
    throw std::invalid_argument(
        fmt::format("the regular expression is longer than {} bytes", kMaxRegexBytes));
  }
  regex_ = std::make_shared<const Regex>(text_.substr(start));
}

bool KernelPattern::matches(const KernelNames& names) const {
  int error = 0;
  for (const std::string* name : {&names.short_name, &names.demangled, &names.mangled}) {
    if (!regex_) {
      if (glob_matches(text_, *name)) return true;
    } else if (const int status = regex_->search(*name); status != PCRE2_ERROR_NOMATCH) {
      if (status >= 0) return true;
      error = status;
    }
  }
  if (error == 0) return false;
  throw std::runtime_error(
      fmt::format("the kernel pattern '{}' is too costly to match against {:.200} ({}); simplify "
                  "it, or use a glob",
                  text_, names.short_name, pcre2_message(error)));
}

bool selects(std::span<const KernelPattern> patterns, const KernelNames& names) {
  return patterns.empty() || std::ranges::any_of(patterns, [&](const KernelPattern& pattern) {
           return pattern.matches(names);
         });
}

}  // namespace ptxprobe::probes
