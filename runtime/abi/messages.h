// The messages from the agent to ptxprobe. Only the agent starts an exchange; a message with a
// `Reply` gets one. Each message lists its members once, for both directions of the wire.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "runtime/abi/call_stack.h"
#include "runtime/abi/footprint.h"
#include "runtime/abi/launch_facts.h"
#include "runtime/abi/layout.h"
#include "runtime/abi/outcome.h"

namespace ptxprobe::abi {

/// Changes with anything that the agent or ptxprobe could misread.
inline constexpr uint32_t kProtocolVersion = 6;

/// Names the abstract Unix socket on which ptxprobe listens.
inline constexpr const char* kSocketVariable = "PTXPROBE_SOCKET";

/// What the agent has to follow from the program's start, before it has a reason to connect.
enum class Need : uint32_t {
  HostTrace = 1,
  MemoryMap = 2,  ///< Every allocation, for the field `bounds`.
  Cupti = 4,
  Buffers = 8,         ///< The program's tensors, and which launch or copy wrote each.
  CompiledLines = 16,  ///< The lines that Inductor and XLA made each kernel from.
  Stacks = 32,         ///< PyTorch's operators and layers, and where graphs are captured.
};

constexpr bool has_need(uint32_t needs, Need need) {
  return (needs & static_cast<uint32_t>(need)) != 0;
}

/// The sum of a run's Needs, in decimal.
inline constexpr const char* kNeedsVariable = "PTXPROBE_NEEDS";

/// Where NVTX finds its tool.
inline constexpr const char* kNvtxVariable = "NVTX_INJECTION64_PATH";

/// The name of the twin that `ptxprobe rewrite` puts beside a kernel.
inline std::string own_twin_name(const std::string& kernel) {
  return "__ptxprobe_twin_" + kernel.substr(kernel.starts_with('%') ? 1 : 0);
}

enum class MessageType : uint32_t {
  Reply,
  Hello,
  Select,
  AddImage,
  DropImage,
  BuildTwin,
  DropTwin,
  AddCounters,
  AddRings,
  AddTally,
  AddFootprints,
  AddHostLog,
  ReadHostLog,
  AddPhase,
  AddStack,
  DescribeStack,
  SplitTwin,
  AddCompiled,
  AddPlace,
  AddFlow,
  LongLaunches,
  Warn,
  ReadCache,
  WriteCache,
  AddDevice,
  AddKernel,
  AddReadings,
  AddStalls,
  Review,
  Stop,  ///< Must be last: Socket refuses what lies beyond it.
};

/// Which launches of each kernel are probed.
struct LaunchFilter {
  uint64_t skip = 0;
  uint64_t count = UINT64_MAX;
  uint64_t every = 1;

  /// `index` counts one kernel's launches from 0.
  constexpr bool admits(uint64_t index) const {
    return index >= skip && (index - skip) % every == 0 && (index - skip) / every < count;
  }
};

struct ProfileSettings {
  bool samples_stalls = false;
  std::vector<std::string> counters;  ///< By NVIDIA's names.
  /// Under `ptxprobe profile`: only the launches that a Review has chosen are counted or probed.
  bool is_guided = false;
  std::vector<std::string> cupti_paths;  ///< To try in turn.

  bool is_on() const { return samples_stalls || !counters.empty(); }
  auto members() { return std::tie(samples_stalls, counters, is_guided, cupti_paths); }
};

struct AgentSettings {
  LaunchFilter filter;
  uint32_t ring_bytes = kDefaultRingBytes;
  Overflow overflow = Overflow::Block;
  bool stop_on_event = false;
  double max_overhead = 0;  ///< As a fraction of the program's time; 0 for no bound.
  bool flight_recorder = false;
  std::vector<std::string> phases;  ///< Globs. Empty: launches are probed in any phase, or none.
  bool has_host_log = false;        ///< Phases go to ptxprobe, and so do calls if they are traced.
  ProfileSettings profile;

