// The rules for `cdf` and `sf`. They run in float64, whatever the dtype.
//
// A distribution's tails are a struct template over the lane type V, with
//   Family, parameter_count, a constructor    as in distributions/common/terms.h
//   is_discrete
//   lowest(), highest()     the ends of the support
//   tail<WithGradients>(x)  TailTerms, for an x between the ends; for counts, a whole one
//   quantile(level, ...)    see quantile.h
//   method(x), mean()       optional, where elements differ in how they are computed: a number
//                           below `method_count`, by which the CPU groups them
// As for a density, NaN on Lanes sends an element to Wide.
#pragma once

#include "families/common/evaluate.h"
#include "math/log.h"

namespace probserve::PS_ISA {

// One of the two tails: factor e^exponent. It is never so near 1 that the other is lost, unless it
// is exactly 1.
template <class V>
struct Tail {
  V exponent, factor;
  Mask<V> is_upper;

  PS_INLINE static Mask<V> side(bool upper) { return upper ? !Mask<V>{} : Mask<V>{}; }

  // From the logarithm of a tail that may be near 1.
  PS_INLINE static Tail of_log(V logarithm, Mask<V> is_upper) {
    const Mask<V> is_large = logarithm > -ln2;
    return {select(is_large, 0, logarithm), select(is_large, 0 - near_expm1(logarithm), 1),
            is_upper ^ is_large};
  }

  PS_INLINE Factors<V> size() const {
    if (PS_LIKELY(!any(exponent < -300))) return {moderate_exp(exponent) * factor, 1};
    const Factors<V> power = factored_exp(exponent);
    return {power.first * factor, power.second};
  }

  PS_INLINE V probability(Mask<V> upper) const {
    const V own = size().product();
    return select(upper ^ is_upper, 1 - own, own);
  }

  PS_INLINE V own_log() const { return exponent + log_of_product(factor, V(1)); }

  PS_INLINE V log(Mask<V> upper) const {
    const Mask<V> is_other = upper ^ is_upper;
    const V own = size().product(), argument = select(is_other, 1 - own, factor);
    const V logarithm = log1p(select(is_other, -own, factor - 1), argument).log;
    return select(argument == 0, -infinity(), logarithm + select(is_other, 0, exponent));
  }

  // The probability, or its logarithm, that `options` ask for.
  PS_INLINE V value(const Options& options) const {
    return options.is_log ? log(side(options.is_upper)) : probability(side(options.is_upper));
  }

  // What turns a partial of this tail's logarithm into one of that result.
  PS_INLINE Factors<V> chain(Mask<V> upper, bool is_log) const {
    const Mask<V> is_other = upper ^ is_upper;
    const Factors<V> own = size();
    const V of_other = is_log ? own.first / (own.product() - 1) : -own.first;
    return {select(is_other, of_other, is_log ? 1 : own.first),
            is_log ? select(is_other, own.second, 1) : own.second};
  }
};

template <class V, int ParameterCount>
struct TailTerms {
  Tail<V> tail;
  V partials[1 + ParameterCount];  // of its logarithm: the sample's, then each parameter's
};

// The formula's tail, made NaN where Lanes lack the range for it.
template <bool WithGradients, class Formula, class V>
PS_INLINE auto checked_tail(const Formula& formula, V x) {
  auto terms = formula.template tail<WithGradients>(x);
  terms.tail.factor = retry_unless(is_positive_normal(terms.tail.factor), terms.tail.factor);
  return terms;
}

struct Tails {};

constexpr int method_count = 3;

template <class Formula, class = void>
constexpr bool has_methods = false;
template <class Formula>
constexpr bool has_methods<Formula, decltype(void(&Formula::method))> = true;

template <template <class> class Distribution, class V>
class TailEvaluator {
 public:
  using Numbers = V;
  using Formula = Distribution<V>;
  using Retry = TailEvaluator<Distribution, Wide>;
  static constexpr int parameter_count = Distribution<V>::parameter_count;

  template <class... Parameters>
  PS_INLINE explicit TailEvaluator(Parameters... parameters)
      : formula_(parameters...), has_parameters_(((parameters == parameters) & ...)) {}

  template <bool WithGradients, UInt32 = ~0u>
  PS_INLINE Outcome<V, parameter_count> evaluate(V x, V weight, const Options& options) const {
    constexpr bool is_discrete = Distribution<V>::is_discrete;
    if constexpr (is_discrete) x = options.is_inclusive ? -floor(-x) - 1 : floor(x);
    const Mask<V> is_below = is_discrete ? x < 0 : x <= formula_.lowest();
    const Mask<V> is_beyond = is_below | (x >= (is_discrete ? V(infinity()) : formula_.highest()));
    const Mask<V> is_known = has_parameters_ & (x == x), is_plain = is_known & !is_beyond;

    auto terms = checked_tail<WithGradients>(formula_, select(is_plain, x, not_a_number()));
    Tail<V>& tail = terms.tail;
    if (!PS_LIKELY(all(is_plain))) {
      tail = {select(is_plain, tail.exponent, 0),
              select(is_plain, tail.factor, select(is_known, 1, V(not_a_number()))),
              (tail.is_upper & is_plain) | is_below};
    }
    Outcome<V, parameter_count> outcome;
    outcome.value = tail.value(options);
    Mask<V> is_unsure = is_nan(outcome.value);
    if constexpr (WithGradients) {
      const Mask<V> side = tail.side(options.is_upper);
      const Factors<V> chain = tail.chain(side, options.is_log);
      const Mask<V> is_impossible =
          (side ^ tail.is_upper) & (tail.factor == 1) & (tail.exponent == 0);
      const Mask<V> adds_nothing = (weight == 0) | is_impossible | (is_known & is_beyond);
      const Mask<V> is_defined = is_known & (weight == weight);
      PS_UNROLL
      for (int i = 0; i <= parameter_count; ++i) {
        const V partial = terms.partials[i];
        const V term = mul_add(partial * chain.first * weight, chain.second, 0);
        outcome.gradients[i] = select(adds_nothing | (is_defined & (partial == 0)), 0, term);
        is_unsure = is_unsure | (is_finite(weight) & !is_finite(outcome.gradients[i]));
      }
    }
    outcome.retry_lanes = lane_bits(is_unsure & is_plain);
    return outcome;
  }

  PS_INLINE V method(V x) const { return formula_.method(x); }

 private:
  Distribution<V> formula_;
  Mask<V> has_parameters_;
};

}  // namespace probserve::PS_ISA
