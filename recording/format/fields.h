// Values as the fields of a chunk. Each struct lists its fields once, for both directions, in a
// function `fields(T&, visit)` of this namespace. Fields are only ever added at the end of a list.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "recording/format/little_endian.h"
#include "runtime/abi/site_table.h"

namespace ptxprobe::trace {

enum class ValueTag : uint8_t { Null = 0, Bool = 1, Signed = 2, Unsigned = 3, Float = 4, Text = 5 };

class FieldWriter {
 public:
  explicit FieldWriter(std::string& out) : out_(out) {}

  template <class... T>
  void operator()(const T&... values) {
    (put(values), ...);
  }

 private:
  template <class T>
  void put(const T& value) {
    if constexpr (std::is_enum_v<T> || std::is_same_v<T, bool>) {
      put(static_cast<uint8_t>(value));
    } else if constexpr (std::is_integral_v<T>) {
      char bytes[sizeof value];
      out_.append(bytes, store(bytes, value) - bytes);
    } else {
      const size_t start = out_.size();
      put(uint32_t{0});
      fields(const_cast<T&>(value), *this);  // This visitor only reads.
      store(out_.data() + start, static_cast<uint32_t>(out_.size() - start - sizeof(uint32_t)));
    }
  }
  void put(double value) { put(std::bit_cast<uint64_t>(value)); }
  void put(const std::string& text) {
    put(static_cast<uint32_t>(text.size()));
    out_ += text;
  }
  void put(const abi::Stack& stack) { put(stack ? stack->number : 0); }
  void put(const abi::Value& value) {
    if (const auto* flag = std::get_if<bool>(&value)) return (*this)(ValueTag::Bool, *flag);
    if (const auto* n = std::get_if<int64_t>(&value)) return (*this)(ValueTag::Signed, *n);
    if (const auto* n = std::get_if<uint64_t>(&value)) return (*this)(ValueTag::Unsigned, *n);
    if (const auto* real = std::get_if<double>(&value)) return (*this)(ValueTag::Float, *real);
    if (const auto* text = std::get_if<std::string>(&value)) return (*this)(ValueTag::Text, *text);
    put(ValueTag::Null);
  }
  template <class T>
  void put(const std::vector<T>& list) {
    put(static_cast<uint32_t>(list.size()));
    for (const T& element : list) put(element);
  }
  template <class T, size_t kSize>
  void put(const std::array<T, kSize>& array) {
    for (const T& element : array) put(element);
  }
  template <class T>
  void put(const std::optional<T>& maybe) {
    put(maybe.has_value());
    if (maybe) put(*maybe);
  }
  template <class A, class B>
  void put(const std::pair<A, B>& pair) {
    (*this)(pair.first, pair.second);
  }

  std::string& out_;
};

/// Throws FormatError. Fields that an older writer did not have keep their defaults, and those of
/// a newer one are passed over. An enum may get any number.
class FieldReader {
 public:
  explicit FieldReader(std::string_view in) : in_(in) {}

  template <class... T>
  void operator()(T&... values) {
    ((in_.empty() ? void() : get(values)), ...);
  }

 private:
  template <class T>
  T next() {
    T value{};
    get(value);
    return value;
  }
  template <class T>
  void get(T& value) {
    if constexpr (std::is_enum_v<T> || std::is_same_v<T, bool>) {
      value = static_cast<T>(take<uint8_t>(in_));
    } else if constexpr (std::is_integral_v<T>) {
      value = take<T>(in_);
    } else {
      FieldReader inner(take_bytes(in_, take<uint32_t>(in_)));
      require(!inner.in_.empty(), "a struct has no fields");
      fields(value, inner);
    }
  }
  void get(double& value) { value = std::bit_cast<double>(take<uint64_t>(in_)); }
  void get(std::string& text) { text = take_bytes(in_, take<uint32_t>(in_)); }
  /// It has only its number, until the reader replaces it by the one that a Stack chunk defines.
  void get(abi::Stack& stack) {
    const auto number = take<uint32_t>(in_);
    stack = number != 0 ? std::make_shared<const abi::CallStack>(abi::CallStack{.number = number})
                        : nullptr;
  }
  void get(abi::Value& value) {
    switch (next<ValueTag>()) {
      case ValueTag::Null: value = std::monostate(); return;
      case ValueTag::Bool: value = next<bool>(); return;
      case ValueTag::Signed: value = next<int64_t>(); return;
      case ValueTag::Unsigned: value = next<uint64_t>(); return;
      case ValueTag::Float: value = next<double>(); return;
      case ValueTag::Text: value = next<std::string>(); return;
    }
    throw FormatError("a value has an unknown type");
  }
  /// Nothing is reserved: each element has to bring bytes of its own.
  template <class T>
  void get(std::vector<T>& list) {
    list.clear();
    for (uint32_t left = take<uint32_t>(in_); left != 0; --left) get(list.emplace_back());
  }
  template <class T, size_t kSize>
  void get(std::array<T, kSize>& array) {
    for (T& element : array) get(element);
  }
  template <class T>
  void get(std::optional<T>& maybe) {
    maybe.reset();
    if (next<bool>()) maybe = next<T>();
  }
  template <class A, class B>
  void get(std::pair<A, B>& pair) {
    get(pair.first);
    get(pair.second);
  }

  std::string_view in_;
};

}  // namespace ptxprobe::trace
