// The rows of `nan`. Each kernel reports where the values that leave it came from, which is often a
// load. This follows such values back through earlier launches, and keeps their origins.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "runtime/collector/checks/check_rows.h"

namespace ptxprobe::collector {
namespace {

using abi::CheckRole;
using abi::NumberFormat;

double small_float(uint32_t top, int exponent_bits, int fraction_bits, bool has_inf) {
  const uint32_t ones = (1U << exponent_bits) - 1;
  const uint32_t exponent = top >> (31 - exponent_bits) & ones;
  const uint32_t fraction = top << (1 + exponent_bits) >> (32 - fraction_bits);
  double size = std::ldexp(fraction + (exponent != 0 ? 1U << fraction_bits : 0),
                           static_cast<int>(std::max(exponent, 1U) - ones / 2) - fraction_bits);
  if (exponent == ones && has_inf) size = fraction == 0 ? INFINITY : NAN;
  if (exponent == ones && !has_inf && fraction + 1 == 1U << fraction_bits) size = NAN;
  return top >> 31 != 0 ? -size : size;
}

std::string number_text(uint32_t top, NumberFormat format) {
  switch (format) {
    case NumberFormat::F32: return fmt::format("{}", std::bit_cast<float>(top));
    case NumberFormat::F16: return fmt::format("{:g}", small_float(top, 5, 10, true));
    case NumberFormat::F64:
      return fmt::format("{:.5g}", std::bit_cast<double>(uint64_t{top} << 32));
    case NumberFormat::E4M3: return fmt::format("{:g}", small_float(top, 4, 3, false));
    case NumberFormat::Signed: return std::to_string(static_cast<int32_t>(top));
    case NumberFormat::Unsigned: break;
  }
  return std::to_string(top);
}

/// Without its template arguments, which can run to pages.
std::string brief_name(const std::string& kernel) { return kernel.substr(0, kernel.find('<')); }

/// The NaN or the Inf of a report.
struct Source {
  const PlacedReport* report = nullptr;
  bool is_nan = false;

  explicit operator bool() const { return report != nullptr; }
  const PlacedSite& site() const { return report->sites[is_nan ? 0 : 1].value(); }
  abi::Origin origin() const {
    const uint64_t* words = report->words + (is_nan ? 0 : 2);
    return std::bit_cast<abi::Origin>(std::array{words[0], words[1]});
  }
  bool is_loaded() const { return site().role == CheckRole::Load; }
  bool is_negative() const { return origin().values[0] >> 31 != 0; }
  /// The search noted the thread and the inputs of these.
  bool is_computed() const {
    using enum CheckRole;
    return std::ranges::count(std::array{Arithmetic, Selection, Atomic, Product, UncheckedProduct},
                              site().role) != 0;
  }
  /// Its index in the grid.
  uint64_t thread() const {
    return is_computed() || is_loaded() ? origin().thread
                                        : report->block * report->block_threads + report->thread;
  }
  std::string inputs() const {
    std::vector<std::string> numbers;
    for (size_t i = 0; is_computed() && i < site().inputs.size(); ++i)
      numbers.push_back(number_text(origin().values[i], site().inputs[i]));
    return fmt::format("{}", fmt::join(numbers, ", "));
  }
};

class NanStory {
 public:
  NanStory(std::span<const PlacedReport> reports, const Places& places) : places_(places) {
    for (const PlacedReport& report : reports)
      all_.push_back({&report, report.sites[0].has_value()});
    std::ranges::stable_sort(all_, {}, [](Source own) { return own.report->time; });
  }

  std::vector<CheckRow> rows() {
    for (const Source own : all_) {
      if (own.is_nan) add_nan(own);
    }
    for (const Source own : all_) {
      if (own.is_nan || explained_.contains(own.report)) continue;
      // An Inf that a checked kernel has only passed on is a constant, or has its own row.
      if (!own.is_loaded() ||
          (!own.is_negative() && is_from_unchecked(own) && !earlier(own, false)))
        add_row(own, text_of(own), {});
    }
    return std::move(rows_);
  }

 private:
  /// The first report of that kind from which a value can have got to the load.
  Source earlier(Source load, bool is_nan) const {
    const abi::BufferNote& buffer = load.report->buffer;
    const bool is_known = load.is_loaded() && buffer.begin != 0;
    const std::set<uint32_t> sources = places_.sources_of(buffer);
    for (const Source own : all_) {
      if (own.report == load.report) break;
      if (own.is_nan == is_nan && (!is_known || sources.contains(own.report->place))) return own;
    }
    return {};
  }

  bool is_from_unchecked(Source load) const {
    const abi::BufferNote& buffer = load.report->buffer;
    return std::ranges::any_of(std::array{buffer.written_at, buffer.given_at}, [&](uint32_t place) {
      return places_.find(place).value_or(Place()).kind == abi::PlaceKind::UncheckedLaunch;
    });
  }