  auto members() {
    return std::tie(filter, ring_bytes, overflow, stop_on_event, max_overhead, flight_recorder,
                    phases, has_host_log, profile);
  }
};

/// The first message. The descriptor of the process's shared memory comes with it.
struct Hello {
  static constexpr MessageType kType = MessageType::Hello;
  using Reply = AgentSettings;
  uint32_t version = kProtocolVersion;
  uint32_t pid = 0;

  auto members() { return std::tie(version, pid); }
};

struct Selection {
  Outcome outcome = Outcome::NotSelected;  ///< Probed: go on to ask for a twin.

  bool depends_on_stack = false;  ///< Ask again for each stack that launches it.

  auto members() { return std::tie(outcome, depends_on_stack); }
};

/// Asks by name alone, so that the images of unwanted kernels are never sent.
struct Select {
  static constexpr MessageType kType = MessageType::Select;
  using Reply = Selection;
  std::string kernel;
  bool has_own_twin = false;  ///< Its module has own_twin_name(kernel).

  std::optional<uint32_t> stack;  ///< Its number; 0 for a launch that has none.

  auto members() { return std::tie(kernel, has_own_twin, stack); }
};

struct AddImage {
  static constexpr MessageType kType = MessageType::AddImage;
  uint64_t image = 0;
  std::vector<std::string> parts;  ///< More than one for a linked fatbin, or a cubin and its PTX.
  std::string jit_options;  ///< Those of the load that affect results, as ptxas's command line.
  bool forces_jit = false;  ///< CUDA_FORCE_PTX_JIT is set, so the driver ignores machine code.
  bool is_closed = false;   ///< It is from one of NVIDIA's libraries, and must not be decoded.

  auto members() { return std::tie(image, parts, jit_options, forces_jit, is_closed); }
};

struct DropImage {
  static constexpr MessageType kType = MessageType::DropImage;
  uint64_t image = 0;

  auto members() { return std::tie(image); }
};

/// Registers per thread.
struct RegisterBudget {
  uint32_t original = 0;   ///< What the unprobed kernel has.
  uint32_t preferred = 0;  ///< The most that keeps its occupancy.
  uint32_t limit = 0;      ///< The most with which the launch still works.
};

/// The twin's table of the original module's variables: a `.const` array of device addresses.
struct VariableTable {
  std::string symbol;
  std::vector<std::string> variables;

  auto members() { return std::tie(symbol, variables); }
};

/// The stack that a twin needs where the driver cannot know it: with recursion or `alloca`.
struct StackGrowth {
  uint32_t factor = 0;  ///< 0 if the driver knows.
  uint32_t extra_bytes = 0;

  /// Enough for the twin wherever `own_limit` is enough for the original.
  constexpr uint64_t limit_for(uint64_t own_limit) const {
    return own_limit * factor + extra_bytes;
  }
};

struct TwinCode {
  Outcome outcome = Outcome::Probed;
  std::string detail;  ///< Why there is no twin, unless the outcome is Probed.
  uint32_t twin = 0;
  std::string cubin;  ///< Empty where the driver is to assemble `ptx`.
  std::string ptx;
  VariableTable table;
  uint32_t parameter_count = 0;  ///< Of the original.
  uint32_t context_offset = 0;   ///< Of the LaunchContext among the parameters' bytes.
  CellCounts cells;
  uint32_t first_emitter = 0;
  bool emits_events = false;
  bool takes_jit_options = false;  ///< The driver assembled the original, with the load's options.
  StackGrowth stack;
  /// There is no code here: the twin is the one in the kernel's own module.
  bool is_own_twin = false;
  uint32_t spec = 0;  ///< Numbers the specs of a run. The twins of one share their limits.
  /// SiteTable::probes, and the sampling rate of each. SessionHeader::sample_rates overrides those,
  /// except in an own twin.
  std::vector<uint32_t> probes;
  std::vector<uint32_t> rates;
  LaunchNeeds needs;
  uint32_t exact_registers = 0;  ///< With `setmaxnreg`, any other count can deadlock. Else 0.
  bool is_by_stack = false;      ///< Each stack's launches are to have results of their own.

