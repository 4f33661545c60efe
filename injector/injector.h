// From a kernel and a spec to the kernel's twin: a probed copy that is launched in its place.
#pragma once

#include <bitset>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "injector/refusal.h"
#include "probes/spec.h"
#include "ptxparse/ast.h"
#include "runtime/abi/messages.h"
#include "runtime/abi/site_table.h"

namespace ptxprobe::injector {

enum class Optimisation {
  Full,
  /// The plain code that optimised code is checked against (--naive): each site has its own
  /// counters in memory, and each lane adds to them with an atomic.
  None,
};

/// When an event's record must have reached the host.
enum class Delivery {
  Buffered,
  /// Before the thread's next access, which may fault (--flight-recorder). Only for make_twin.
  Immediate,
};

/// The kind of probe code to generate. It is chosen once for a run.
struct TwinMode {
  Optimisation optimisation = Optimisation::Full;
  Delivery delivery = Delivery::Buffered;
};

struct TwinOptions {
  TwinMode mode;
  /// Probes that keep their aggregates and write no events, as when they have reached their limit.
  std::bitset<probes::kMaxProbes> silenced;
  /// Probes that this kernel is not to have at all.
  std::bitset<probes::kMaxProbes> left_out;
  /// False if the original was assembled without fusing multiplies and adds (--fmad=false, -O0,
  /// -g).
  bool fuses = true;
  /// The kernel can be lifted instead. A check then refuses it, as FusedArithmetic, if a fused pair
  /// keeps it from judging an access before that is made.
  bool can_lift = false;
  /// The most captured words for each lane that fit a ring.
  uint32_t max_record_words = abi::kMaxRecordWords;
  /// Assembles a module and returns its machine code, or nothing if that cannot be done. Needed
  /// only for the few kernels whose fused arithmetic cannot be worked out from their text.
  std::function<std::optional<std::string>(const ptxparse::Module&)> machine_code;
  /// Assembles PTX with `-lineinfo` and returns the cubin, or nothing if that cannot be done. It
  /// tells `bank_conflicts` which accesses ptxas merges. Without it, adjacent accesses are gaps.
  std::function<std::optional<std::string>(const std::string&)> cubin_with_lines;
  /// For a lifted kernel, the opcode of each machine instruction. Else empty.
  std::vector<std::string> machine_opcodes;
  /// If set, it is given each stage's result as text for people to read, in this order:
  /// "sites.txt", "plan.txt", "snippets.txt", "placement.txt" and "rewritten.ptx".
  std::function<void(std::string_view stage, std::string_view text)> dump;
};

/// A twin has the original's parameters and then an abi::LaunchContext.
struct TwinInfo {
  std::string original;  ///< Mangled.
  std::string name;
  uint32_t parameter_count = 0;  ///< Of the original.
  uint32_t context_offset = 0;
  abi::SiteTable table;
  std::vector<std::string> warnings;
  /// Only from add_twin: the module has recursion or `alloca`.
  bool has_dynamic_stack = false;
  abi::LaunchNeeds needs;
  std::vector<std::string> gaps;  ///< The instructions that a probe cannot judge, and why.
};

/// A twin in a module of its own, under the original's name. It reaches the original module's
/// variables through `variables`.
struct Twin {
  ptxparse::Module module;
  TwinInfo info;
  abi::VariableTable variables;
};

class HostModule;
class ModuleIndex;
class ProbeCompiler;

/// Keeps compiled probe code for reuse. One thread at a time. `spec` must outlive it.
/// Each member throws Refusal, with Outcome::NoSites where no probe matches anything.
class Injector {
 public:
  explicit Injector(const probes::Spec& spec);
  ~Injector();

  /// The sites that the spec matches in `kernel` and its callees. Compiles nothing.
  std::vector<abi::Site> match(const ptxparse::Module& module, std::string_view kernel) const;
  /// The same, for many kernels of a large module.
  std::vector<abi::Site> match(const ModuleIndex& module, std::string_view kernel) const;

  Twin make_twin(const ptxparse::Module& module, std::string_view kernel,
                 const TwinOptions& options);

  /// Adds the twin, under a fresh name, to the module itself, where it shares the variables as they
  /// are. `module` may get a newer version, and a target before sm_60 becomes sm_60; its own
  /// kernels mean what they did.
  TwinInfo add_twin(ptxparse::Module& module, std::string_view kernel, const TwinOptions& options);
  /// The same, for adding many twins to a large module.
  TwinInfo add_twin(HostModule& host, std::string_view kernel, const TwinOptions& options);

 private:
  const probes::Spec& spec_;
  std::unique_ptr<ProbeCompiler> compiler_;
};

/// Throws the Refusal that make_twin would for any spec: old PTX, function pointers and the like.
void check_probeable(const ptxparse::Module& module, std::string_view kernel);
void check_probeable(const ModuleIndex& module, std::string_view kernel);

/// The unprobed kernel with only what it reaches, which is quicker to assemble than a large module.
/// Throws Refusal.
ptxparse::Module isolate_kernel(const ptxparse::Module& module, std::string_view kernel);

/// Whether add_twin made this name.
bool is_generated_name(std::string_view name);

}  // namespace ptxprobe::injector
