#include <limits>

#include "probes/histogram.h"
#include "probes/report.h"
#include "tests/fuzz/targets.h"
#include "tests/probes/fake_compiler.h"
#include "tests/probes/support.h"

namespace ptxprobe::fuzz {
namespace {

using namespace probes;

/// A site that has every field, with operands of one shape.
FakeSite full_site(Element element, uint32_t elements) {
  FakeSite site;
  for (const FieldInfo& row : fields()) {
    if (row.type == FieldType::Operand) {
      const bool is_list =
          elements > 1 || row.field == Field::Srcs || row.field == Field::Registers;
      Fact fact = Fact::operand(element, elements, is_list);
      if (row.field == Field::Registers) fact.names.assign(elements, "%r1");
      site.with(row.field, fact);
    } else if (row.type == FieldType::Text && (row.is_static() || row.choices.empty())) {
      site.with(row.field, Fact::text(row.choices.empty() ? "k.cu" : std::string(row.choices[0])));
    } else {
      site.with(row.field, row.is_static() ? Fact::integer(4) : Fact::run_time());
    }
  }
  return site.with_params({Element::U64, Element::F32});
}

constexpr uint64_t kLeafValues[] = {0, 1, uint64_t{1} << 63, ~uint64_t{0}};

/// Calls `use` with the term's value for each of a few values of its leaves.
template <class Use>
void compute(const Term& term, const Use& use) {
  require(is_well_typed(term), "a term is well typed");
  for (const uint64_t bits : kLeafValues) {
    use(evaluate(term,
                 [&](const Term& leaf) { return leaf.type == Scalar::Bool ? bits & 1 : bits; }));
  }
}

void check_value(const Expr& expr, const FakeSite& site) {
  for (const Term& term : specialise(expr, site).terms) {
    compute(term, [&](uint64_t bits) {
      require(term.type != Scalar::Bool || bits <= 1, "a bool is 0 or 1");
    });
  }
}

bool is_histogram(const Aggregate& aggregate) {
  return aggregate.kind == AggregateKind::Hist || aggregate.kind == AggregateKind::LinearHist;
}

void check_at(const Probe& probe, const FakeSite& site) {
  for (const Expr* condition : {&probe.when, &probe.from, &probe.to}) {
    compute(specialise_condition(*condition, site),
            [](uint64_t bits) { require(bits <= 1, "a trigger is true or false"); });
  }
  for (const NamedExpr& capture : probe.captures) check_value(capture.expr, site);
  for (const NamedExpr& key : probe.by) check_value(key.expr, site);
  for (const Assignment& set : probe.sets) check_value(set.expr, site);
  for (const Aggregate& aggregate : probe.aggregates) {
    check_value(aggregate.expr, site);
    if (!is_histogram(aggregate)) continue;
    for (const Term& term : specialise(aggregate.expr, site).terms) {
      compute(bucket_of(aggregate, term), [&](uint64_t bucket) {
        require(bucket < bucket_count(aggregate), "every value has a bucket");
        bucket_bounds(aggregate, bucket);
      });
    }
  }
}

void check_report(const Probe& probe) {
  std::vector<ReportRow> rows;
  for (const ScalarValue& value : std::initializer_list<ScalarValue>{
           {}, int64_t{INT64_MIN}, uint64_t{3}, 2.5, std::numeric_limits<double>::quiet_NaN()}) {
    rows.push_back(
        {std::vector(probe.by.size(), value), std::vector(probe.aggregates.size(), value)});
  }
  const Findings findings = make_findings(probe, rows);
  require(findings.top.size() + findings.omitted <= rows.size(), "a row gives one finding at most");
}

void check_patterns(const Probe& probe) try {
  probe.matches({"_Z4spmvIfEvPT_i", "void spmv<float>(float*, int)", "spmv<float>"});
} catch (const std::runtime_error& error) {
  require(std::string_view(error.what()).starts_with("the kernel pattern 'regex:"),
          "a match fails only at its limits");
}

void load(const SpecSource& source) try {
  static const FakeSite kSites[] = {{}, full_site(Element::S32, 1), full_site(Element::F16, 4)};
  for (const Probe& probe : load_specs({source}, {}, fake_compiler).probes) {
    check_patterns(probe);
    for (const FakeSite& site : kSites) check_at(probe, site);
    check_report(probe);
  }
} catch (const SpecError& error) {
  require(error.diagnostic().line >= 1 || source.text.size() > kMaxSpecBytes,
          "an error has a place");
}

}  // namespace

void spec(std::string_view input) {
  load({"spec.yaml", std::string(input), input.starts_with("at:")});
}

}  // namespace ptxprobe::fuzz
