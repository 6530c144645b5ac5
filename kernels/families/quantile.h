// The rules for `quantile`, over the structs that tail.h describes.
//
// A formula's `quantile(level)` takes the smaller tail, which is above 0. For counts it need only
// be a guess, and the search goes on with the formula's `probe(x)` and `is_heavy()`.
#pragma once

#include "families/tail.h"
#include "math/stored.h"

namespace probserve::PS_ISA {

// A count's reach is the last probability whose quantile it is: its tail, moved toward the next
// count's by the tail's own rounding error, so that a tie counts as equal. It moves at most a
// quarter of the way, and is rounded as `cdf` and `sf` serve it, so that a round trip is exact.
template <class Probe, class V>
PS_INLINE V reach_of(const Probe& terms, V x, const Options& options) {
  Tail<V> tail = terms.tail;
  const V derivative = abs(terms.by_scale), step = at_most(derivative / (x + 1), 1);
  // The derivative carries the rounding of the mean. A series, with no exponent, also cancels.
  const V error =
      0x1p-52 * (32 + 16 * abs(tail.exponent) + select(tail.exponent == 0, 64, V(2)) * derivative);
  const V share = at_most(error, 0.25 * step);
  tail.factor = tail.factor * (1 + select(tail.is_upper, -share, share));
  return as_stored(tail.value(options), options.stored_bytes);
}

// A count between two others, if there is one. Any bracket closes in under 80 such steps.
template <class V>
PS_INLINE V count_between(V below, V above) {
  const V from = below + 2;
  const V inside = select(above > 4 * from, sqrt(from) * sqrt(above), below * 0.5 + above * 0.5);
  return floor(select(above < infinity(), inside, clamp(from * from, largest_stored(8))));
}

// The least count that reaches `given`: Newton's steps on the smaller log tail, inside a bracket.
template <class Formula, class V>
PS_OUTLINE V search_counts(const Formula& formula, Tail<V> level, V given, Mask<V> is_open,
                           const Options& options) {
  constexpr int patient_steps = 3, newton_steps = 12, most_steps = 100;
  const V target = level.own_log(), guess = clamp(formula.quantile(level), largest_stored(8));
  V x = select(guess > 0, floor(guess), 0), below = -1, above = formula.highest();
  double stride = 1;  // grows, because rounding can move the answer far from where Newton points
  for (int step = 0; step < most_steps && any(is_open); ++step) {
    const auto terms = formula.probe(select(is_open, x, not_a_number()));
    const V reach = reach_of(terms, x, options);
    const Mask<V> is_past = options.is_upper ? reach <= given : reach >= given;
    above = select(is_open & is_past, x, select(is_open & is_nan(reach), reach, above));
    below = select(is_open & !is_past, x, below);
    const V middle = count_between(below, above);
    is_open = is_open & (middle > below) & (middle < above);
    if (!any(is_open)) break;

    // The tail's relative change from x to x + 1 is its derivative in ln(mean) over -(x + 1).
    const V b = x + 1, change = terms.tail.chain(level.is_upper, true).product(terms.by_scale / -b);
    const V share = at_least(change, -1 + 0x1p-50);
    V jump = (target - terms.tail.log(level.is_upper)) / log1p(share, 1 + share).log;
    if (any(jump < -0.5 * b)) {  // a heavy tail is nearer to straight in ln(x + 1)
      const V in_logs = b * factored_exp(jump / b).product() - b;
      jump = select((jump < -0.5 * b) & formula.is_heavy(), in_logs, jump);
    }
    jump = -floor(-jump);
    if (step >= patient_steps) stride *= 4;
    const V least = at_least(x * 0x1p-52, stride);
    V next =
        x + select(is_past, select(jump < -least, jump, -least), select(jump > least, jump, least));
    if (step < patient_steps) next = select(next <= below, below + 1, next);
    x = step < newton_steps ? select((next > below) & (next < above), floor(next), middle) : middle;
  }
  return rounded_up_to_stored(above, options.stored_bytes);
}

template <template <class> class Distribution, class V>
class QuantileEvaluator {
 public:
  using Numbers = V;
  using Formula = Distribution<V>;
  using Retry = QuantileEvaluator<Distribution, Wide>;
  static constexpr int parameter_count = Distribution<V>::parameter_count;

  template <class... Parameters>
  PS_INLINE explicit QuantileEvaluator(Parameters... parameters)
      : formula_(parameters...), has_parameters_(((parameters == parameters) & ...)) {}

  template <bool WithGradients, UInt32 = ~0u>
  PS_INLINE Outcome<V, parameter_count> evaluate(V given, V, const Options& options) const {
    const Mask<V> side = Tail<V>::side(options.is_upper), is_large = given > 0.5;
    Tail<V> level = options.is_log
                        ? Tail<V>::of_log(given, side)
                        : Tail<V>{0, select(is_large, 1 - given, given), side ^ is_large};
    const Mask<V> is_end = (level.factor == 0) | (level.exponent == -infinity());
    const Mask<V> is_known = has_parameters_ & (given == given), is_plain = is_known & !is_end;
    level.factor = select(is_plain, level.factor, not_a_number());

    V x;
    if constexpr (Distribution<V>::is_discrete) {
      x = search_counts<typename Distribution<V>::Searched>(formula_, level, given, is_plain,
                                                            options);
    } else {
      x = formula_.quantile(level);
    }
    Outcome<V, parameter_count> outcome;
    x = select(is_end, select(level.is_upper, formula_.highest(), formula_.lowest()), x);
    outcome.value = select(is_known, x, not_a_number());
    outcome.retry_lanes = lane_bits(is_plain & is_nan(x));
    return outcome;
  }

  PS_INLINE V method(V) const { return formula_.method(formula_.mean()); }

 private:
  Distribution<V> formula_;
  Mask<V> has_parameters_;
};

// Each count's reach, for a table to seek quantiles in. No parameter may be NaN.
template <template <class> class Distribution, class V>
class ReachEvaluator {
 public:
  using Numbers = V;
  using Retry = ReachEvaluator<Distribution, Wide>;
  static constexpr int parameter_count = Distribution<V>::parameter_count;

  template <class... Parameters>
  PS_INLINE explicit ReachEvaluator(Parameters... parameters) : formula_(parameters...) {}

  template <bool WithGradients, UInt32 = ~0u>
  PS_INLINE Outcome<V, parameter_count> evaluate(V x, V, const Options& options) const {
    Outcome<V, parameter_count> outcome;
    outcome.value = reach_of(formula_.probe(x), x, options);
    outcome.retry_lanes = lane_bits(is_nan(outcome.value));
    return outcome;
  }

 private:
  Distribution<V> formula_;
};

}  // namespace probserve::PS_ISA
