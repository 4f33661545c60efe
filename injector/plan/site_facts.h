// What a site knows about each of the spec's fields.
#pragma once

#include <cstdint>

#include "injector/plan/sites.h"
#include "probes/specialise.h"
#include "runtime/abi/launch_facts.h"
#include "runtime/abi/site_table.h"

namespace ptxprobe::injector {

/// The arguments must outlive it. `needs` notes what it is asked that only a launch can tell; it
/// may be null for static conditions.
class Facts : public probes::SiteFacts {
 public:
  Facts(const KernelSites& sites, const CodeSite& site, abi::LaunchNeeds* needs = nullptr)
      : sites_(sites), site_(site), needs_(needs) {}

  probes::Fact field(probes::Field field) const override;
  probes::Fact source(uint32_t index) const override;
  probes::Fact named_register(const std::string& name) const override;
  /// Throws Refusal if there are too many.
  uint32_t phase_test(probes::PhaseRelation relation, const std::string& text) const override;
  std::optional<probes::Element> param(const probes::ParamRef& ref) const override;

  /// The site as results show it.
  abi::Site describe(uint32_t probe) const;

 private:
  probes::Fact location(probes::Field field) const;
  probes::Fact of_instruction(probes::Field field) const;
  probes::Fact of_memory(probes::Field field) const;
  probes::Fact of_launch(bool abi::LaunchNeeds::* need) const;
  probes::Fact operand(probes::Field field, uint32_t selector) const;

  const KernelSites& sites_;
  const CodeSite& site_;
  abi::LaunchNeeds* needs_;
};

/// Whether a condition that was specialised for a site is `value` whatever happens at run time.
inline bool is_constant(const probes::Term& condition, bool value) {
  return condition.is_constant() && (condition.bits != 0) == value;
}

// ---- What the operand fields are made of at a site.

/// `field` is Value, Dst, Src, Srcs, Reg or Registers. `selector` is the index of a Src, and the
/// RegisterId of a Reg. None if the site lacks the field, or if it is not safe to read there.
OperandElements operand_elements(const KernelSites& sites, const CodeSite& site,
                                 probes::Field field, uint32_t selector = 0);

}  // namespace ptxprobe::injector
