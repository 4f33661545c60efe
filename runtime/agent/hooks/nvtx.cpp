// The entry points for phases: those of an NVTX injection library, and that of ptxprobe/phase.h.
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include <cstddef>
#include <type_traits>

#include "runtime/agent/host/phases.h"
#include "support/utf8.h"

using namespace ptxprobe::agent;

namespace {

/// The domain of ptxprobe/phase.h. NVTX's default one is null.
constexpr char kOwnDomain = 0;

std::string text_of(const char* text) { return text != nullptr ? text : ""; }

/// As UTF-8, whatever the program's locale.
std::string text_of(const wchar_t* text) {
  std::string out;
  for (; text != nullptr && *text != 0; ++text) ptxprobe::append_utf8(out, *text);
  return out;
}

std::string text_of(const nvtxEventAttributes_t* attributes) {
  constexpr size_t kNeeded = offsetof(nvtxEventAttributes_t, message) + sizeof attributes->message;
  if (attributes == nullptr || attributes->size < kNeeded) return {};
  const nvtxMessageValue_t& message = attributes->message;
  switch (attributes->messageType) {
    case NVTX_MESSAGE_TYPE_ASCII: return text_of(message.ascii);
    case NVTX_MESSAGE_TYPE_UNICODE: return text_of(message.unicode);
    case NVTX_MESSAGE_TYPE_REGISTERED:
      return text_of(reinterpret_cast<const char*>(message.registered));
    default: return {};
  }
}

/// A handle is the address of a copy of its text, which is the same for the same text.
template <class Handle, class Text>
Handle handle_for(Text text) {
  const char* copy = nullptr;
  quietly([&] { copy = Phases::get().intern(text_of(text)); });
  return reinterpret_cast<Handle>(const_cast<char*>(copy));
}

int push_in(nvtxDomainHandle_t domain, auto text) {
  int level = -1;
  quietly([&] { level = Phases::get().push(domain, text_of(text)); });
  return level;
}

int pop_in(nvtxDomainHandle_t domain) {
  int level = -1;
  quietly([&] { level = Phases::get().pop(domain); });
  return level;
}

nvtxRangeId_t start_in(nvtxDomainHandle_t /*domain*/, auto text) {
  nvtxRangeId_t id = 0;
  quietly([&] { id = Phases::get().start(text_of(text)); });
  return id;
}

void end_in(nvtxDomainHandle_t /*domain*/, nvtxRangeId_t id) {
  quietly([&] { Phases::get().end(id); });
}

nvtxStringHandle_t register_in(nvtxDomainHandle_t /*domain*/, auto text) {
  return handle_for<nvtxStringHandle_t>(text);
}

/// `Function` in the default domain.
template <auto Function, class... Parameters>
auto by_default(Parameters... arguments) {
  return Function(nullptr, arguments...);
}

/// Puts `function` in a slot of one copy of NVTX. Each library of the program may have a copy.
template <class Function>
void set_slot(const NvtxExportTableCallbacks& callbacks, NvtxCallbackModule module, unsigned id,
              std::type_identity_t<Function> function) {
  NvtxFunctionTable table = nullptr;
  unsigned size = 0;
  if (callbacks.GetModuleFunctionTable(module, &table, &size) == 0) return;
  if (id >= size || table[id] == nullptr) return;
  *table[id] = reinterpret_cast<NvtxFunctionPointer>(reinterpret_cast<void (*)()>(function));
}

}  // namespace

extern "C" {

/// NVTX makes the functions that are not set here do nothing.
int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t export_table) {
  using Attributes = const nvtxEventAttributes_t*;
  using Narrow = const char*;
  using Wide = const wchar_t*;
  const auto* callbacks =
      static_cast<const NvtxExportTableCallbacks*>(export_table(NVTX_ETID_CALLBACKS));
  if (callbacks == nullptr) return 0;

  // The compiler checks each function against the type that NVTX gives its slot.
#define SET(module, name, ...)                                            \
  set_slot<nvtx##name##_impl_fntype>(*callbacks, NVTX_CB_MODULE_##module, \
                                     NVTX_CBID_##module##_##name, __VA_ARGS__)
  SET(CORE, RangePushA, by_default<push_in<Narrow>, Narrow>);
  SET(CORE, RangePushW, by_default<push_in<Wide>, Wide>);
  SET(CORE, RangePushEx, by_default<push_in<Attributes>, Attributes>);
  SET(CORE, RangePop, [] { return pop_in(nullptr); });
  SET(CORE, RangeStartA, by_default<start_in<Narrow>, Narrow>);
  SET(CORE, RangeStartW, by_default<start_in<Wide>, Wide>);
  SET(CORE, RangeStartEx, by_default<start_in<Attributes>, Attributes>);
  SET(CORE, RangeEnd, by_default<end_in, nvtxRangeId_t>);
  SET(CORE2, DomainRangePushEx, push_in<Attributes>);
  SET(CORE2, DomainRangePop, pop_in);
  SET(CORE2, DomainRangeStartEx, start_in<Attributes>);
  SET(CORE2, DomainRangeEnd, end_in);
  SET(CORE2, DomainRegisterStringA, register_in<Narrow>);
  SET(CORE2, DomainRegisterStringW, register_in<Wide>);
  SET(CORE2, DomainCreateA, handle_for<nvtxDomainHandle_t, Narrow>);
  SET(CORE2, DomainCreateW, handle_for<nvtxDomainHandle_t, Wide>);
#undef SET
  return 1;
}

/// Programs that were built with ptxprobe/phase.h look this up, so it must stay as it is.
void ptxprobe_mark_phase(const char* name) {
  quietly([&] {
    Phases& phases = Phases::get();
    name != nullptr ? phases.push(&kOwnDomain, name) : phases.pop(&kOwnDomain);
  });
}

}  // extern "C"
