// What the compilers of frameworks have made of the user's lines: the operations in each fused
// kernel.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/abi/site_table.h"

namespace ptxprobe::session {

struct FusedKernel {
  struct Operation {
    std::vector<abi::Frame> frames;  ///< Where it was traced, innermost first.
    std::string op;
    std::string module;
  };

  /// Those with frames that an instruction may have come from. `is_guess` is set if nothing narrows
  /// them down.
  std::vector<const Operation*> candidates(const abi::InlineChain& chain, std::string_view opcode,
                                           bool& is_guess) const;

  std::vector<Operation> operations;
  /// Indexes of operations: by the line of generated code, or else by a part of the PTX opcode.
  std::map<uint32_t, std::vector<size_t>> by_line;
  std::map<std::string, std::vector<size_t>> by_opcode;
  std::string file;           ///< The base name of the generated code, if there is any.
  bool is_uncertain = false;  ///< It may be another kernel of the same name.
};

/// Sources that were put together from the program's string literals, as CuPy's are.
struct Literals {
  /// Moves a frame in such a source to its literal. If it is in none, it is not the user's.
  void trace_back(abi::Frame& frame) const;

  /// A file and a line, by the source's base name and line.
  std::map<std::string, std::map<uint32_t, std::pair<std::string, uint32_t>>> places;
};

/// Not thread-safe.
class CompiledCode {
 public:
  /// As abi::AddCompiled has it. Throws std::exception if it is malformed.
  void add(const std::string& json);

  bool is_generated(const std::string& file) const { return generated_.contains(file); }

  /// Those known so far.
  std::shared_ptr<const Literals> literals() const { return literals_; }

  /// Inductor's kernel that is launched at this frame of its generated code, or null.
  std::shared_ptr<const FusedKernel> launched_at(const abi::Frame& frame) const;
  /// XLA's kernel of that name in one of the program's modules, or null. Call it at the kernel's
  /// first launch: it is taken to be of the latest executable that has none in another module.
  std::shared_ptr<const FusedKernel> claim(const std::string& kernel, uint64_t image);

 private:
  std::set<std::string> generated_;
  std::shared_ptr<const Literals> literals_ = std::make_shared<const Literals>();
  std::map<std::pair<std::string, uint32_t>, std::shared_ptr<const FusedKernel>> calls_;
  std::map<std::string, std::vector<FusedKernel>> unclaimed_;  ///< By name, oldest first.
  std::map<std::pair<std::string, uint64_t>, std::shared_ptr<const FusedKernel>> claimed_;
};

}  // namespace ptxprobe::session
