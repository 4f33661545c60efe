#include "lifter/kernel_data.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cctype>
#include <cstring>

#include "lifter/unliftable.h"

namespace ptxprobe::lifter {
namespace {

using ptxparse::CubinKernel;
using ptxparse::Space;
using SymbolKind = CubinKernel::SymbolKind;

enum Bank : uint32_t { kDriverBank = 0, kLiteralBank = 2, kConstantBank = 3, kAddressBank = 4 };

constexpr const char* kStack = "__lifted_stack";
constexpr const char* kStaticShared = "__lifted_shared";
constexpr const char* kDynamicShared = "__lifted_dynamic_shared";

/// Where the driver puts things in bank 0. A negative offset stands for none.
struct DriverBank {
  int64_t block_size;
  int64_t grid_size;
  int64_t shared_window;
  int64_t local_window;
  int64_t stack_top;
  int64_t dynamic_shared_bytes;
  int64_t environment;        ///< `%envreg0` and on, which a cooperative launch uses.
  int64_t constant_address;   ///< The generic address of bank 3.
  int64_t parameter_address;  ///< That of the parameters; before sm_90, of this bank.
  int64_t sm_count;
  int64_t descriptor;  ///< The default cache policy.
  int64_t has_clusters;
  int64_t cluster_size;
  int64_t cluster_size_reciprocal;
  int64_t cluster_count;
  int64_t cluster_blocks;
};

DriverBank driver_bank(uint32_t sm) {
  if (sm < 90)
    return {0, 0xc, 0x18, 0x20, 0x28, 0x2c, 0x88, 0x50, 0x40, 0x10c, 0x118, -8, -16, -16, -16, -8};
  if (sm < 100)
    return {0,     0xc,   -8,    0x20,  0x28,  0x2c,  0x40,  0xd0,
            0x198, 0x10c, 0x208, 0x140, 0x144, 0x150, 0x15c, 0x188};
  return {0x360, 0x370, -8,    0x2f8, 0x37c, 0x2ac, 0x250, 0x120,
          0x348, 0x2d0, 0x358, 0x36c, 0x2a0, 0x2b0, 0x2c0, 0x2cc};
}

uint32_t alignment_of(uint64_t offset, uint32_t most) {
  return 1U << std::countr_zero(offset | most);
}

void check_identifier(std::string_view name) {
  const auto is_part = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '$'; };
  if (name.empty() || name == "_" || name == "$" || std::isdigit(name[0]) != 0 ||
      !std::ranges::all_of(name, is_part)) {
    throw Unliftable("it has a symbol whose name PTX cannot spell");
  }
}

uint64_t bytes_at(std::string_view data, uint64_t offset, uint32_t bytes) {
  uint64_t value = 0;
  if (offset < data.size())
    std::memcpy(&value, &data[offset], std::min<uint64_t>(bytes, data.size() - offset));
  return value;
}

ptxparse::Variable array_of(Space space, std::string_view name, uint64_t bytes, uint32_t align,
                            std::string_view initial, uint32_t element_bytes) {
  ptxparse::Variable variable = ptxparse::make_bytes(space, name, bytes / element_bytes, align);
  variable.type = fmt::format("{}{}", element_bytes == 1 ? 'b' : 'u', 8 * element_bytes);
  PtxList elements;
  for (uint64_t at = 0; at < initial.size(); at += element_bytes) {
    elements.push_back(ptxparse::unsigned_integer(bytes_at(initial, at, element_bytes)));
  }
  if (!elements.empty()) variable.initializer.push_back(ptxparse::vector_of(std::move(elements)));
  return variable;
}

}  // namespace

