#include <fmt/core.h>

#include <array>

#include "injector/code/compile.h"
#include "ptxparse/parser.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;
using probes::Scalar;

constexpr const char* kWrapperFile = "/ptxprobe/wrapper";

/// Comes before the code, out of reach of its macros. A signature has a letter for the result and
/// for each parameter: bool, signed, unsigned, float, pointer, void, or x for anything else.
constexpr std::string_view kPrelude = R"(namespace __ptxprobe {
using Bits = unsigned long long;
template <class T, bool = __is_enum(T)> constexpr char letter = 'x';
template <class T> constexpr char letter<T, true> = letter<__underlying_type(T)>;
template <class T> constexpr char letter<T*, false> = 'p';
template <class T> constexpr char letter<const T, false> = letter<T>;
template <> constexpr char letter<void> = 'v';
template <> constexpr char letter<bool> = 'b';
template <> constexpr char letter<float> = 'f';
template <> constexpr char letter<double> = 'f';
template <> constexpr char letter<char> = char(-1) < char(0) ? 's' : 'u';
#define __PTXPROBE_INTEGER(T) \
  template <> constexpr char letter<signed T> = 's'; \
  template <> constexpr char letter<unsigned T> = 'u';
__PTXPROBE_INTEGER(char) __PTXPROBE_INTEGER(short) __PTXPROBE_INTEGER(int)
__PTXPROBE_INTEGER(long) __PTXPROBE_INTEGER(long long)

template <class T> __device__ T decode(Bits bits) {
  asm volatile("" : "+l"(bits));  // Makes the compiler load all of the parameter.
  if constexpr (letter<T> == 'f') return T(__longlong_as_double(bits));
  else return (T)bits;
}
template <class T> __device__ Bits encode(T value) {
  if constexpr (letter<T> == 'f') return __double_as_longlong(value);
  else return (Bits)value;
}

template <class> struct Wide { using Type = Bits; };
template <int N> struct Letters { char text[N]; };
template <auto F, class R, class... A> struct Wrapper {
  static __device__ constexpr Letters<1 + sizeof...(A)> __letters() {
    return {{letter<R>, letter<A>...}};
  }
  static __device__ Bits __call(typename Wide<A>::Type... bits) {
    if constexpr (letter<R> == 'v' || letter<R> == 'x' || (... || (letter<A> == 'x'))) return 0;
    else return encode(F(decode<A>(bits)...));
  }
};
template <auto F, class R, class... A> __device__ Wrapper<F, R, A...> __wrap(R (*)(A...));
}
)";

/// Comes after the code. The line of an error says what is wrong with the name.
constexpr std::string_view kInstance = R"(namespace __ptxprobe_found {{ using ::{0}; }}
using __ptxprobe_type = decltype(&::{0});
using __ptxprobe_wrapper = decltype(__ptxprobe::__wrap<&::{0}>(__ptxprobe_type()));
extern "C" {{
__device__ auto __ptxprobe_letters = __ptxprobe_wrapper::__letters();
__device__ auto __ptxprobe_entry = &__ptxprobe_wrapper::__call;
}}
)";
constexpr uint32_t kUndeclaredLine = 1;
constexpr uint32_t kAmbiguousLine = 2;

constexpr const char* kIntegerTypes = R"(#pragma once
#define __PTXPROBE_TYPES(name, T) \
  typedef signed T name; typedef unsigned T u##name; namespace std { using ::name; using ::u##name; }
__PTXPROBE_TYPES(int8_t, char) __PTXPROBE_TYPES(int16_t, short) __PTXPROBE_TYPES(int32_t, int)
__PTXPROBE_TYPES(int64_t, long) __PTXPROBE_TYPES(intptr_t, long)
)";
constexpr std::array<SourceFile, 2> kHeaders = {
    {{"stdint.h", kIntegerTypes}, {"cstdint", "#include <stdint.h>\n"}}};

