// Loading probe specs. docs/spec.md describes the language.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "probes/catalogue.h"
#include "probes/checks.h"
#include "probes/diagnostic.h"
#include "probes/expr.h"
#include "probes/kernel_pattern.h"
#include "probes/user_code.h"

namespace ptxprobe::probes {

inline constexpr size_t kMaxProbes = 256;     ///< In all sources together.
inline constexpr size_t kMaxCaptures = 32;    ///< In one probe.
inline constexpr size_t kMaxAggregates = 32;  ///< In one probe.
inline constexpr size_t kMaxKeys = 32;        ///< In one probe's `by`, less implied ones.
inline constexpr size_t kMaxVariables = 64;   ///< In all sources together.
inline constexpr uint32_t kMostMaxKeys = 1U << 20;
inline constexpr uint32_t kDefaultMaxKeys = 4096;
inline constexpr uint32_t kDefaultMaxValues =
    32768;  ///< In its place, with Aggregate::keeps_values().
inline constexpr size_t kMaxSpecBytes = size_t{1} << 20;

enum class Level { Lane, Warp };

struct NamedExpr {
  std::string name;
  Expr expr;
  /// Not written in the spec: a `file` or `line` key that is added after a `location` key.
  bool is_implied = false;
};

struct Aggregate {
  std::string name;
  AggregateKind kind = AggregateKind::Count;
  /// Never Bool, and text only for count_distinct(). It is the integer 1 for count(). Every element
  /// of a list is taken, and a site where it is null adds nothing.
  Expr expr;
  Term low, high, step;  ///< Of lhist: three I64 constants, or three F64 ones.
  double share = 0;      ///< Of quantile().

  /// Whether it needs each different value. Those are counted in the probe's hash table.
  bool keeps_values() const {
    return kind == AggregateKind::Quantile || kind == AggregateKind::CountDistinct;
  }
};

/// One of a file's `vars`. Each thread has its own, which starts at zero.
struct Variable {
  std::string name;
  Scalar type = Scalar::U64;
};

/// One entry of `set`. At a site where `expr` is null it does nothing; of a list it takes the first
/// element.
struct Assignment {
  uint32_t variable = 0;  ///< Index in the Spec.
  Expr expr;              ///< Has the variable's type, narrowed to its declared width.
};

struct Report;  // probes/report.h

struct Probe {
  std::string name;                    ///< Unique in its Spec.
  std::vector<KernelPattern> kernels;  ///< Empty: every kernel.
  /// With one, `at` is `instruction`, and the keys and aggregates only name the check's columns.
  std::optional<Check> check;
  double timeout = 10;  ///< For Check::Hang, in seconds.
  AttachSet at;         ///< Never empty.
  Expr when;
  Expr from, to;  ///< Static conditions for the ends of a region. Unused elsewhere.
  Level level = Level::Lane;
  uint32_t sample = 1;            ///< At least 1.
  std::optional<uint64_t> limit;  ///< At least 1.
  bool has_capture = false;       ///< There is a `capture` key, even an empty one.
  std::vector<NamedExpr> captures;
  std::vector<NamedExpr> by;
  uint32_t max_keys = kDefaultMaxKeys;  ///< Room for keys that are known only at run time.
  std::vector<Aggregate> aggregates;
  std::vector<Assignment> sets;
  std::shared_ptr<const Report> report;  ///< Null if it has none.
  /// A working table: text output shows its results only with -v. Other formats always have them.
  bool detail = false;
  /// Its answer depends on what ptxas made of the PTX, so kernels in which it has sites are lifted.
  bool prefer_lifted = false;
  std::string file;   ///< Where the probe starts, for warnings.
  unsigned line = 0;  ///< From 1.

  bool emits_events() const { return has_capture || (aggregates.empty() && sets.empty()); }
  bool matches(const KernelNames& names) const { return selects(kernels, names); }
};

struct Spec {
  std::vector<Probe> probes;  ///< In the order given.
  std::vector<Variable> variables;
  std::vector<UserFunction> functions;
};

struct SpecSource {
  std::string name;  ///< For messages: a path, or "-e".
  std::string text;
  bool is_inline = false;  ///< `text` is one probe, not a whole spec.
};

struct Overrides {
  std::vector<std::pair<std::string, std::string>> params;  ///< -D name=value. The last one wins.
  std::optional<uint32_t> sample;                           ///< Replaces every probe's.
};

/// Reads and checks `sources`. A probe without a name is called probeN, N being its position among
/// all probes, from 1. Throws SpecError at the first error.
Spec load_specs(const std::vector<SpecSource>& sources, const Overrides& overrides = {},
                const CodeCompiler& compile_code = {});

/// Whether some probe reads the field at run time, or tests for it.
bool names_field(const Spec& spec, Field field);

/// Whether it names `bounds` or `allocation`.
bool needs_memory_map(const Spec& spec);

/// Whether one of its checks needs to know the program's tensors and who wrote them.
bool needs_buffers(const Spec& spec);

/// Whether its results say where their launches came from, so that those need call stacks.
bool needs_stacks(const Probe& probe);

/// Whether the probe's `when`, `from` or `to` names a source file or line.
bool picks_lines(const Probe& probe);

/// The file at `path` as a source; pipes work too. Throws SpecError if it can't be read.
SpecSource read_spec_file(const std::string& path);

}  // namespace ptxprobe::probes
