// A captured address, shown as an allocation and an offset.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "probes/spec.h"
#include "report/host/allocations.h"

namespace ptxprobe::cli {

/// Whether a capture of it is an address in the program's address space.
bool is_address(const probes::Expr& expr);

/// "#3+128 of 4096 B".
std::string place_in(const Allocation& allocation, uint64_t address);

/// Writes the `allocations` member of JSON events. For one thread at a time.
class JsonAddresses {
 public:
  /// `allocations` and `spec` must outlive it.
  JsonAddresses(const Allocations& allocations, const probes::Spec& spec, collector::Origin origin)
      : allocations_(allocations), spec_(spec), origin_(std::move(origin)) {}

  /// Precedes write() for the events of `record`. Returns the most that it writes for one.
  size_t prepare(const collector::Record& record);
  /// Writes the member with a comma before it, or nothing. Returns the end.
  char* write(char* out, uint32_t rank) { return plan_ != nullptr ? write_member(out, rank) : out; }

 private:
  struct Address {
    size_t column = 0;
    std::string opening;  ///< Up to the allocation's number.
  };
  struct Plan {
    std::vector<Address> addresses;
    size_t max_bytes = 0;
  };

  Plan plan_for(const abi::Emitter& emitter) const;
  char* write_member(char* out, uint32_t rank);

  const Allocations& allocations_;
  const probes::Spec& spec_;
  collector::Origin origin_;
  std::unordered_map<uint32_t, Plan> plans_;  ///< By emitter.
  const collector::Record* record_ = nullptr;
  const Plan* plan_ = nullptr;
  std::optional<Allocation> latest_;  ///< Found for a record of `latest_launch_`.
  uint64_t latest_launch_ = 0;
};

}  // namespace ptxprobe::cli
