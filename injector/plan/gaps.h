// Finds the sites at which a probe cannot give a true answer, because it asks for something that
// exists there but cannot be known. The results report those as gaps.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "injector/plan/action.h"
#include "injector/plan/sites.h"

namespace ptxprobe::injector {

/// `sites` must outlive it.
class Gaps {
 public:
  explicit Gaps(const KernelSites& sites) : sites_(sites) {}

  /// For an instruction at one of the probe's attach points, whether its trigger can hold or not.
  void check_fields(const CodeSite& site, const probes::Probe& probe);
  /// For an instruction that is no site of the probe: a texture fetch is a load with no address.
  void check_hidden_access(const CodeSite& site, const probes::Probe& probe);
  /// For what the probe does at a site: whether it computes with a value of unknown type.
  void check_types(const CodeSite& site, const probes::Probe& probe, const Action& action);

  /// One for each probe and cause.
  std::vector<std::string> messages() const;

  /// What an expression assumes about an operand's type, from least to most.
  enum class Reading { Bits, Number, Float };

 private:
  /// What a probe's expressions ask for, whatever the site.
  struct Demands {
    std::vector<const probes::Expr*> deciding;
    bool counts_conflicts = false;
    std::vector<std::pair<probes::Field, Reading>> typed_reads;
  };
  struct Places {
    std::string first;
    size_t count = 0;
  };

  const Demands& demands_of(const probes::Probe& probe);
  void add(const CodeSite& site, const probes::Probe& probe, const std::string& cause);

  const KernelSites& sites_;
  std::map<const probes::Probe*, Demands> demands_;
  std::map<std::pair<std::string, std::string>, Places> gaps_;  ///< By probe and cause.
};

}  // namespace ptxprobe::injector
