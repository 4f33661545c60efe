// A spec of the results, with what each of the traces' runs has of it.
#pragma once

#include <list>
#include <memory>
#include <string>

#include "recording/spec_part.h"
#include "recording/stored_spec.h"
#include "report/report.h"

namespace ptxprobe::cli {

class MergedSpec {
 public:
  /// Adds itself to `report`, which must outlive it. Throws trace::FormatError.
  MergedSpec(const trace::Spec& stored, uint32_t number, Report& report);

  uint32_t number() const { return number_; }
  const std::string& identity() const { return identity_; }
  const probes::Spec& spec() const { return restored_.spec; }
  SpecReport& report() { return *report_; }

  /// For one more run. It lives as long as this.
  SpecPart& join() { return parts_.emplace_back(spec()); }
  /// For a spec that its run replaced before any launch.
  void leave_out(const SpecPart& part) { left_out_.push_back(&part); }
  bool is_empty() const { return parts().empty(); }
  bool is_shared() const { return parts_.size() > 1; }

  /// Of all the parts together.
  SpecResults results(bool is_snapshot) const;
  /// Whether results() has findings that should have been made anew, and could not be.
  bool has_stale_findings() const;

  /// Set once its last results have been rendered.
  std::optional<SpecSummary> ending;

 private:
  std::vector<const SpecPart*> parts() const;
  bool are_stored_findings_true() const;
  ProbeSummary summary_of(uint32_t probe, bool is_snapshot) const;
  std::vector<collector::Share> shares_of(uint32_t probe, const collector::ProbeShape& shape) const;
  probes::Findings stored_findings(uint32_t probe, const std::vector<collector::Row>& rows) const;

  const uint32_t number_;
  const std::string identity_;
  const RestoredSpec restored_;
  SpecSummary heading_;  ///< With no probes.
  std::list<SpecPart> parts_;
  std::vector<const SpecPart*> left_out_;
  std::unique_ptr<SpecReport> report_;
};

}  // namespace ptxprobe::cli
