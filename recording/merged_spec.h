// One spec of the results, with what each of the traces' runs has of it.
#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <string>
#include <vector>

#include "recording/spec_part.h"
#include "recording/stored_spec.h"
#include "results/gatherer.h"

namespace ptxprobe::recording {

class MergedSpec {
 public:
  /// Adds itself to `gatherer`, which must outlive it. Throws trace::FormatError.
  MergedSpec(const trace::Spec& stored, uint32_t number, Gatherer& gatherer);

  uint32_t number() const { return blank_.number; }
  const std::string& identity() const { return identity_; }
  const probes::Spec& spec() const { return restored_.spec; }
  collector::EventSink& events() { return *events_; }

  /// Adds a part for one more run. It lives as long as this.
  SpecPart& join() { return parts_.emplace_back(spec()); }
  /// For a spec that its run replaced before any launch.
  void leave_out(const SpecPart& part) { left_out_.push_back(&part); }
  bool is_empty() const { return parts().empty(); }
  bool is_shared() const { return parts_.size() > 1; }

  /// Of all the parts together.
  SpecResults results(bool is_snapshot) const;
  /// Whether results() has findings that should have been recomputed, and could not be.
  bool has_stale_findings() const;

  bool is_written = false;  ///< It was replaced, and the formats have its final results.

 private:
  std::vector<const SpecPart*> parts() const;
  bool are_stored_findings_true() const;
  void add_counts(uint32_t probe, bool is_snapshot, ProbeResults& results) const;
  std::vector<collector::Share> shares_of(uint32_t probe, const collector::ProbeShape& shape) const;
  void add_stored_findings(uint32_t probe, ProbeResults& results) const;

  const std::string identity_;
  const RestoredSpec restored_;
  SpecResults blank_;  ///< With its number and sources, and no probes.
  std::list<SpecPart> parts_;
  std::vector<const SpecPart*> left_out_;
  std::shared_ptr<collector::EventSink> events_;
};

}  // namespace ptxprobe::recording
