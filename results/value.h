// The values in results, and their text.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>

#include "runtime/abi/site_table.h"
#include "runtime/collector/captures.h"
#include "support/json.h"

namespace ptxprobe {

using abi::Value;

/// For any number, text or optional.
template <class T>
Value to_value(const T& value) {
  if constexpr (std::is_same_v<T, bool> || std::is_same_v<T, Value>) {
    return value;
  } else if constexpr (std::is_floating_point_v<T>) {
    return double{value};
  } else if constexpr (std::is_integral_v<T>) {
    return std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>{value};
  } else if constexpr (requires { value.has_value(); }) {
    return value ? to_value(*value) : Value();
  } else {
    return std::string(value);
  }
}

inline Value text_or_null(const std::string& text) { return text.empty() ? Value() : text; }
inline bool is_null(const Value& value) { return std::holds_alternative<std::monostate>(value); }

/// If it is an integer from 0 to 2^63 - 1.
std::optional<uint64_t> as_natural(const Value& value);

/// If it is a number.
std::optional<double> as_real(const Value& value);

/// Rounded, and no less than 0.
Value whole_number(std::optional<double> number);

/// For people. Null is "-", and `hex` applies to integers that are not negative.
std::string value_text(const Value& value, bool hex = false);
/// A list reads "[1, 2]", or with names "%r1=5 %r2=7".
std::string value_text(const collector::CapturedValue& value, bool hex);

/// For programs: the shortest text that reads back as the value. Null is empty, and a float has a
/// point or an exponent, or is nan, inf or -inf.
std::string exact_text(const Value& value);

/// The same for a float, at `out`, which has room for kMaxNumberBytes. Returns the end.
char* write_float(char* out, double value);
inline constexpr size_t kMaxNumberBytes = 32;

/// A float that is not finite becomes a string.
Json json_of(const Value& value);

}  // namespace ptxprobe
