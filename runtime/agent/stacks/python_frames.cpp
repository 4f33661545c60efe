#include "runtime/agent/stacks/python_frames.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <string_view>

#include "runtime/agent/driver.h"
#include "support/utf8.h"

namespace ptxprobe::agent {
namespace {

constexpr int kNone = -1;

/// Offsets in CPython's structures, from its headers for a 64-bit machine. They hold throughout a
/// minor version.
struct PythonLayout {
  std::string_view version;
  int thread_frame;  ///< In PyThreadState: of the frame, or of a _PyCFrame.
  int cframe_frame;
  int previous, code, instruction, locals, owner;    ///< In a frame.
  int file, name, first_line, line_table, bytecode;  ///< In a PyCodeObject.
  int ascii_text, other_text;                        ///< In a compact string.
};

// clang-format off
constexpr PythonLayout kPythonLayouts[] = {
    {"3.10.", 24, kNone, 24, 32, 96, 352, kNone, 104, 112, 40, 120, kNone, 48, 72},
    {"3.11.", 56, 8,     48, 32, 56, 72,  69,    112, 128, 72, 136, 184,   48, 72},
    {"3.12.", 56, 0,     8,  0,  56, 72,  70,    112, 128, 68, 136, 192,   40, 56},
    {"3.13.", 72, kNone, 8,  0,  56, 72,  70,    112, 128, 68, 136, 200,   40, 56},
    {"3.14.", 72, kNone, 8,  0,  56, 80,  74,    112, 128, 68, 136, 208,   40, 56},
};
// clang-format on

// The same in every version.
constexpr int kObjectType = 8;
constexpr int kObjectSize = 16;
constexpr int kTypeName = 24;
constexpr int kStringState = 32;
constexpr int kBytesData = 32;
constexpr char kFirstInterpreterOwner = 3;

template <class T = const char*>
T member(const void* object, int offset) {
  T value;
  std::memcpy(static_cast<void*>(&value), static_cast<const char*>(object) + offset, sizeof value);
  return value;
}

/// From 3.14 on, a frame's references have tags in their low bits.
const char* reference(const char* frame, int offset) {
  return member(frame, offset) - (member<uintptr_t>(frame, offset) & 3);
}

struct Interpreter {
  template <class T>
  static T* find(const char* name) {
    return reinterpret_cast<T*>(real_dlsym()(RTLD_DEFAULT, name));
  }

  Interpreter() {
    auto* get_version = find<const char*()>("Py_GetVersion");
    dlerror();  // Clears the agent's own failed look-ups.
    if (get_version == nullptr) return;
    version = get_version();
    if (thread_state == nullptr || line_of == nullptr ||
        version.find("free-threading") != version.npos)
      return;
    for (const PythonLayout& each : kPythonLayouts) {
      if (version.starts_with(each.version)) layout = &each;
    }
  }

  const char* (*thread_state)() = find<const char*()>("PyGILState_GetThisThreadState");
  int (*line_of)(const void*, int) = find<int(const void*, int)>("PyCode_Addr2Line");
  const char* code_type = find<const char>("PyCode_Type");
  std::string_view version;
  const PythonLayout* layout = nullptr;
};

const Interpreter& interpreter() {
  static const Interpreter kInterpreter;
  return kInterpreter;
}

const PythonLayout& layout() { return *interpreter().layout; }

/// The code points of a string, of `width` bytes each.
struct PythonText {
  explicit PythonText(const char* string) {
    const auto state = member<uint8_t>(string, kStringState);
    const bool is_compact = (state & 0x20) != 0;
    const bool is_ascii = (state & 0x40) != 0;
    if (!is_compact) return;  // It is of a subclass of str.
    width = state >> 2 & 7;
    bytes = {string + (is_ascii ? layout().ascii_text : layout().other_text),
             member<size_t>(string, kObjectSize) * width};
  }

  std::string utf8() const {
    std::string text;
    for (size_t at = 0; at < bytes.size(); at += width) {
      uint32_t code = 0;
      std::memcpy(&code, &bytes[at], width);
      if (code >= 0xDC80 && code <= 0xDCFF) {  // Python's way to keep a path's stray byte.
        text += static_cast<char>(code);
      } else {
        append_utf8(text, code);
      }
    }
    return text;
  }

  size_t width = 1;
  std::string_view bytes;
};

/// Its last eight bytes, or all of a shorter one.
uint64_t tail_of(std::string_view bytes) {
  if (bytes.size() >= 8) return member<uint64_t>(bytes.data() + bytes.size() - 8, 0);
  uint64_t word = 0;
  for (const char byte : bytes) word = word << 8 | static_cast<uint8_t>(byte);
  return word;
}

}  // namespace

PythonFrame::PythonFrame(const char* frame) : frame_(frame) {
  const PythonLayout& at = layout();
  while (frame_ != nullptr && at.owner != kNone && frame_[at.owner] >= kFirstInterpreterOwner)
    frame_ = member(frame_, at.previous);
  if (frame_ != nullptr && member(code(), kObjectType) != interpreter().code_type) frame_ = nullptr;
}

PythonFrame PythonFrame::innermost() {
  const Interpreter& python = interpreter();
  const char* thread = python.layout != nullptr ? python.thread_state() : nullptr;
  if (thread == nullptr) return {};
  const char* frame = member(thread, python.layout->thread_frame);
  const bool is_direct = python.layout->cframe_frame == kNone || frame == nullptr;
  return PythonFrame(is_direct ? frame : member(frame, python.layout->cframe_frame));
}

std::string PythonFrame::unknown_version() {
  const Interpreter& python = interpreter();
  return std::string(python.layout == nullptr ? python.version.substr(0, python.version.find(" ("))
                                              : "");
}

PythonFrame PythonFrame::caller() const { return PythonFrame(member(frame_, layout().previous)); }

const void* PythonFrame::code() const { return reference(frame_, layout().code); }

const void* PythonFrame::first_argument() const { return reference(frame_, layout().locals); }

int PythonFrame::instruction_offset() const {
  const PythonLayout& at = layout();
  if (at.bytecode == kNone) return 2 * member<int>(frame_, at.instruction);
  return static_cast<int>(member(frame_, at.instruction) - static_cast<const char*>(code()) -
                          at.bytecode);
}

void PythonFrame::add_to(StackKey& key) const {
  // Code that is freed, as that of a notebook's cell, leaves its address to other code. So parts of
  // its file's name and of its line table count too.
  const PythonLayout& at = layout();
  const void* own = code();
  const char* lines = member(own, at.line_table);
  const std::string_view table(lines + kBytesData, member<size_t>(lines, kObjectSize));
  StackKey parts;
  parts.add(reinterpret_cast<uint64_t>(own) + (uint64_t{table.size()} << 48));
  parts.add(tail_of(PythonText(member(own, at.file)).bytes));
  parts.add(tail_of(table.substr(0, 8)));
  parts.add(uint64_t{member<uint32_t>(own, at.first_line)} << 32 |
            static_cast<uint32_t>(instruction_offset()));
  key.add(parts.bits());
}

abi::Frame PythonFrame::describe() const {
  const int line = interpreter().line_of(code(), instruction_offset());
  return {PythonText(member(code(), layout().file)).utf8(),
          static_cast<uint32_t>(std::max(line, 0)),
          PythonText(member(code(), layout().name)).utf8()};
}

const char* class_name_of(const void* object) {
  return member(member(object, kObjectType), kTypeName);
}

}  // namespace ptxprobe::agent
