// What `diff` keeps of one run.
#pragma once

#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "results/diff/launch_times.h"
#include "results/format.h"

namespace ptxprobe {

struct RunDigest {
  struct Found {
    std::string probe;
    Location location;
    std::string message;
  };

  std::map<std::string, LaunchTimes> kernels;
  std::map<std::string, NamedNumbers> counters;  ///< By kernel.
  std::vector<Found> findings;
  std::set<std::string> probes;           ///< Those that can have findings, and a profile's rules.
  std::set<std::string> partial_probes;   ///< Of those, the ones that may have had more.
  std::set<std::string> skipped_kernels;  ///< Some launch of them was not examined.
  std::vector<std::string> gaps;
};

class DigestFormat : public Format {
 public:
  /// `digest` must outlive it.
  explicit DigestFormat(RunDigest& digest) : digest_(digest) {}

  void add_host_event(const collector::Origin& origin, const abi::HostEvent& event,
                      const std::optional<Allocation>& allocation) override;
  void write_replaced(const SpecResults& spec) override;
  void write_snapshot(const Results& /*so_far*/) override {}
  void finish(const Results& results) override;

 private:
  RunDigest& digest_;
  std::mutex mutex_;
};

}  // namespace ptxprobe