KernelData::KernelData(const CubinKernel& kernel, PtxBuffer& out)
    : kernel_(kernel),
      out_(out),
      reserved_shared_(kernel.architecture.sm >= 90 ? 1024 : 0),
      stack_bytes_((kernel.stack_bytes + 15) & ~15U) {
  constexpr uint32_t kMaxStackBytes = 512 << 10;
  check_identifier(kernel.name);
  if (kernel.stack_bytes > kMaxStackBytes) throw Unliftable("the size of its stack is not known");
  if (kernel.shared_bytes.value_or(reserved_shared_) < reserved_shared_) {
    throw Unliftable("its shared memory has an unknown layout");
  }
  for (uint32_t i = 0; i < kernel.symbols.size(); ++i) {
    const CubinKernel::Symbol& symbol = kernel.symbols[i];
    if (symbol.kind == SymbolKind::kConstant && symbol.bytes != 0) constants_[symbol.offset] = i;
  }
}

/// The last that starts at or before an offset in bank 0, or else the first.
const CubinKernel::Parameter* KernelData::parameter_at(int64_t offset) const {
  const auto& all = kernel_.parameters;
  const auto after =
      std::ranges::upper_bound(all, offset - kernel_.parameter_base, {},
                               [](const auto& each) { return int64_t{each.offset}; });
  return after == all.begin() ? all.data() : &after[-1];
}

std::string KernelData::name_of(const CubinKernel::Parameter& parameter) const {
  return fmt::format("param_{}", &parameter - kernel_.parameters.data());
}

const CubinKernel::Symbol& KernelData::constant_at(int64_t offset) {
  if (constants_.empty() || constants_.begin()->first != 0)
    throw Unliftable("its constants have no names");
  uses_constants_ = true;
  return kernel_.symbols[std::prev(constants_.upper_bound(std::max<int64_t>(offset, 0)))->second];
}

std::optional<KernelData::Place> KernelData::place(uint32_t bank, int64_t offset, uint32_t bytes) {
  if (bank == kConstantBank) {
    const CubinKernel::Symbol& symbol = constant_at(offset);
    return Place{"const", ptxparse::address(symbol.name, offset - symbol.offset)};
  }
  if (bank != kDriverBank || kernel_.parameters.empty()) return std::nullopt;
  const CubinKernel::Parameter& parameter = *parameter_at(offset);
  const int64_t inside = offset - kernel_.parameter_base - parameter.offset;
  if (inside < 0 || inside + bytes > parameter.bytes) return std::nullopt;
  return Place{"param", ptxparse::address(name_of(parameter), inside)};
}

KernelData::Place KernelData::indexed_place(uint32_t bank, int64_t offset, const Ptx& index) {
  const auto from = [&](const char* space, const std::string& name, int64_t start) {
    const Ptx sum =
        out_.b64("add.s64", {out_.b64("mov.u64", {ptxparse::name(name)}),
                             out_.b64("cvt.s64.s32", {out_.in_register(index, Width::B32)})});
    return Place{space, ptxparse::address(sum.name, offset - start)};
  };
  if (bank == kDriverBank && !kernel_.parameters.empty()) {
    const CubinKernel::Parameter& parameter = *parameter_at(offset);
    return from("param", name_of(parameter), kernel_.parameter_base + parameter.offset);
  }
  if (bank == kConstantBank) {
    const CubinKernel::Symbol& symbol = constant_at(offset);
    return from("const", std::string(symbol.name), symbol.offset);
  }
  if (bank != kLiteralBank || kernel_.literals.empty())
    throw Unliftable("has an index into that bank");
  uses_literals_ = true;
  return from("global.nc", "__const_" + kernel_.name, 0);
}