  auto members() {
    return std::tie(outcome, detail, twin, cubin, ptx, table, parameter_count, context_offset,
                    cells, first_emitter, emits_events, takes_jit_options, stack, is_own_twin, spec,
                    probes, rates, needs, exact_registers, is_by_stack);
  }
};

struct BuildTwin {
  static constexpr MessageType kType = MessageType::BuildTwin;
  using Reply = TwinCode;
  std::string kernel;
  uint64_t image = 0;
  uint32_t device_sm = 0;  ///< 90 for compute capability 9.0.
  uint32_t ptx_sm = 0;     ///< The virtual architecture that the running code was built from.
  RegisterBudget registers;
  bool has_own_twin = false;
  /// If false, the reply comes at once: Assembling, until the same request finds the twin ready.
  bool waits = true;
  bool has_local_memory = false;  ///< Without any, the original has no spills to measure.

  auto members() {
    return std::tie(kernel, image, device_sm, ptx_sm, registers, has_own_twin, waits,
                    has_local_memory);
  }
};

/// Follows, once, each TwinCode that was Probed, unless the process ends first. The twin will not
/// run again: its totals are final and its records have been published, unless its context died
/// first. Its part of the shared memory is not used again.
struct DropTwin {
  static constexpr MessageType kType = MessageType::DropTwin;
  uint32_t twin = 0;

  auto members() { return std::tie(twin); }
};

/// A loaded twin's totals are at `offset` in the shared memory.
struct AddCounters {
  static constexpr MessageType kType = MessageType::AddCounters;
  uint32_t twin = 0;
  uint64_t offset = 0;
  uint32_t device = 0;
  uint32_t stack = 0;  ///< Whose launches they count, after a SplitTwin.

  auto members() { return std::tie(twin, offset, device, stack); }
};

/// A twin is about to be launched with a new block size or amount of shared memory.
struct AddFootprints {
  static constexpr MessageType kType = MessageType::AddFootprints;
  uint32_t twin = 0;
  Footprints footprints;

  auto members() { return std::tie(twin, footprints); }
};

struct Done {
  auto members() { return std::tie(); }
};

/// A context's mirrors are at `offset`. They are being drained when the reply comes.
struct AddRings {
  static constexpr MessageType kType = MessageType::AddRings;
  using Reply = Done;
  uint32_t device = 0;
  uint64_t offset = 0;
  MirrorLayout layout;

  auto members() { return std::tie(device, offset, layout); }
};

/// Names the kernel and the outcome whose launches SessionHeader::tallies[slot] counts.
struct AddTally {
  static constexpr MessageType kType = MessageType::AddTally;
  uint32_t slot = 0;
  std::string kernel;
  Outcome outcome = Outcome::Probed;
  std::string detail;

  auto members() { return std::tie(slot, kernel, outcome, detail); }
};

/// The log of host events (host_log.h) is at `offset`.
struct AddHostLog {
  static constexpr MessageType kType = MessageType::AddHostLog;
  uint64_t offset = 0;

  auto members() { return std::tie(offset); }
};

/// All that is in the log has reached its sink when the reply comes.
struct ReadHostLog {
  static constexpr MessageType kType = MessageType::ReadHostLog;
  using Reply = Done;

  auto members() { return std::tie(); }
};

/// Precedes the first launch whose LaunchFacts have this number. Its records can be read when the
/// reply comes.
struct AddPhase {
  static constexpr MessageType kType = MessageType::AddPhase;
  using Reply = Done;
  uint32_t number = 0;
  std::string path;

  auto members() { return std::tie(number, path); }
};

/// A return address, which ptxprobe turns into lines.
struct NativeFrame {
  std::string object;   ///< The path of the program or library.
  uint64_t offset = 0;  ///< Of the call, as the object's own symbols count.

