// Compiles a probe's `code` with NVRTC, inside a wrapper that takes and returns 64-bit words.
// Errors from NVRTC and ptxas are traced back to places in the code.
#include "injector/code/user_code.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <map>
#include <span>

#include "injector/assemble/ptxas.h"
#include "injector/code/compile.h"
#include "injector/code/nvrtc.h"
#include "injector/rewrite/twin_module.h"
#include "ptxparse/parser.h"
#include "ptxparse/printer.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;
using probes::Scalar;
using ptxparse::Position;

using Lines = std::span<const std::string_view>;

constexpr size_t kNone = std::string_view::npos;
/// NVRTC indents the quoted source and its caret by this much.
constexpr size_t kIndent = 2;

/// What follows the label if the line starts an error; else empty.
std::string_view error_text(std::string_view line) {
  if (line.starts_with(' ')) return {};
  const size_t label = std::min(line.find("error: "), line.find("error #"));
  const size_t colon = line.find(": ", label);
  return colon == kNone ? std::string_view() : line.substr(colon + 2);
}

/// The lines of the log's first error: `FILE(2): error: TEXT`, the quoted source, a caret, and any
/// notes and template instantiations.
std::vector<std::string_view> first_error(std::string_view log) {
  const std::vector<std::string_view> lines = split_lines(log);
  const auto is_error = [](std::string_view line) { return !error_text(line).empty(); };
  const auto first = std::ranges::find_if(lines, is_error);
  if (first == lines.end()) return {};
  return {first, std::find_if(first + 1, lines.end(), [&](std::string_view line) {
            return is_error(line) || line.find("): warning") != kNone;
          })};
}

uint32_t line_in(std::string_view file, std::string_view heading) {
  if (!heading.starts_with(file) || !heading.substr(file.size()).starts_with('(')) return 0;
  return leading_number(heading.substr(file.size() + 1));
}

uint32_t caret_column(Lines lines) {
  for (const std::string_view line : lines) {
    const size_t first = line.find_first_not_of(" \t");
    if (first != kNone && first >= kIndent && line.substr(first) == "^") return first - kIndent + 1;
  }
  return 1;
}

/// The error's own place. For one in a header or the wrapper, the first place in the code that its
/// notes name.
Position place_of(Lines error) {
  const std::string in_code = std::string(" of ") + kCodeFile;
  for (size_t i = 0; i < error.size(); ++i) {
    if (const uint32_t line = line_in(kCodeFile, error[i])) {
      return {line, caret_column(error.subspan(i))};
    }
    constexpr std::string_view kAtLine = "at line ";
    const size_t at = error[i].rfind(kAtLine);
    if (at != kNone && error[i].ends_with(in_code)) {
      return {leading_number(error[i].substr(at + kAtLine.size())), 1};
    }
  }
  return {};
}

std::string hint_for(std::string_view message) {
  if (message.find("open source file") != kNone) {
    return "only <cstdint> and the headers of NVRTC's toolkit are there; math functions need none";
  }
  if (message.ends_with("_t\" is undefined")) return "#include <cstdint> has uint32_t and the like";
  return {};
}

bool is_word_character(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_';
}

/// The length of the comment, literal, word or other character that `text` starts with.
size_t token_length(std::string_view text) {
  const auto through = [&](std::string_view end) {
    const size_t at = text.find(end, 2);
    return at == kNone ? text.size() : at + end.size();
  };
  if (text.starts_with("//")) return through("\n");
  if (text.starts_with("/*")) return through("*/");
  size_t length = 1;
  if (text[0] == '"' || text[0] == '\'') {
    while (length < text.size() && text[length] != text[0]) length += text[length] == '\\' ? 2 : 1;
    return std::min(length + 1, text.size());
  }
  const bool is_number = std::isdigit(static_cast<unsigned char>(text[0])) != 0;
  while (is_word_character(text[0]) && length < text.size() &&
         (is_word_character(text[length]) || (is_number && text[length] == '\''))) {
    ++length;
  }
  return length;
}

/// The line of `file` at which the log has its first error; 0 if that is elsewhere.
uint32_t first_error_line(std::string_view log, std::string_view file) {
  const std::vector<std::string_view> error = first_error(log);
  return error.empty() ? 0 : line_in(file, error.front());
}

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

/// Comes after the code. The line on which compiling fails tells what is wrong with the name.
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

constexpr const char* kFunctionName = "__ptxprobe_code";

/// The position of the instruction that `module` prints at `line`.
Position place_of_line(const Module& module, uint32_t line) {
  const Module printed = parse(print(module));
  for (const auto& [at, instruction] : instructions_of(*printed.find_function(kFunctionName))) {
    if (instruction.position.line >= line) {
      return std::get<Instruction>(module.find_function(kFunctionName)->body[at]).position;
    }
  }
  return {};
}