Ptx KernelData::word(uint32_t bank, int64_t offset, uint32_t bytes, const Instruction& reader) {
  if (const std::optional<Place> found = place(bank, offset, bytes)) {
    return out_.b32(fmt::format("ld.{}.u{}", found->space, 8 * bytes), {found->address});
  }
  if (bank == kLiteralBank && offset >= 0 && offset + bytes <= std::ssize(kernel_.literals)) {
    return integer(static_cast<int32_t>(bytes_at(kernel_.literals, offset, bytes)));
  }
  if (bank == kDriverBank && offset >= kernel_.parameter_base && !kernel_.parameters.empty()) {
    if (bytes == 1) return integer(0);  // Padding.
    const Ptx high = word(bank, offset + bytes / 2, bytes / 2, reader);
    return out_.b32("or.b32", {word(bank, offset, bytes / 2, reader),
                               out_.b32("shl.b32", {high, integer(4L * bytes)})});
  }
  if (bytes < 4 && offset >= 0 && offset % bytes == 0) {
    return out_.b32("bfe.u32", {word(bank, offset & ~3, 4, reader), integer(8 * (offset % 4)),
                                integer(8L * bytes)});
  }
  if (bytes == 4 && offset % 4 == 0) {
    if (const std::optional<Ptx> address = driver_address(bank, offset & ~7))
      return out_.word_of(*address, offset % 8 != 0);
    if (const std::optional<Ptx> value = bank == kDriverBank ? driver_word(offset) : std::nullopt)
      return *value;
  }
  return out_.unknown(reader.describe() + " reads a constant whose meaning is not known");
}

Ptx KernelData::wide(uint32_t bank, int64_t offset, const Instruction& reader) {
  if (const std::optional<Place> found = place(bank, offset, 8)) {
    return out_.b64(fmt::format("ld.{}.b64", found->space), {found->address});
  }
  if (const std::optional<Ptx> address = driver_address(bank, offset)) return *address;
  return out_.pack(word(bank, offset, 4, reader), word(bank, offset + 4, 4, reader));
}

std::optional<Ptx> KernelData::driver_word(int64_t offset) {
  constexpr int64_t kEnvironmentRegisters = 8;
  const DriverBank bank = driver_bank(kernel_.architecture.sm);
  const auto special = [&](const std::string& name) {
    return out_.b32("mov.b32", {ptxparse::name(name)});
  };
  const auto index_from = [&](int64_t first) { return static_cast<uint64_t>(offset - first) / 4; };
  for (const auto& [first, name] : {std::pair(bank.block_size, "%ntid"),
                                    {bank.grid_size, "%nctaid"},
                                    {bank.cluster_size, "%cluster_nctaid"},
                                    {bank.cluster_count, "%nclusterid"}}) {
    if (index_from(first) < 3) return special(fmt::format("{}.{}", name, "xyz"[index_from(first)]));
  }
  if (const uint64_t axis = index_from(bank.cluster_size_reciprocal); axis < 3)
    return out_.b32(
        "rcp.rp.f32",
        {out_.b32("cvt.rn.f32.u32", {special(fmt::format("%cluster_nctaid.{}", "xyz"[axis]))})});
  if (index_from(bank.environment) < kEnvironmentRegisters)
    return special(fmt::format("%envreg{}", index_from(bank.environment)));
  if (offset == bank.has_clusters) {
    return out_.b32("selp.b32", {integer(1), integer(0),
                                 out_.test("mov.pred", {ptxparse::name("%is_explicit_cluster")})});
  }
  if (offset == bank.cluster_blocks) return special("%cluster_nctarank");
  if (index_from(bank.descriptor) < 2) return integer(0);
  if (offset == bank.dynamic_shared_bytes) return special("%dynamic_smem_size");
  if (offset == bank.sm_count) return special("%nsmid");
  if (offset != bank.stack_top) return std::nullopt;
  return stack_bytes_ == 0 ? integer(0)
                           : out_.b32("add.s32", {stack_start(Width::B32), integer(stack_bytes_)});
}

