// What the runs of one `report` share: its specs, and the names of their hosts.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "recording/merged_spec.h"

namespace ptxprobe::recording {

class Merger {
 public:
  /// `gatherer` must outlive it. With `names_hosts` every origin has its host, and otherwise only
  /// those on another than the first.
  Merger(Gatherer& gatherer, bool names_hosts) : gatherer_(gatherer), names_hosts_(names_hosts) {}

  Gatherer& gatherer() { return gatherer_; }

  /// An equal spec that has not ended and is not among `taken`, or else a new one. That keeps its
  /// number if it can. Throws trace::FormatError.
  MergedSpec& spec_for(const trace::Spec& stored, const std::vector<const MergedSpec*>& taken);

  /// For Origin::host. Where two runs have the same host and pid, as containers may, the second is
  /// on "HOST#2".
  std::string name_host(const std::string& host, uint32_t pid);

  /// Writes a replaced spec's results now.
  void retire(MergedSpec& spec);
  void write_snapshot(const std::vector<MergedSpec*>& specs, Results so_far);
  /// Adds the specs to `results`, and ends the formats.
  void finish(Results& results);

 private:
  Gatherer& gatherer_;
  const bool names_hosts_;
  std::optional<std::string> first_host_;
  std::map<std::pair<std::string, uint32_t>, uint32_t> runs_;  ///< How many have a host and pid.
  std::map<uint32_t, MergedSpec> specs_;                       ///< By number.
};

}  // namespace ptxprobe::recording