/// NVRTC does not check `asm` statements, and compiles for a newer target than a twin may have.
/// Without a ptxas to check here, such an error shows only when a twin fails to load.
void check_assembles(Module module, const Ptxas& ptxas) {
  hoist_static_variables(module);
  const std::string error = ptxas.assemble(print(module), {75}, {"-O0"}).log.error;
  constexpr std::string_view kLine = "line ";
  if (!error.starts_with(kLine)) return;
  throw error_at(place_of_line(module, std::stoul(error.substr(kLine.size()))),
                 "ptxas rejects this: " + error.substr(error.find(": ") + 2),
                 "a probe's code must assemble as PTX 6.3 for sm_70");
}

/// Where `name(` first appears outside all braces, comments and literals; zero if it never does.
Position find_declaration(std::string_view code, std::string_view name) {
  int depth = 0;
  for (size_t at = 0; at < code.size();) {
    const std::string_view token = code.substr(at, token_length(code.substr(at)));
    const size_t next = code.find_first_not_of(" \t\r\n", at + token.size());
    if (depth == 0 && token == name && next != kNone && code[next] == '(') {
      const std::string_view before = code.substr(0, at);
      return {static_cast<uint32_t>(std::ranges::count(before, '\n') + 1),
              static_cast<uint32_t>(at - before.rfind('\n'))};
    }
    if (token == "{") ++depth;
    if (token == "}") --depth;
    at += token.size();
  }
  return {};
}

/// Throws CodeError unless the code compiles on its own.
void check_compiles(const Nvrtc& nvrtc, const std::string& code) {
  const Compilation alone = compile(nvrtc, code + '\n');
  if (alone.ok()) return;
  const std::vector<std::string_view> error = first_error(alone.log);
  if (error.empty())
    throw error_at({}, "NVRTC failed: " + alone.log.substr(0, alone.log.find('\n')));
  const std::string_view message = error_text(error.front());
  throw error_at(place_of(error), std::string(message), hint_for(message));
}

/// A module with the wrapper of `name`, which is declared at `place`; nothing if the code does not
/// have it. Throws CodeError if it is no function that an expression can call.
std::optional<Module> wrap_function(const Nvrtc& nvrtc, const std::string& code,
                                    const std::string& name, Position place) {
  const Compilation wrapped = compile_wrapped(nvrtc, code, name);
  const auto is_undeclared = [](const Compilation& own) {
    return first_error_line(own.log, kWrapperFile) == kUndeclaredLine;
  };
  if (is_undeclared(wrapped)) return std::nullopt;
  const auto is_cuda_name = [&] { return !is_undeclared(compile_wrapped(nvrtc, "", name)); };
  if (place.line == 0 && is_cuda_name()) return std::nullopt;

  if (first_error_line(wrapped.log, kWrapperFile) == kAmbiguousLine) {
    if (is_cuda_name()) {
      throw error_at(place, fmt::format("CUDA has a function called '{}' too", name),
                     "give yours another name");
    }
    throw error_at(place, fmt::format("'{}' is overloaded or a template", name),
                   "call it from a plain function with a name of its own, and use that one");
  }
  if (!wrapped.ok()) {
    throw error_at(place, fmt::format("'{}' is not a function with fixed parameters", name));
  }
  try {
    return parse(wrapped.ptx);
  } catch (const ParseError& error) {
    throw error_at(
        place, fmt::format("an asm statement is not valid PTX: {}", error.diagnostic().message));
  }
}

}  // namespace

std::vector<probes::UserFunction> compile_user_code(const std::string& code,
                                                    const std::vector<std::string>& names) {
  const std::optional<Nvrtc> nvrtc = Nvrtc::find();
  if (!nvrtc) {
    throw error_at({}, "`code` needs NVRTC, which was not found", std::string(kHowToGetNvrtc));
  }
  check_compiles(*nvrtc, code);
  const std::optional<Ptxas> ptxas = Ptxas::find();
  std::vector<probes::UserFunction> functions;
  for (const std::string& name : names) {
    const Position place = find_declaration(code, name);
    const std::optional<Module> wrapped = wrap_function(*nvrtc, code, name, place);
    if (!wrapped) continue;
    functions.push_back(read_signature(*wrapped, name, place));
    const std::string& entry = wrapped->find_variable("__ptxprobe_entry")->initializer.at(0).name;
    Function flat = flatten(*wrapped, entry, place);
    check_restrictions(flat);
    flat.name = kFunctionName;
    flat.linkage = Linkage::kVisible;
    const Module module{{6, 3}, {"sm_70"}, 64, {std::move(flat)}};  // As old as a twin can be.
    if (ptxas) check_assembles(module, *ptxas);
    functions.back().ptx = print(module);
  }
  return functions;
}

void inline_user_code(Function& function, const probes::Spec& spec) {
  if (spec.functions.empty()) return;
  std::map<uint32_t, Module> parsed;
  inline_calls(function, [&](const Instruction&, std::string_view callee) -> const Function* {
    for (uint32_t index = 0; index < spec.functions.size(); ++index) {
      if (callee != user_function_name(index)) continue;
      if (!parsed.contains(index)) parsed[index] = parse(spec.functions[index].ptx);
      return parsed[index].find_function(kFunctionName);
    }
    return nullptr;
  });
}

}  // namespace ptxprobe::injector
