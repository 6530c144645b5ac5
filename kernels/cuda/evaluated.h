// The kernels of a distribution over numbers: each family's evaluator, in the loop of elements.h.
#pragma once

#include "cuda/elements.h"
#include "families/draw.h"
#include "families/hessian.h"
#include "families/quantile.h"

namespace probserve::PS_ISA {

template <class Rules, class T, class Form>
class EvaluatedFormula {
  using V = typename Rules::Numbers;

 public:
  using Stored = T;
  using C = typename V::Scalar;
  static constexpr bool has_whole_packs = false, has_edges = true,
                        has_positions = is_of_draws<Rules>;
  static constexpr int input_count = 1 + Rules::parameter_count, streamed_count = 1;
  static constexpr int output_count = Form::with_gradients ? 1 + input_count : 1;

  template <class Source>
  PS_INLINE EvaluatedFormula(Options options, Source input)
      : evaluator_(make_evaluator<Rules>(options, [&](int i) { return input(1 + i); })) {}

  PS_INLINE bool has_parameters() const {
    if constexpr (is_of_density<Rules>) {
      return evaluator_.has_parameters().raw;
    } else {
      return false;  // only packs ask, and the other families have none
    }
  }

  PS_INLINE Results<C, output_count> at(const C* sample, C weight, Options options) const {
    options.stored_bytes = sizeof(T);
    const auto outcome = evaluator_.template evaluate<Form::with_gradients, Form::wanted_gradients>(
        *sample, weight, options);
    auto results = numbers<C>(outcome, [](V lanes) { return lanes.raw; });
    results.tally.unsure = outcome.retry_lanes;
    return results;
  }

  PS_INLINE Results<C, output_count> unchecked(const C* sample, C weight, Options options,
                                               bool& is_ordinary) const {
    Mask<V> ordinary;
    const auto outcome =
        evaluator_.template unchecked<Form::with_gradients, Form::wanted_gradients>(
            *sample, weight, options, ordinary);
    is_ordinary = ordinary.raw;
    return numbers<C>(outcome, [](V lanes) { return lanes.raw; });
  }

  PS_COLD static Results<double, output_count> retry(Values<double, input_count> inputs,
                                                     double weight, Options options) {
    options.stored_bytes = sizeof(T);
    const auto wide =
        make_evaluator<typename Rules::Retry>(options, [&](int i) { return inputs.each[1 + i]; });
    return numbers<double>(
        wide.template evaluate<Form::with_gradients>(inputs.each[0], weight, options),
        [](Wide number) { return number.to_double(); });
  }

 private:
  Rules evaluator_;

  template <class Number, class Outcome, class Convert>
  PS_INLINE static Results<Number, output_count> numbers(const Outcome& outcome, Convert convert) {
    Results<Number, output_count> results;
    results.outputs[0] = convert(outcome.value);
    PS_UNROLL
    for (int k = 1; k < output_count; ++k) results.outputs[k] = convert(outcome.gradients[k - 1]);
    results.tally.outside = outcome.outside_lanes;
    results.tally.missing = outcome.missing_lanes;
    return results;
  }
};

template <template <class> class Distribution, class T, class Form>
PS_INLINE void run_density(const Launch& launch) {
  using Rules = Evaluator<Distribution, Lanes<Computed<T>, 1>>;
  run_elements<EvaluatedFormula<Rules, T, Form>, Form>(launch);
}

template <template <class> class Distribution, class T, class Form>
PS_INLINE void run_hessian(const Launch& launch) {
  run_elements<EvaluatedFormula<HessianEvaluator<Distribution, Double>, T, Form>, Form>(launch);
}

template <template <class> class Distribution, class T, class Form>
PS_INLINE void run_tail(const Launch& launch) {
  run_elements<EvaluatedFormula<TailEvaluator<Distribution, Double>, T, Form>, Form>(launch);
}

template <template <class> class Distribution, class T, class Form>
PS_INLINE void run_quantile(const Launch& launch) {
  run_elements<EvaluatedFormula<QuantileEvaluator<Distribution, Double>, T, Form>, Form>(launch);
}

template <template <class> class Distribution, class T, class Form>
PS_INLINE void run_draw(const Launch& launch) {
  run_elements<EvaluatedFormula<DrawEvaluator<Distribution, Double>, T, Form>, Form>(launch);
}

}  // namespace probserve::PS_ISA
