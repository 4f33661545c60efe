// The opcode table, through PTX ISA 9.0.
#include "ptxparse/opcodes.h"

#include <initializer_list>
#include <unordered_map>

#include "ptxparse/characters.h"

namespace ptxparse {
namespace {

struct WordHash {
  size_t operator()(std::string_view word) const { return hash_word(word); }
};

using Table = std::unordered_map<std::string_view, OpcodeClass, WordHash>;

Table make_table() {
  Table table;
  const auto add = [&](OpcodeClass kind, std::initializer_list<std::string_view> opcodes) {
    for (const std::string_view opcode : opcodes) table.emplace(opcode, kind);
  };
  // Arithmetic.
  add(OpcodeClass::kWritesFirst,
      {"abs",  "add", "addc", "bfe",  "bfi",   "bfind", "bmsk", "brev", "clz", "copysign",
       "cos",  "div", "dp2a", "dp4a", "ex2",   "fma",   "fns",  "lg2",  "mad", "mad24",
       "madc", "max", "min",  "mul",  "mul24", "neg",   "popc", "rcp",  "rem", "rsqrt",
       "sad",  "sin", "sqrt", "sub",  "subc",  "szext", "tanh", "testp"});
  // Logic and comparison.
  add(OpcodeClass::kWritesFirst, {"and", "cnot", "lop3", "not", "or", "selp", "set", "setp", "shf",
                                  "shl", "shr", "slct", "xor"});
  // Data movement.
  add(OpcodeClass::kWritesFirst,
      {"alloca",    "atom", "createpolicy", "cvt",  "cvta", "getctarank", "isspacep",
       "istypep",   "ld",   "ldu",          "mapa", "mov",  "multimem",   "prmt",
       "stacksave", "suld", "suq",          "tex",  "tld4", "txq"});
  // Warps, clusters and matrices.
  add(OpcodeClass::kWritesFirst,
      {"activemask", "clusterlaunchcontrol", "elect", "ldmatrix", "match", "mbarrier", "mma",
       "movmatrix", "redux", "shfl", "vote", "wmma"});
  // Video.
  add(OpcodeClass::kWritesFirst,
      {"vabsdiff", "vabsdiff2", "vabsdiff4", "vadd",  "vadd2", "vadd4", "vavrg2", "vavrg4",
       "vmad",     "vmax",      "vmax2",     "vmax4", "vmin",  "vmin2", "vmin4",  "vset",
       "vset2",    "vset4",     "vshl",      "vshr",  "vsub",  "vsub2", "vsub4"});
  add(OpcodeClass::kReadsAll, {"applypriority", "bra", "brx", "cp", "discard", "fence", "nanosleep",
                               "pmevent", "prefetch", "prefetchu", "red", "setmaxnreg", "st",
                               "stackrestore", "stmatrix", "sured", "sust", "tensormap"});
  add(OpcodeClass::kNoOperands, {"brkpt", "exit", "griddepcontrol", "membar", "ret", "trap"});
  add(OpcodeClass::kBarrier, {"bar", "barrier"});
  add(OpcodeClass::kCall, {"call"});
  add(OpcodeClass::kWarpgroup, {"wgmma"});
  add(OpcodeClass::kTensorCore, {"tcgen05"});
  return table;
}

}  // namespace

OpcodeClass opcode_class(std::string_view opcode) {
  static const Table kTable = make_table();
  const auto found = kTable.find(opcode);
  return found == kTable.end() ? OpcodeClass::kUnknown : found->second;
}

}  // namespace ptxparse
