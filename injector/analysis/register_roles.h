// What ptxas knows of a register's value, and would forget if that went through memory.
#pragma once

#include <cstdint>
#include <set>
#include <vector>

#include "ptxparse/symbols.h"

namespace ptxprobe::injector {

/// In bytes. ptxas merges neighbouring accesses up to this.
inline constexpr int64_t kWidestAccess = 16;

struct RegisterUses {
  std::vector<ptxparse::RegisterId> read;
  std::vector<ptxparse::RegisterId> written;
};

RegisterUses register_uses(const ptxparse::Function& function, const ptxparse::SymbolTable& symbols,
                           size_t statement);

/// By register: it only ever holds a number, a parameter or the address of a variable.
std::vector<bool> find_constants(const ptxparse::Function& kernel,
                                 const ptxparse::SymbolTable& symbols);

/// The registers that add up to the addresses of neighbours in shared memory. ptxas merges those
/// only while it knows the low bits.
std::set<ptxparse::RegisterId> find_merged_bases(const ptxparse::Function& function,
                                                 const ptxparse::SymbolTable& symbols);

}  // namespace ptxprobe::injector
