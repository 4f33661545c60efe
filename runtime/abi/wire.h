// Serialises messages. Both ends are on one machine, so numbers keep their native form.
#pragma once

#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <variant>

namespace ptxprobe::abi {

template <class T>
void encode(std::string& out, T& value) {
  if constexpr (requires { value.members(); }) {
    std::apply([&](auto&... member) { (encode(out, member), ...); }, value.members());
  } else if constexpr (std::is_trivially_copyable_v<T>) {
    out.append(reinterpret_cast<const char*>(&value), sizeof value);
  } else if constexpr (requires { value.index(); }) {
    out += static_cast<char>(value.index());
    std::visit([&](auto& held) { encode(out, held); }, value);
  } else {
    uint64_t size = value.size();
    encode(out, size);
    if constexpr (std::is_same_v<T, std::string>) {
      out += value;
    } else {
      for (auto& element : value) encode(out, element);
    }
  }
}

/// Removes and returns the first `size` bytes. Throws std::runtime_error if there are fewer.
inline std::string_view take(std::string_view& in, uint64_t size) {
  if (size > in.size()) throw std::runtime_error("a message is cut short");
  const std::string_view taken = in.substr(0, size);
  in.remove_prefix(size);
  return taken;
}

/// Makes the variant hold its `index`th type.
template <size_t kFirst = 0, class... Types>
void choose(std::variant<Types...>& value, size_t index) {
  if constexpr (kFirst == sizeof...(Types)) {
    throw std::runtime_error("a message has an unknown kind of value");
  } else if (index == kFirst) {
    value.template emplace<kFirst>();
  } else {
    choose<kFirst + 1>(value, index);
  }
}

template <class T>
void decode(std::string_view& in, T& value) {
  if constexpr (requires { value.members(); }) {
    std::apply([&](auto&... member) { (decode(in, member), ...); }, value.members());
  } else if constexpr (std::is_trivially_copyable_v<T>) {
    const std::string_view bytes = take(in, sizeof value);
    std::memcpy(&value, bytes.data(), bytes.size());
  } else if constexpr (requires { value.index(); }) {
    choose(value, static_cast<unsigned char>(take(in, 1).front()));
    std::visit([&](auto& held) { decode(in, held); }, value);
  } else {
    uint64_t size = 0;
    decode(in, size);
    if constexpr (std::is_same_v<T, std::string>) {
      value = take(in, size);
    } else {
      for (uint64_t i = 0; i < size; ++i) decode(in, value.emplace_back());
    }
  }
}

template <class T>
std::string to_bytes(T message) {
  std::string out;
  encode(out, message);
  return out;
}

template <class T>
T from_bytes(std::string_view in) {
  T message;
  decode(in, message);
  return message;
}

}  // namespace ptxprobe::abi
