// The kernel of a distribution over numbers.
//
// The retry on Wide would double the registers of the whole kernel, and so halve the threads that
// run at once. The everyday kernel goes without, and counts the elements that it is unsure of. If
// there are any, the host runs the one that `Retries` in its place.
#pragma once

#include "cuda/elements.h"
#include "families/common/evaluate.h"

namespace probserve::PS_ISA {

template <template <class> class Distribution, class T, bool WithGradients, bool Retries>
class DensityFormula {
  using C = Computed<T>;
  using V = Lanes<C, 1>;

 public:
  using Stored = T;
  static constexpr bool with_gradients = WithGradients, retries = Retries, has_whole_packs = false;
  static constexpr int input_count = 1 + Distribution<V>::parameter_count, streamed_count = 1;
  static constexpr int output_count = WithGradients ? 1 + input_count : 1;

  template <class Source>
  PS_INLINE explicit DensityFormula(Source input)
      : evaluator_(make_evaluator<Distribution, V>([&](int i) { return input(1 + i); })) {}

  PS_INLINE Results<C, output_count> at(const C* sample, C weight, Options options) const {
    const auto outcome = evaluator_.template evaluate<WithGradients>(*sample, weight, options);
    auto results = numbers<C>(outcome, [](V lanes) { return lanes.raw; });
    results.tally.unsure = outcome.retry_lanes;
    return results;
  }

  PS_COLD static Results<double, output_count> retry(Values<double, input_count> inputs,
                                                     double weight, Options options) {
    const auto wide = make_evaluator<Distribution, Wide>([&](int i) { return inputs.each[1 + i]; });
    return numbers<double>(wide.template evaluate<WithGradients>(inputs.each[0], weight, options),
                           [](Wide number) { return number.to_double(); });
  }

 private:
  Evaluator<Distribution, V> evaluator_;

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

template <template <class> class Distribution, class T, bool WithGradients, bool Retries>
PS_INLINE void run_density(const Launch& launch) {
  run_elements<DensityFormula<Distribution, T, WithGradients, Retries>>(launch);
}

}  // namespace probserve::PS_ISA