Compilation compile(const Nvrtc& nvrtc, const std::string& source) {
  return nvrtc.compile({kCodeFile, source.c_str()}, kHeaders,
                       {"--std=c++17", "--gpu-architecture=compute_75", "--generate-line-info",
                        "--device-as-default-execution-space", "--fmad=false",
                        "--relocatable-device-code=true",  // Keeps functions that no kernel calls.
                        "--diag-error=117,940"});          // A missing result.
}

Compilation compile_wrapped(const Nvrtc& nvrtc, const std::string& code, const std::string& name) {
  return compile(
      nvrtc, fmt::format("#line 1 \"{0}/prelude\"\n{1}#line 1 \"{2}\"\n{3}\n\n"
                         "#line 1 \"{0}\"\n{4}",
                         kWrapperFile, kPrelude, kCodeFile, code, fmt::format(kInstance, name)));
}

bool is_undeclared(const Compilation& wrapped) {
  return first_error_line(wrapped.log, kWrapperFile) == kUndeclaredLine;
}

Module parse_compiled(const std::string& ptx, Position place) {
  try {
    return parse(ptx);
  } catch (const ParseError& error) {
    throw error_at(
        place, fmt::format("an asm statement is not valid PTX: {}", error.diagnostic().message));
  }
}

Scalar scalar_for(int64_t letter) {
  switch (letter) {
    case 'b': return Scalar::Bool;
    case 's': return Scalar::I64;
    case 'f': return Scalar::F64;
    default: return Scalar::U64;
  }
}

probes::UserFunction read_signature(const Module& module, const std::string& name, Position place) {
  const std::vector<Operand>& letters =
      module.find_variable("__ptxprobe_letters")->initializer.at(0).elements;
  const int64_t result = letters.at(0).value;
  if (result == 'v' || result == 'p' || result == 'x') {
    throw error_at(place,
                   fmt::format("'{}' returns {}", name,
                               result == 'v'   ? "nothing"
                               : result == 'p' ? "a pointer"
                                               : "a type that expressions do not have"),
                   "return a bool, an integer, an enum, a float or a double");
  }
  probes::UserFunction function{.name = name, .result = scalar_for(result)};
  for (size_t i = 1; i < letters.size(); ++i) {
    if (letters[i].value == 'x') {
      throw error_at(
          place,
          fmt::format("parameter {} of '{}' has a type that expressions do not have", i, name),
          "take a bool, an integer, an enum, a float, a double or a pointer, by value");
    }
    function.parameters.push_back(scalar_for(letters[i].value));
  }
  return function;
}

}  // namespace

void check_compiles(const Nvrtc& nvrtc, const std::string& code) {
  const Compilation alone = compile(nvrtc, code + '\n');
  if (!alone.ok()) throw compiler_error(alone.log);
}

std::optional<WrappedFunction> wrap_function(const Nvrtc& nvrtc, const std::string& code,
                                             const std::string& name) {
  const Compilation wrapped = compile_wrapped(nvrtc, code, name);
  if (is_undeclared(wrapped)) return std::nullopt;
  const Position place = find_declaration(code, name);
  const auto is_cudas = [&] { return !is_undeclared(compile_wrapped(nvrtc, "", name)); };
  if (place.line == 0 && is_cudas()) return std::nullopt;

  if (first_error_line(wrapped.log, kWrapperFile) == kAmbiguousLine) {
    if (is_cudas()) {
      throw error_at(place, fmt::format("CUDA has a function called '{}' too", name),
                     "give yours another name");
    }
    throw error_at(place, fmt::format("'{}' is overloaded or a template", name),
                   "call it from a plain function with a name of its own, and use that one");
  }
  if (!wrapped.ok()) {
    throw error_at(place, fmt::format("'{}' is not a function with fixed parameters", name));
  }
  Module module = parse_compiled(wrapped.ptx, place);
  probes::UserFunction signature = read_signature(module, name, place);
  std::string entry = module.find_variable("__ptxprobe_entry")->initializer.at(0).name;
  return WrappedFunction{std::move(signature), std::move(module), std::move(entry)};
}

}  // namespace ptxprobe::injector