  Source first_inf(Source inf) {
    while (inf.is_loaded()) {
      const Source before = earlier(inf, false);
      if (!before) break;
      explained_.insert((inf = before).report);
    }
    return inf;
  }

  void add_nan(Source nan) {
    const bool is_passed_on = nan.is_loaded() || nan.site().role == CheckRole::Untraced ||
                              nan.site().role == CheckRole::UncheckedProduct;
    if (is_passed_on && earlier(nan, true)) return;
    Source inf = nan.report->sites[1] ? Source{nan.report, false} : Source();
    // A product that was not checked makes a NaN of an Inf.
    if (nan.is_loaded() && is_from_unchecked(nan)) inf = earlier(nan, false);
    if (inf) {
      explained_.insert(inf.report);
      inf = first_inf(inf);
    }
    if (inf && inf.is_computed()) {
      return add_row(inf,
                     fmt::format("{}. That led to a NaN at {} in {}, where {}", text_of(inf),
                                 nan.site().location, brief_name(nan.site().kernel), text_of(nan)),
                     nan.report->time);
    }
    const std::string cause =
        !inf ? ""
             : fmt::format(". The Inf came from {}, where {}", inf.site().location, text_of(inf));
    add_row(nan, text_of(nan) + cause, nan.report->time);
  }

  std::string place_text(uint32_t number, uint32_t launch) const {
    const Place place = places_.find(number).value_or(Place());
    using enum abi::PlaceKind;
    std::string text = place.kind == CopyFromHost ? "a copy from the host"
                       : place.kind == Copy       ? "a copy"
                       : place.kind == Fill
                           ? "a memset"
                           : fmt::format("launch {}, of {}", launch, brief_name(place.name));
    if (place.kind == UncheckedLaunch) text += " (not checked)";
    return place.line().empty() ? text : text + " at " + place.line();
  }

  std::string memory_text(const abi::BufferNote& buffer) const {
    if (buffer.begin == 0) return "";
    std::string text = " from " + buffer_text(buffer, places_);
    text += buffer.written_at == 0 ? ", which no launch or copy has written"
            : buffer.written_at == abi::kEarlierPlace
                ? ", last written before probing began"
                : ", last written by " + place_text(buffer.written_at, buffer.written_launch);
    if (buffer.given_at != 0) text += " or by " + place_text(buffer.given_at, buffer.given_launch);
    return text;
  }

  static std::string cause_of(Source own) {
    switch (own.site().role) {
      case CheckRole::Load: return "memory";
      case CheckRole::Constant: return "a constant";
      case CheckRole::Argument: return "an argument";
      case CheckRole::UncheckedProduct: return "inputs that were not checked";
      case CheckRole::Untraced: return "a place that was not traced";
      default: return own.is_nan && own.report->sites[1] ? "an Inf" : "finite inputs";
    }
  }

  std::string text_of(Source own) const {
    const PlacedSite& site = own.site();
    const char* value = own.is_nan ? "a NaN" : "an Inf";
    if (own.is_loaded())
      return fmt::format("{} loaded {}{}", site.opcode, value, memory_text(own.report->buffer));
    if (site.role == CheckRole::Selection)
      return fmt::format("a function gave {} for a special case, as log does for 0", value);
    if (!own.is_computed())
      return fmt::format("{} took {} from {}", site.opcode, value, cause_of(own));
    const std::string inputs = own.inputs();
    return fmt::format("{} made {} from {}{}", site.opcode, value, cause_of(own),
                       inputs.empty() ? "" : " (" + inputs + ')');
  }

  void add_row(Source own, std::string what, abi::Value nan_time) {
    const PlacedReport& report = *own.report;
    const uint64_t threads = std::max(report.block_threads, 1U);
    // One Inf may lead to many NaNs.
    const uint64_t count = counted_.insert(own.report).second ? report.count : 0;
    rows_.push_back(
        {own.site(),
         {own.site().opcode, own.is_nan ? "NaN" : "Inf", cause_of(own)},
         std::move(what),
         {own.inputs(), report.launch, own.thread() / threads, own.thread() % threads},
         {count, report.time, cause_of(own) == "finite inputs" ? count : 0, std::move(nan_time)}});
  }

  const Places& places_;
  std::vector<Source> all_;  ///< In the order of their times.
  std::set<const PlacedReport*> explained_;
  std::set<const PlacedReport*> counted_;
  std::vector<CheckRow> rows_;
};

}  // namespace

std::vector<CheckRow> nan_rows(std::span<const PlacedReport> reports, const Places& places) {
  return NanStory(reports, places).rows();
}

}  // namespace ptxprobe::collector
