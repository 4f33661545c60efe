// A probe's `code`: CUDA C++ functions that its expressions call. The caller supplies the compiler.
#pragma once

#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

#include "probes/term.h"

namespace ptxprobe::probes {

struct UserFunction {
  std::string name;
  Scalar result = Scalar::Bool;
  std::vector<Scalar> parameters;
  std::string ptx;  ///< The compiled function, which only the injector reads.
};

/// A compile error in the code. Lines and columns count from 1 in its text; line 0 is unknown.
class CodeError : public std::runtime_error {
 public:
  CodeError(unsigned at_line, unsigned at_column, const std::string& message, std::string fix = {})
      : std::runtime_error(message), line(at_line), column(at_column), hint(std::move(fix)) {}

  unsigned line;
  unsigned column;
  std::string hint;
};

/// Compiles `code` and returns those of `names` that it defines. Throws CodeError.
using CodeCompiler = std::function<std::vector<UserFunction>(
    const std::string& code, const std::vector<std::string>& names)>;

}  // namespace ptxprobe::probes