std::optional<Ptx> KernelData::driver_address(uint32_t bank, int64_t offset) {
  if (bank == kAddressBank) {
    const auto found = kernel_.addresses.find(offset);
    if (found == kernel_.addresses.end()) return std::nullopt;
    const auto [index, addend] = found->second;
    const SymbolKind kind = kernel_.symbols[index].kind;
    if (kind == SymbolKind::kExternalFunction) return integer(0);  // A call goes by its name.
    if (kind != SymbolKind::kGlobal) return std::nullopt;
    const Ptx address = out_.b64("cvta.global.u64", {ptxparse::name(use(index))});
    return addend == 0 ? address : out_.b64("add.s64", {address, integer(addend)});
  }
  if (bank != kDriverBank || offset < 0) return std::nullopt;
  const DriverBank offsets = driver_bank(kernel_.architecture.sm);
  if (offset == offsets.shared_window) return shared_window();
  if (offset == offsets.local_window) {
    const Ptx start = stack_start(Width::B64);
    return out_.b64("sub.s64", {out_.b64("cvta.local.u64", {start}), start});
  }
  if (offset == offsets.constant_address && !constants_.empty()) {
    return out_.b64("cvta.const.u64", {ptxparse::name(constant_at(0).name)});
  }
  if (offset != offsets.parameter_address || kernel_.parameters.empty()) return std::nullopt;
  const Ptx first = out_.b64(
      "cvta.param.u64", {out_.b64("mov.u64", {ptxparse::name(name_of(kernel_.parameters[0]))})});
  // Padding precedes a first parameter that is aligned more than the bank's place for them.
  const int64_t before =
      kernel_.parameters[0].offset + (kernel_.architecture.sm >= 90 ? 0 : kernel_.parameter_base);
  return before == 0 ? first : out_.b64("sub.s64", {first, integer(before)});
}

std::string_view KernelData::function_at(int64_t offset) const {
  const auto found = kernel_.addresses.find(offset);
  if (found == kernel_.addresses.end()) return {};
  const CubinKernel::Symbol& symbol = kernel_.symbols[found->second.symbol];
  return symbol.kind == SymbolKind::kExternalFunction ? symbol.name : "";
}

void KernelData::declare(ptxparse::Function function) {
  if (std::ranges::count(functions_, function.name, &ptxparse::Function::name) == 0) {
    functions_.push_back(std::move(function));
  }
}

Ptx KernelData::shared_start(Width width) {
  uses_shared_ = true;
  const bool has_static = kernel_.shared_bytes.value_or(0) > reserved_shared_;
  return out_.compute(width, width == Width::B32 ? "mov.u32" : "mov.u64",
                      {ptxparse::name(has_static ? kStaticShared : kDynamicShared)});
}

Ptx KernelData::stack_start(Width width) {
  uses_stack_ = true;
  return out_.compute(width, width == Width::B32 ? "mov.u32" : "mov.u64", {ptxparse::name(kStack)});
}

Ptx KernelData::shared_offset() {
  return reserved_shared_ != 0 ? integer(0) : shared_start(Width::B32);
}

Ptx KernelData::cluster_rank() {
  return out_.b32("shr.u32", {shared_start(Width::B32), integer(24)});
}

Ptx KernelData::shared_window() { return out_.b64("cvta.shared.u64", {shared_start(Width::B64)}); }

std::string KernelData::use(uint32_t symbol) {
  if (kernel_.symbols[symbol].kind == SymbolKind::kConstant) {
    uses_constants_ = true;
  } else if (std::ranges::count(used_globals_, symbol) == 0) {
    used_globals_.push_back(symbol);
  }
  return std::string(kernel_.symbols[symbol].name);
}

ptxparse::Variable KernelData::variable(uint32_t index, uint64_t bytes) {
  const CubinKernel::Symbol& symbol = kernel_.symbols[index];
  check_identifier(symbol.name);
  if (std::ranges::count(kernel_.symbols, symbol.name, &CubinKernel::Symbol::name) > 1) {
    throw Unliftable(fmt::format("its module has several variables called {}", symbol.name));
  }
  const uint32_t align = alignment_of(symbol.offset, 256);
  const uint32_t element_bytes = alignment_of(align | bytes, 8);
  const Space space = symbol.kind == SymbolKind::kConstant ? Space::kConst : Space::kGlobal;
  ptxparse::Variable variable =
      array_of(space, symbol.name, std::max<uint64_t>(bytes, element_bytes), align, symbol.initial,
               element_bytes);
  if (symbol.is_managed) variable.attributes.push_back({"managed"});
  for (const auto& [offset, address] : symbol.addresses) {
    if (element_bytes != 8 || offset % 8 != 0 ||
        kernel_.symbols[address.symbol].kind != SymbolKind::kGlobal) {
      throw Unliftable(
          fmt::format("{} holds the address of a function or a constant", symbol.name));
    }
    variable.initializer[0].elements[offset / 8] = {.kind = ptxparse::OperandKind::kGeneric,
                                                    .value = address.addend,
                                                    .name = use(address.symbol)};
  }
  return variable;
}

