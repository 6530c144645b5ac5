// A law on Wide, for an element whose parameter is an exponential beyond the range of a double.

#include "cpu/model/steps.h"
#include "families/common/evaluate_vector.h"
#include "families/tail.h"
#include "generated/distributions.h"

namespace probserve::PS_ISA {
namespace {

using model::law_inputs;

// Wide's own `exp` stops at exp_bound.
Wide unbounded_exp(double x) {
  const Scaled<Double> parts = unclamped_exp(Double(x));
  return Wide::scaled(parts.mantissa.raw, parts.exponent.raw);
}

template <class Rules>
double on_wide(const double* inputs, Options options, double* gradients) {
  const auto power = [&](int i) { return unbounded_exp(inputs[law_inputs + i]); };
  const auto input = [&](int i) { return inputs[i] * power(i); };
  const Rules rules = make_evaluator<Rules>(options, [&](int i) { return input(1 + i); });
  const auto outcome = rules.template evaluate<true>(inputs[0], 1, options);
  for (int i = 0; i <= Rules::parameter_count; ++i) {
    gradients[i] = (outcome.gradients[i] * power(i)).to_double();
    gradients[law_inputs + i] = times(input(i), outcome.gradients[i]).to_double();
  }
  return outcome.value.to_double();
}

// Of the structs, a model has only those of a distribution's own density and tails.
template <class Formula, class = void>
constexpr bool is_variant = has_components<Formula>;
template <class Formula>
constexpr bool is_variant<Formula, decltype(void(&Formula::exposure))> = true;

template <template <class> class Distribution>
model::ElementFunction element_function() {
  using Family = typename Distribution<Double>::Family;
  if constexpr (is_variant<Distribution<Wide>>) {
    return nullptr;
  } else if constexpr (is_same<Family, Density>) {
    return on_wide<Evaluator<Distribution, Wide>>;
  } else if constexpr (is_same<Family, Tails>) {
    return on_wide<TailEvaluator<Distribution, Wide>>;
  } else {
    return nullptr;
  }
}

}  // namespace
}  // namespace probserve::PS_ISA

probserve::model::ElementFunction probserve::model::find_beyond_range(const char* name) {
  using namespace PS_ISA;
#define PS_TRY(Kernel, unused) \
  if (__builtin_strcmp(name, #Kernel) == 0) return element_function<Kernel>();
  PS_FOR_EACH_KERNEL(PS_TRY, )
  return nullptr;
}
