// One kernel of one image: whether the spec selects it, its twins, and the counts of its launches.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "runtime/agent/launch/context.h"
#include "runtime/agent/launch/image.h"
#include "runtime/agent/launch/overhead_budget.h"
#include "runtime/agent/launch/twin.h"

namespace ptxprobe::agent {

class Kernel;

/// What a CUfunction or CUkernel handle refers to.
struct KernelHandle {
  std::shared_ptr<Kernel> kernel;
  CUfunction handle = nullptr;
  bool is_kernel = false;       ///< The handle is a CUkernel, which belongs to no context.
  CUcontext context = nullptr;  ///< Otherwise, the one that it belongs to.
};

struct Parameter {
  size_t offset = 0;
  size_t bytes = 0;
};

struct LaunchShape {
  uint64_t grid_blocks = 0;
  uint64_t block_threads = 0;
  uint32_t shared_bytes = 0;

  /// `p` is a CUlaunchConfig, or a kernel node's parameters.
  static LaunchShape of(const auto& p) {
    return {uint64_t{p.gridDimX} * p.gridDimY * p.gridDimZ,
            uint64_t{p.blockDimX} * p.blockDimY * p.blockDimZ, p.sharedMemBytes};
  }
};

/// Whether a launch runs a twin, or else why not. Copying it allocates nothing.
struct Decision {
  abi::Outcome outcome = abi::Outcome::Probed;
  std::shared_ptr<const std::string> detail;  ///< May be null.
  std::shared_ptr<LoadedTwin> twin;           ///< Set if the outcome is Probed.

  /// The decision for a launch whose set-up has thrown `error`.
  static Decision of(const std::exception& error);
};

/// A kernel's cache configurations. The driver cannot be asked for them, and its twins need them.
struct CachePreferences {
  using Scope = std::variant<CUcontext, CUdevice>;  ///< Of a CUfunction, or of a CUkernel.
  std::map<Scope, std::optional<CUfunc_cache>> by_scope;

  std::optional<CUfunc_cache> in(CUcontext context, CUdevice device) const {
    return find_or_default(by_scope, by_scope.contains(context) ? Scope(context) : device);
  }
};

/// Thread-safe.
class Kernel {
 public:
  /// `image` is null if it is unknown.
  Kernel(std::string symbol, std::shared_ptr<Image> image)
      : name(std::move(symbol)), image_(std::move(image)) {}

  const std::string name;
  std::atomic<uint64_t> launches = 0;  ///< What abi::LaunchFilter counts.
  CostMeter meter;

  /// Probed if ptxprobe wants a kernel of this name. Asks once in each generation.
  abi::Outcome select(Client& client, const Driver& driver);
  /// Whether what select() said may not hold for all launches. Then this has the last word.
  bool depends_on_stack() const { return depends_on_stack_; }
  abi::Outcome select_for(uint32_t stack, Client& client);
  /// Releases the twins of any earlier generation, unless it is busy.
  void drop_stale_twins(uint32_t generation) {
    // If it is busy it is being launched, and the next launch drops them.
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (lock && generation_ != generation) bindings_.clear();
  }

  /// Forgets all that came from one ptxprobe, or was counted for it.
  void start_over() {
    const std::lock_guard lock(mutex_);
    generation_.reset();
    bindings_.clear();
    tallies_.clear();
    launches = 0;
    meter = {};
  }

  /// A twin for this launch, which is built if need be, or why there is none. Throws DriverError,
  /// or a CannotProbe that holds for this launch only.
  Decision choose(const std::shared_ptr<Context>& context, const KernelHandle& handle,
                  const LaunchShape& shape);
  /// Empty if the driver cannot say. `handle` is one of its own.
  const std::vector<Parameter>& parameters(const Driver& driver, const KernelHandle& handle);
  /// Null if it is unknown.
  const std::shared_ptr<Image>& image() const { return image_; }
  /// Counts launches that the driver has taken.
  void tally(Client& client, const Decision& decision, uint64_t count = 1);

  void attributes_changed() { ++attribute_epoch_; }
  void set_cache_preference(CachePreferences::Scope scope, CUfunc_cache preference) {
    cache_preferences_->by_scope[scope] = preference;
    attributes_changed();
  }

 private:
  using BlockShape = std::pair<uint64_t, uint32_t>;  ///< Threads, and dynamic shared memory.
  /// One try at building a twin.
  struct Attempt {
    uint32_t register_limit = 0;
    Decision decision;
    std::optional<uint64_t> attribute_epoch;  ///< When the twin's attributes were last set.
    /// A value is empty if the driver failed.
    std::map<BlockShape, std::optional<abi::Footprints>> footprints;
  };
  /// The kernel in one context.
  struct Binding {
    std::weak_ptr<Context> context;
    CUfunction original = nullptr;
    uint32_t registers = 0;
    uint32_t ptx_sm = 0;
    bool has_local_memory = true;
    uint64_t attribute_epoch = 0;
    std::map<BlockShape, uint32_t> blocks_per_sm;
    std::vector<Attempt> attempts;
    /// Code that waits for an idle context to be loaded, by register limit.
    std::map<uint32_t, std::shared_ptr<ReceivedTwin>> unloaded;
    Clock::time_point next_poll;  ///< For a twin that is being assembled.
  };
  struct Tally {
    abi::Outcome outcome;
    std::string detail;
    uint64_t* counter;
  };

  Binding& bind(const std::shared_ptr<Context>& context, const KernelHandle& handle);
  abi::RegisterBudget budget(const Context& context, Binding& binding, const LaunchShape& shape);
  Attempt& attempt_for(Context& context, Binding& binding, const abi::RegisterBudget& budget);
  /// Asks ptxprobe for the code, unless the binding has it, and loads it.
  Decision build(Context& context, Binding& binding, const abi::RegisterBudget& budget);
  /// Tells ptxprobe the occupancy of the original and the twin, if this launch adds to what it
  /// knows.
  static void report_footprints(const Context& context, CUfunction original, Attempt& attempt,
                                const LaunchShape& shape);

  std::shared_ptr<Image> image_;
  std::atomic<uint64_t> attribute_epoch_ = 0;
  Guarded<CachePreferences> cache_preferences_;
  std::once_flag reads_parameters_;
  std::vector<Parameter> parameters_;

  std::mutex mutex_;
  bool has_own_twin_ = false;
  std::optional<uint32_t> generation_;
  abi::Outcome selection_ = abi::Outcome::NotSelected;
  std::atomic<bool> depends_on_stack_ = false;
  std::map<uint32_t, abi::Outcome> selection_by_stack_;
  std::vector<Binding> bindings_;
  std::vector<Tally> tallies_;
};

/// What `handle` is in the current context. Throws DriverError.
CUfunction loaded_function(const Driver& driver, const KernelHandle& handle);

}  // namespace ptxprobe::agent