std::pair<ptxparse::Function, std::vector<ptxparse::Item>> KernelData::finish() {
  std::vector<ptxparse::Item> items(functions_.begin(), functions_.end());
  // Code may index from one constant into the next, so they keep their order and their distances.
  std::vector<ptxparse::Variable> constants;
  for (auto each = constants_.begin(); uses_constants_ && each != constants_.end(); ++each) {
    const auto next = std::next(each);
    constants.push_back(variable(each->second, next == constants_.end()
                                                   ? kernel_.symbols[each->second].bytes
                                                   : next->first - each->first));
  }
  std::vector<ptxparse::Variable> globals;
  while (globals.size() < used_globals_.size()) {  // One may hold the address of another.
    const uint32_t symbol = used_globals_[globals.size()];
    globals.push_back(variable(symbol, kernel_.symbols[symbol].bytes));
  }
  // A variable must be declared before one that holds its address.
  for (const bool holds_addresses : {false, true}) {
    for (size_t i = globals.size(); i-- > 0;) {
      if (kernel_.symbols[used_globals_[i]].addresses.empty() != holds_addresses)
        items.emplace_back(std::move(globals[i]));
    }
  }
  items.insert(items.end(), constants.begin(), constants.end());
  if (uses_literals_) {
    items.emplace_back(array_of(Space::kGlobal, "__const_" + kernel_.name, kernel_.literals.size(),
                                16, kernel_.literals, 1));
  }

  ptxparse::Function function{.linkage = ptxparse::Linkage::kVisible,
                              .is_kernel = true,
                              .is_definition = true,
                              .name = kernel_.name,
                              .directives = kernel_.directives};
  uint32_t end = 0;
  for (const CubinKernel::Parameter& parameter : kernel_.parameters) {
    const uint32_t padding =
        parameter.offset - std::exchange(end, parameter.offset + parameter.bytes);
    const bool is_scalar = std::has_single_bit(parameter.bytes) && parameter.bytes <= 8 &&
                           parameter.offset % parameter.bytes == 0 && padding < parameter.bytes;
    function.params.push_back(
        is_scalar
            ? ptxparse::make_param(fmt::format("b{}", 8 * parameter.bytes), name_of(parameter))
            : ptxparse::make_bytes(
                  Space::kParam, name_of(parameter), parameter.bytes,
                  padding < 16 ? alignment_of(parameter.offset, 16)
                               : alignment_of(kernel_.parameter_base + parameter.offset, 256)));
  }
  if (uses_stack_)
    function.body.emplace_back(
        ptxparse::make_bytes(Space::kLocal, kStack, std::max(stack_bytes_, 16U), 16));
  if (const uint32_t bytes = kernel_.shared_bytes.value_or(reserved_shared_) - reserved_shared_) {
    function.body.emplace_back(ptxparse::make_bytes(Space::kShared, kStaticShared, bytes, 16));
  } else if (uses_shared_) {
    ptxparse::Variable dynamic = ptxparse::make_bytes(Space::kShared, kDynamicShared, 0, 16);
    dynamic.linkage = ptxparse::Linkage::kExtern;
    items.emplace_back(std::move(dynamic));
  }
  return {std::move(function), std::move(items)};
}

}  // namespace ptxprobe::lifter
