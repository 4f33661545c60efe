// Specialises a checked expression for one site, giving terms. This resolves nulls, lists, strings
// and implicit conversions, so that the injector sees only typed scalars.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "probes/expr.h"
#include "probes/term.h"

namespace ptxprobe::probes {

/// What a site knows about one field.
struct Fact {
  enum class Kind {
    Absent,
    Integer,  ///< `bits`, read as the catalogue's type. For a Text field, an index into `choices`.
    Text,     ///< `string`. Only for Text fields.
    RunTime,  ///< Becomes Op::Field. For a Text field that is an I64 index into its `choices`,
              ///< or the number of the phase's path.
    Operand,  ///< `elements`, each Decode(Operand) with these `bits`. Only for Operand fields.
  };
  Kind kind = Kind::Absent;
  uint64_t bits = 0;
  std::string string;
  std::vector<Element> elements;   ///< At least one; exactly one unless it is a list.
  std::vector<std::string> names;  ///< Of the elements of Field::Registers.
  bool is_list = false;
  bool is_guess = false;  ///< Of Field::UserLine: the compiler did not say that it is this line.
  /// By element, or empty: it is known to be no float, so isnan() and isinf() are false for it.
  std::vector<bool> is_integer;

  static Fact absent() { return {}; }
  static Fact integer(uint64_t value) { return {.kind = Kind::Integer, .bits = value}; }
  static Fact text(std::string value) { return {.kind = Kind::Text, .string = std::move(value)}; }
  static Fact run_time() { return {.kind = Kind::RunTime}; }
  /// A vector or packed operand is a list of its elements. Otherwise `elements` is 1.
  static Fact operand(Element type, uint32_t elements = 1, bool list = false) {
    return {.kind = Kind::Operand, .elements = std::vector(elements, type), .is_list = list};
  }
};

/// `subject == text`, `subject ~ text` and `text ~ subject`, for a subject that is the launch's.
enum class TextRelation { Equals, Matches, IsMatchedBy };

/// The injector's description of one site.
class SiteFacts {
 public:
  virtual ~SiteFacts() = default;

  /// Never asked for Param, Src, Reg or Location. No static field but Size may be RunTime.
  virtual Fact field(Field field) const = 0;
  /// `src(index)` and `reg("name")`: Absent or Operand.
  virtual Fact source(uint32_t /*index*/) const { return Fact::absent(); }
  virtual Fact named_register(const std::string& /*name*/) const { return Fact::absent(); }
  /// Registers a test that the host makes at each launch, and returns its index. `subject` is a
  /// placeholder(), and `text` may be one. Called only for fields that are RunTime.
  virtual uint32_t text_test(const std::string& /*subject*/, TextRelation /*relation*/,
                             const std::string& /*text*/) const {
    return 0;
  }

  /// The type to load: `ref.element` if that is given and lies inside the parameter, or else the
  /// declared type. Nothing if there is no such parameter, or it is a struct and `ref` has no
  /// element. The term is Decode(Operand{field Param, index, bits = byte offset, element}).
  virtual std::optional<Element> param(const ParamRef& ref) const = 0;
};

/// Specialises an `expr` from load_specs(). It cannot fail if `facts` obeys the rules above.
/// A test gives one Bool Number, even on a list or a null.
SiteValue specialise(const Expr& expr, const SiteFacts& facts);

/// `expr` as a trigger: a Bool, and a constant if the site's static facts decide it.
Term specialise_condition(const Expr& expr, const SiteFacts& facts);

/// False if the trigger `expr` cannot hold at any site in a launch with these values of
/// `caller`, `op` and `module`.
bool may_hold(const Expr& expr, const std::function<std::string(Field)>& text_of);

/// Computes `expr` on the host, with the meaning that it has on the GPU. Its leaves must be
/// constants and columns of `row`.
ScalarValue host_value(const Expr& expr, std::span<const ScalarValue> row);

}  // namespace ptxprobe::probes
