// From a formula to a result: the rules for NaN and overflow, which every device shares. The
// formula's `Family` gives the value outside the support.
//
// An element runs on Lanes first. If a parameter is extreme or a result is not finite, Lanes
// cannot vouch for it, and the caller runs it again on Wide.
#pragma once

#include "distributions/common/terms.h"
#include "families/likelihood.h"
#include "math/exp.h"
#include "options.h"

namespace probserve::PS_ISA {

template <class V>
PS_INLINE Mask<V> is_moderate(V parameter) {
  const V size = abs(parameter);
  return (size <= Limits<V>::moderate) & ((size >= 1 / Limits<V>::moderate) | (size == 0));
}

// Turns the log density into the value asked for, and its partials into weighted gradients.
template <class V>
struct Presenter {
  V log_density, weight;
  bool is_log, is_likelihood;
  Factors<V> density{1, 1};

  PS_INLINE Presenter(V log_density, V weight, Options options)
      : log_density(log_density),
        weight(weight),
        is_log(options.is_log),
        is_likelihood(options.is_likelihood) {
    if (!is_log) density = factored_exp(log_density);
  }

  PS_INLINE V value() const {
    return is_likelihood ? log_density * weight : is_log ? log_density : density.product();
  }

  PS_INLINE V gradient(V partial) const {
    if constexpr (V::is_wide) {
      if (any((weight == 0) | (log_density == -infinity()))) return 0;
      if (any(is_nan(log_density) | is_nan(weight))) return not_a_number();
      return times(partial, weight * density.product());
    } else {
      // Adding 0 turns -0 into 0.
      return is_log ? mul_add(partial, weight, 0) : density.product(partial * weight) + 0;
    }
  }
};

// The elements that are missing, dropped or outside the support. Their results need no formula.
template <class V>
struct Excluded {
  Mask<V> lanes;
  V value, gradient;
  UInt32 outside_lanes, missing_lanes = 0;

  PS_INLINE Excluded(Mask<V> lacks_sample, Mask<V> lacks_parameter, Mask<V> in_support,
                     V outside_value, V weight, Options options) {
    Mask<V> is_unknown = lacks_sample | lacks_parameter;
    lanes = options.check_support ? is_unknown | !in_support : is_unknown;
    outside_lanes = lane_bits(lanes & !is_unknown);
    value = select(is_unknown, not_a_number(), outside_value);
    if (options.is_likelihood) {
      const Mask<V> is_dropped = Likelihood::is_dropped(lacks_sample, weight);
      lanes = lanes | is_dropped;
      is_unknown = is_unknown & !is_dropped;
      value = select(is_dropped, 0, value * weight);
      outside_lanes &= ~lane_bits(is_dropped);
      missing_lanes = lane_bits(lacks_sample);
    }
    gradient = select(is_unknown & (weight != 0), not_a_number(), 0);
  }
};

template <class V, int ParameterCount>
struct Outcome {
  V value;
  V gradients[1 + ParameterCount];
  UInt32 outside_lanes = 0, missing_lanes = 0, retry_lanes = 0;
};

// A formula that knows its density without exp(log density) has a `density` member.
template <class Formula, class = void>
constexpr bool has_density = false;
template <class Formula>
constexpr bool has_density<Formula, decltype(void(&Formula::density))> = true;

template <class Formula, class = void>
constexpr bool shows_support = false;
template <class Formula>
constexpr bool shows_support<Formula, decltype(void(Formula::shows_support))> = true;

template <template <class> class Distribution, class V>
class Evaluator {
 public:
  static constexpr int parameter_count = Distribution<V>::parameter_count;

  template <class... Parameters>
  PS_INLINE explicit Evaluator(Parameters... parameters)
      : formula_(parameters...),
        lacks_parameter_((is_nan(parameters) | ...)),
        has_moderate_parameters_((is_moderate(parameters) & ...)) {}

  template <bool WithGradients>
  PS_INLINE Outcome<V, parameter_count> evaluate(V x, V weight, Options options) const {
    if constexpr (!WithGradients) options.is_likelihood = false;  // lets the compiler drop it
    const Terms<V, parameter_count> terms = formula_.terms(x);
    const Presenter<V> presenter(terms.log_density, weight, options);
    Outcome<V, parameter_count> outcome;
    outcome.value = presenter.value();
    if constexpr (has_density<Distribution<V>>) {
      if (!options.is_log) outcome.value = formula_.density;
    }

    V probe = terms.log_density;  // finite only if every result is
    if constexpr (WithGradients) {
      PS_UNROLL
      for (int i = 0; i <= parameter_count; ++i) {
        outcome.gradients[i] = presenter.gradient(terms.partials[i]);
        probe = probe + outcome.gradients[i];
      }
    }
    const Mask<V> is_sound = is_finite(probe) & has_moderate_parameters_;
    const Mask<V> in_support = formula_.in_support(x);
    // A NaN sample is in no support, and a zero weight makes zeros of sound results.
    if (PS_LIKELY(all(is_sound & in_support))) return outcome;

    const V outside = Distribution<V>::Family::template outside_support<V>(formula_, x, options);
    const Excluded<V> excluded(is_nan(x), lacks_parameter_, in_support, outside, weight, options);
    outcome.value = select(excluded.lanes, excluded.value, outcome.value);
    if constexpr (WithGradients) {
      PS_UNROLL
      for (V& gradient : outcome.gradients) {
        gradient = select(excluded.lanes, excluded.gradient, gradient);
      }
    }
    outcome.outside_lanes = excluded.outside_lanes;
    outcome.missing_lanes = excluded.missing_lanes;
    outcome.retry_lanes = lane_bits(!(is_sound | excluded.lanes));
    return outcome;
  }

  // A quicker way to several log densities, with no gradient for the sample: `each(ordinary)` calls
  // it on every sample, and one test follows. If this is false, some of them need `evaluate`.
  template <bool WithGradients, class Each>
  PS_INLINE bool try_ordinary(Each each) const {
    V probe = 0;
    Mask<V> is_ordinary = has_moderate_parameters_;
    each([&](V x, V weight) PS_LAMBDA {
      Terms<V, parameter_count> terms = formula_.terms(x);
      V sum = terms.log_density;
      PS_UNROLL
      for (int i = 1; WithGradients && i <= parameter_count; ++i) {
        terms.partials[i] = mul_add(terms.partials[i], weight, 0);
        sum = sum + terms.partials[i];
      }
      probe = probe + sum;
      if constexpr (!shows_support<Distribution<V>>) {
        is_ordinary = is_ordinary & formula_.in_support(x);
      }
      return terms;
    });
    return all(is_ordinary & is_finite(probe));
  }

 private:
  Distribution<V> formula_;
  Mask<V> lacks_parameter_, has_moderate_parameters_;
};

// Calls `parameter(i)` for each of the distribution's parameters.
template <template <class> class Distribution, class V, class Source, class... Loaded>
PS_INLINE Evaluator<Distribution, V> make_evaluator(Source parameter, Loaded... loaded) {
  if constexpr (sizeof...(loaded) == Distribution<V>::parameter_count) {
    return Evaluator<Distribution, V>(loaded...);
  } else {
    return make_evaluator<Distribution, V>(parameter, loaded..., V(parameter(sizeof...(loaded))));
  }
}

}  // namespace probserve::PS_ISA
