// Answers agents' requests for twins: picks or lifts the PTX, probes it, and assembles it.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <bitset>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "injector/assemble/ptxas.h"
#include "injector/service/disk_cache.h"
#include "injector/service/manifest.h"
#include "lifter/nvdisasm.h"
#include "probes/spec.h"
#include "runtime/abi/footprint.h"
#include "runtime/abi/messages.h"
#include "runtime/abi/site_table.h"

namespace ptxprobe::injector {

struct BuiltTwin {
  abi::TwinCode code;    ///< `twin`, `first_emitter` and `spec` are left for the caller to number.
  abi::SiteTable table;  ///< Empty unless the outcome is Probed.
  std::vector<std::string> warnings;
  uint32_t registers = 0;  ///< 0 if the driver assembles it.
  uint32_t spill_bytes = 0;
  bool from_cache = false;
  uint32_t original_spill_bytes = abi::Spills::kUnknown;
  std::vector<std::string> gaps;  ///< Also where the outcome is NoSites.

  abi::Spills spills() const {
    return {original_spill_bytes, registers == 0 ? abi::Spills::kUnknown : spill_bytes};
  }
  /// The members that a cache entry stores.
  auto members() {
    return std::tie(code, warnings, registers, spill_bytes, original_spill_bytes, gaps, table);
  }
};

/// What twins are made from (--code).
enum class CodeChoice {
  Auto,     ///< The PTX where it is provably what runs, and otherwise the machine code.
  Ptx,      ///< Nothing is lifted.
  Machine,  ///< All but the kernels that the driver assembles, whose machine code cannot be seen.
};

/// The settings that all specs of a run share. Cheap to copy.
struct TwinSettings {
  /// Looks for the tools and reads the environment. `assembler` is "auto" (a ptxas that suits the
  /// driver, or else the driver), "driver", or the path of a ptxas. Throws std::runtime_error for a
  /// bad path.
  static TwinSettings find(const std::string& assembler, DriverRelease driver = {});

  std::optional<Ptxas> ptxas;
  bool driver_assembles = true;
  std::optional<lifter::Nvdisasm> nvdisasm;
  CodeChoice code = CodeChoice::Auto;
  uint32_t ring_bytes = abi::kDefaultRingBytes;
  bool allow_ptx_mismatch = false;  ///< Use PTX that the running code was not built from.
  TwinMode mode;
  DiskCache cache;
  std::string dump_folder;  ///< Of PTXPROBE_DUMP, which bypasses the cache.
  /// Shared by the copies, so that the dumps of one spec do not replace those of another.
  std::shared_ptr<std::atomic<uint32_t>> dumps_made = std::make_shared<std::atomic<uint32_t>>();
};

class LoadedImage;

/// Cheap to make. Any number of threads may use one service, or one image, at once.
class TwinService {
 public:
  /// `spec` must outlive the service. It was loaded from `sources` with `overrides`, by which the
  /// cache knows it.
  TwinService(const probes::Spec& spec, const std::vector<probes::SpecSource>& sources,
              const probes::Overrides& overrides, const TwinSettings& settings);

  /// `program` is the process that loaded it.
  static std::shared_ptr<LoadedImage> load(abi::AddImage image, pid_t program = 0);

  /// What `rewrite` embedded in the forms of `image` that a `device_sm` GPU can run. Each form has
  /// twins of its own, and the first manifest that names a kernel is that of the code that runs.
  /// Throws as find_manifests does.
  static std::vector<Manifest> manifests(LoadedImage& image, uint32_t device_sm);

  /// The source lines of the kernel's machine code, by offset. Each holds up to the next. Empty if
  /// it has none, if they can't be read, or if the driver assembles it.
  static std::map<uint32_t, abi::InlineChain> machine_lines(LoadedImage& image,
                                                            const std::string& kernel,
                                                            uint32_t device_sm);

  /// A BuiltTwin for a twin of `spec`, with everything but its PTX and cubin.
  static BuiltTwin describe(TwinInfo twin, const probes::Spec& spec);

  /// A failure is the code's outcome and detail. Throws only ToolStopped.
  BuiltTwin build(LoadedImage& image, const abi::BuildTwin& request,
                  const std::bitset<probes::kMaxProbes>& silenced,
                  const std::bitset<probes::kMaxProbes>& left_out = {});

 private:
  class Job;

  const probes::Spec& spec_;
  const TwinSettings settings_;
  const std::string settings_digest_;  ///< The part of each cache key that no request changes.
  std::mutex injector_mutex_;
  Injector injector_;
};

}  // namespace ptxprobe::injector
