#include "report/html/captured_word.h"

namespace ptxprobe::cli::html {

std::optional<size_t> find_capture(const probes::Probe& probe, probes::Field field) {
  for (size_t i = 0; i < probe.captures.size(); ++i) {
    if (probes::is_field(probe.captures[i].expr, field)) return i;
  }
  return std::nullopt;
}

std::optional<size_t> find_capture(const probes::Probe& probe, std::string_view name) {
  for (size_t i = 0; i < probe.captures.size(); ++i) {
    if (probe.captures[i].name == name) return i;
  }
  return std::nullopt;
}

std::optional<uint32_t> column_of(const abi::Emitter& emitter, std::optional<size_t> capture) {
  if (!capture || *capture >= emitter.captures.size()) return std::nullopt;
  const std::vector<abi::WordType>& words = emitter.captures[*capture].words;
  if (words.size() != 1) return std::nullopt;
  if (words[0] != abi::WordType::Unsigned && words[0] != abi::WordType::Signed) return std::nullopt;
  uint32_t column = 0;
  for (size_t i = 0; i < *capture; ++i) column += emitter.captures[i].words.size();
  return column;
}

}  // namespace ptxprobe::cli::html