  auto members() { return std::tie(object, offset); }
};

/// Is sent before the first use of its number, but may arrive after that of the host log. A stack
/// has Python's frames, or else native ones.
struct AddStack {
  static constexpr MessageType kType = MessageType::AddStack;
  uint32_t number = 0;  ///< From 1.
  uint32_t outer = 0;   ///< The stack that continues it, if any.
  std::vector<Frame> python;
  std::vector<NativeFrame> native;
  std::string op;
  std::string module;

  auto members() { return std::tie(number, outer, python, native, op, module); }
};

struct DescribeStack {
  static constexpr MessageType kType = MessageType::DescribeStack;
  using Reply = StackTexts;
  uint32_t number = 0;

  auto members() { return std::tie(number); }
};

struct Emitters {
  uint32_t first_emitter = 0;

  auto members() { return std::tie(first_emitter); }
};

/// Precedes a twin's first launch from a stack, which gets emitters and counters of its own.
struct SplitTwin {
  static constexpr MessageType kType = MessageType::SplitTwin;
  using Reply = Emitters;
  uint32_t twin = 0;
  uint32_t stack = 0;

  auto members() { return std::tie(twin, stack); }
};

/// What a framework's compiler made of the user's lines, as JSON. The agent's scripts write it.
struct AddCompiled {
  static constexpr MessageType kType = MessageType::AddCompiled;
  std::string json;

  auto members() { return std::tie(json); }
};

enum class PlaceKind : uint32_t {
  Allocation,  ///< Or a free.
  CheckedLaunch,
  UncheckedLaunch,
  CopyFromHost,
  Copy,
  Fill,
};

/// A kernel or a driver function, and the stack that calls it. It precedes the use of its number.
struct AddPlace {
  static constexpr MessageType kType = MessageType::AddPlace;
  uint32_t number = 0;  ///< From 1.
  PlaceKind kind = PlaceKind::Allocation;
  std::string name;  ///< A kernel's is mangled.
  uint32_t stack = 0;

  auto members() { return std::tie(number, kind, name, stack); }
};

/// `to`, through which a NaN can pass unseen, was given a buffer that `from` may have written.
struct AddFlow {
  static constexpr MessageType kType = MessageType::AddFlow;
  uint32_t from = 0;
  uint32_t to = 0;

  auto members() { return std::tie(from, to); }
};

struct LongLaunch {
  uint64_t launch = 0;
  double seconds = 0;  ///< Since it was last seen to make progress.
  /// Those that have not exited. `seen` is 1 if the warp moved since the last look, and else 0.
  std::vector<WarpState> warps;

  auto members() { return std::tie(launch, seconds, warps); }
};

/// The launches under `hang` that ran at both of the agent's last two looks at a device.
struct LongLaunches {
  static constexpr MessageType kType = MessageType::LongLaunches;
  uint32_t device = 0;
  std::vector<LongLaunch> launches;

  auto members() { return std::tie(device, launches); }
};

/// A warning for the summary.
struct Warn {
  static constexpr MessageType kType = MessageType::Warn;
  std::string text;
  bool is_gap = false;  ///< Results may be missing because of it.

  auto members() { return std::tie(text, is_gap); }
};

struct CacheEntry {
  std::string bytes;  ///< Empty if there is none.

  auto members() { return std::tie(bytes); }
};

/// Code that a framework compiles only for probing is kept in ptxprobe's cache, not the user's.
struct ReadCache {
  static constexpr MessageType kType = MessageType::ReadCache;
  using Reply = CacheEntry;
  std::string key;

  auto members() { return std::tie(key); }
};

struct WriteCache {
  static constexpr MessageType kType = MessageType::WriteCache;
  std::string key;
  std::string bytes;

  auto members() { return std::tie(key, bytes); }
};

/// A launch gave an event under `stop_on_event`, and the results have left GPU memory. The reply
/// never comes: ptxprobe ends the program.
struct Stop {
  static constexpr MessageType kType = MessageType::Stop;
  using Reply = Done;

  auto members() { return std::tie(); }
};

}  // namespace ptxprobe::abi
