// An aggregator's argument, and the bounds of lhist.
#include "probes/aggregate_reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <span>
#include <utility>

#include "probes/checker.h"
#include "probes/histogram.h"
#include "probes/parser.h"
#include "probes/term_builder.h"

namespace ptxprobe::probes {
namespace {

constexpr uint32_t kMaxSteps = 256;
constexpr uint32_t kOuterBuckets = 3;  // Below the steps, above them, and NaN.
constexpr size_t kBucketCopies = 12;   // How often finding a bucket can mention the value.

Term bound(const Expr& expr) {
  check(expr, AttachSet::all());
  const std::optional<Term> number = constant_number(expr);
  if (!number) {
    throw ExprError(expr.position, "the bounds and the step of lhist must be constant numbers",
                    "as in lhist(latency, 0, 1000, 50); params work too");
  }
  const bool fits = number->type == Scalar::F64
                        ? std::isfinite(std::bit_cast<double>(number->bits))
                        : number->type == Scalar::I64 || number->bits >> 63 == 0;
  if (!fits) {
    throw ExprError(expr.position, "this is too large for lhist",
                    "values beyond the bounds get buckets of their own");
  }
  return *number;
}

// `arguments` are lo, hi and step.
void read_bounds(std::span<const Expr> arguments, Aggregate& histogram) {
  const Term bounds[] = {bound(arguments[0]), bound(arguments[1]), bound(arguments[2])};
  const Scalar type =
      std::ranges::count(bounds, Scalar::F64, &Term::type) != 0 ? Scalar::F64 : Scalar::I64;
  histogram.low = build::convert(bounds[0], type);
  histogram.high = build::convert(bounds[1], type);
  histogram.step = build::convert(bounds[2], type);
  if (build::compare(Op::Less, histogram.low, histogram.high).bits == 0) {
    throw ExprError(arguments[1].position, "lhist's hi must be above its lo",
                    "write lhist(x, lo, hi, step)");
  }
  if (build::compare(Op::Less, build::constant(type, 0), histogram.step).bits == 0) {
    throw ExprError(arguments[2].position, "lhist's step must be above 0");
  }
  if (bucket_count(histogram) > kMaxSteps + kOuterBuckets) {
    throw ExprError(arguments[2].position,
                    fmt::format("lhist can have at most {} steps", kMaxSteps),
                    "take a larger step or a smaller range, or use hist(x)");
  }
}

// `size`, perhaps converted, scaled by a constant, or chosen by a condition.
bool is_bytes(const Expr& expr) {
  const std::vector<Expr>& operands = expr.operands;
  const auto is_number = [](const Expr& operand) { return constant_number(operand).has_value(); };
  switch (expr.kind) {
    case ExprKind::Multiply:
      return std::ranges::any_of(operands, is_bytes) && std::ranges::any_of(operands, is_number);
    case ExprKind::Divide: return is_bytes(operands[0]) && is_number(operands[1]);
    case ExprKind::Select:
      return is_bytes(operands[1]) ? is_bytes(operands[2]) || is_number(operands[2])
                                   : is_bytes(operands[2]) && is_number(operands[1]);
    case ExprKind::Call:
      return expr.function >= Function::ToU8 && expr.function <= Function::ToF64 &&
             is_bytes(operands[0]);
    default: return is_field(expr, Field::Size);
  }
}

}  // namespace

void sum_bytes_over_lanes(Aggregate& aggregate, const Expr& when) {
  if (aggregate.kind != AggregateKind::Sum || !is_bytes(aggregate.expr)) return;
  const Expr zero{.scalar = Scalar::I64, .bits = 0};
  const Expr own{.kind = ExprKind::Select, .operands = {when, aggregate.expr, zero}};
  aggregate.expr = {.kind = ExprKind::Call, .function = Function::WarpSum, .operands = {own}};
}

Aggregate read_aggregate(ExprReader& reader, const NamedNode& item) {
  const YamlNode& node = *item.value;
  AggregateCall call =
      reader.within(node, [&] { return parse_aggregate(node.text, reader.scope()); });
  Aggregate aggregate{.name = item.name, .kind = call.kind, .expr = {.scalar = Scalar::I64}};
  if (call.arguments.empty()) return aggregate;

  Expr& value = aggregate.expr = std::move(call.arguments[0]);
  if (is_field(value, Field::Registers)) reader.fail(node, misplaced_registers(value));
  const bool is_linear = call.kind == AggregateKind::LinearHist;
  const bool has_buckets = is_linear || call.kind == AggregateKind::Hist;
  const ExprType type = reader.type_of(node, value, has_buckets ? kBucketCopies : 1);
  if (type == ExprType::Text) {
    reader.fail(node, {value.position,
                       fmt::format("{}() needs a number, but this is text", info(call.kind).name),
                       "to get a row for each text, put it in 'by'"});
  }
  if (type == ExprType::Bool) {
    value = {.kind = ExprKind::Call, .function = Function::ToS64, .operands = {value}};
  }
  if (is_linear) {
    reader.within(node, [&] { read_bounds(std::span(call.arguments).subspan(1), aggregate); });
  }
  return aggregate;
}

}  // namespace ptxprobe::probes
