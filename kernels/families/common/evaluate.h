// From a density's formula to a result: the rules for NaN and overflow, which every device shares.
// The other families' evaluators have the same `Numbers`, `Retry`, constructor and `evaluate`.
//
// An element runs on Lanes first. If that leaves a NaN which no rule explains, the caller runs it
// again on Wide.
#pragma once

#include "families/common/present.h"
#include "families/density.h"
#include "slots.h"

namespace probserve::PS_ISA {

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
constexpr Outside outside_of = Outside::anything;
template <class Formula>
constexpr Outside outside_of<Formula, decltype(void(Formula::outside))> = Formula::outside;

struct Hessian;

template <template <class> class Distribution, class V>
class Evaluator {
 public:
  template <class Other>
  using On = Evaluator<Distribution, Other>;
  using Numbers = V;
  using Retry = On<Wide>;
  static constexpr int parameter_count = Distribution<V>::parameter_count;

  template <class... Parameters>
  PS_INLINE explicit Evaluator(Parameters... parameters)
      : formula_(parameters...), has_parameters_(((parameters == parameters) & ...)) {}

  template <class... Parameters>
  PS_INLINE Evaluator(int along, Parameters... parameters)  // for a Hessian
      : formula_(along, parameters...), has_parameters_(((parameters == parameters) & ...)) {}

  // Bit i of `Wanted` is input i. The other inputs' gradients are not computed.
  template <bool WithGradients, UInt32 Wanted = ~0u>
  PS_INLINE Outcome<V, parameter_count> evaluate(V x, V weight, Options options) const {
    // These let the compiler drop code.
    if constexpr (!WithGradients) options.is_likelihood = false;
    if constexpr (is_same<typename Distribution<V>::Family, Hessian>) options.is_log = true;
    const Terms<V, parameter_count> terms = formula_.terms(x);
    const Presenter<V> presenter(terms.log_density, weight, options);
    Outcome<V, parameter_count> outcome = present<WithGradients, Wanted>(terms, presenter);
    const V probe = finite_if_all_are<WithGradients, Wanted>(terms, outcome);
    const Mask<V> in_support = formula_.in_support(x);
    // A NaN sample is in no support, and a zero weight makes zeros of finite results.
    if (PS_LIKELY(all(is_finite(probe) & in_support & has_parameters_))) return outcome;

    const V outside = Distribution<V>::Family::template outside_support<V>(options);
    const Excluded<V> excluded(is_nan(x), !has_parameters_, in_support, outside, weight, options);
    outcome.value = select(excluded.lanes, excluded.value, outcome.value);
    outcome.outside_lanes = excluded.outside_lanes;
    outcome.missing_lanes = excluded.missing_lanes;
    Mask<V> needs_retry = is_nan(terms.log_density);
    if constexpr (WithGradients) {
      const Mask<V> is_impossible = terms.is_limit & (terms.log_density == -infinity());
      const Mask<V> is_settled = excluded.lanes | is_impossible;
      if (all(is_finite(probe) | is_settled)) {
        const V settled = select(excluded.lanes, excluded.gradient, 0);
        PS_UNROLL
        for (V& each : outcome.gradients) each = select(is_settled, settled, each);
        return outcome;
      }
      // Nothing overflows on Wide, so there every infinity is a limit.
      const Mask<V> is_limit = V::is_wide ? x == x : terms.is_limit | !is_finite(x);
      const EdgeGradients<V> edges(presenter, excluded, is_limit);
      PS_UNROLL
      for (int i = 0; i <= parameter_count; ++i) {
        if (!(Wanted >> i & 1)) continue;
        outcome.gradients[i] = edges.gradient(partial(terms, i), is_limit);
        needs_retry = needs_retry | edges.needs_retry(outcome.gradients[i]);
      }
      if (options.is_likelihood) {  // a small weight may bring an overflow back into range
        needs_retry = needs_retry | ((weight < 1) & !(is_finite(terms.log_density) | is_limit));
      }
    }
    outcome.retry_lanes = lane_bits(needs_retry & !excluded.lanes);
    return outcome;
  }

  PS_INLINE Mask<V> has_parameters() const { return has_parameters_; }

  // `evaluate` without its edges. It is right where there are parameters, `is_ordinary` holds, and
  // the results are finite.
  template <bool WithGradients, UInt32 Wanted>
  PS_INLINE Outcome<V, parameter_count> unchecked(V x, V weight, Options options,
                                                  Mask<V>& is_ordinary) const {
    const Terms<V, parameter_count> terms = formula_.terms(x);
    is_ordinary = options.is_log ? !Mask<V>{} : is_finite(terms.log_density);
    if (outside_ == Outside::anything) is_ordinary = is_ordinary & formula_.in_support(x);
    return present<WithGradients, Wanted>(terms, {terms.log_density, weight, options});
  }

  // A quicker way to several results: `each(ordinary)` calls it on every sample, and one test
  // follows. If this is false, some of them need `evaluate`.
  template <bool WithGradients, UInt32 Wanted, class Each>
  PS_INLINE bool try_ordinary(Options options, Each each) const {
    if constexpr (!WithGradients) options.is_likelihood = false;
    V probe = 0;
    Mask<V> is_ordinary = has_parameters_;
    each([&](V x, V weight) PS_LAMBDA {
      const Terms<V, parameter_count> terms = formula_.terms(x);
      auto outcome = present<WithGradients, Wanted>(terms, {terms.log_density, weight, options});
      probe = probe + finite_if_all_are<WithGradients, Wanted>(terms, outcome);
      if constexpr (outside_ == Outside::anything) {
        is_ordinary = is_ordinary & formula_.in_support(x);
      }
      return outcome;
    });
    // Inside the support an infinite value is right, as at a gamma distribution's 0.
    const bool may_be_infinite = !WithGradients && outside_ != Outside::not_finite;
    return all(is_ordinary & (may_be_infinite ? probe == probe : is_finite(probe)));
  }

 private:
  static constexpr Outside outside_ = outside_of<Distribution<V>>;
  Distribution<V> formula_;
  Mask<V> has_parameters_;  // none is NaN

  PS_INLINE static ScaledPartial<V> partial(const Terms<V, parameter_count>& terms, int i) {
    return {terms.partials[i], i == 0 ? terms.sample_scale : V(1)};
  }

  template <bool WithGradients, UInt32 Wanted>
  PS_INLINE static V finite_if_all_are(const Terms<V, parameter_count>& terms,
                                       const Outcome<V, parameter_count>& outcome) {
    V sum = terms.log_density;
    PS_UNROLL
    for (int i = 0; WithGradients && i <= parameter_count; ++i) {
      if (Wanted >> i & 1) sum = sum + outcome.gradients[i];
    }
    return sum;
  }

  template <bool WithGradients, UInt32 Wanted>
  PS_INLINE Outcome<V, parameter_count> present(const Terms<V, parameter_count>& terms,
                                                const Presenter<V>& presenter) const {
    Outcome<V, parameter_count> outcome;
    outcome.value = presenter.value();
    if constexpr (has_density<Distribution<V>>) {
      if (!presenter.is_log) outcome.value = formula_.density;
    }
    PS_UNROLL
    for (int i = 0; WithGradients && i <= parameter_count; ++i) {
      outcome.gradients[i] = Wanted >> i & 1 ? presenter.gradient(partial(terms, i)) : 0;
    }
    return outcome;
  }
};

template <class Family, class Rules>
constexpr bool is_of_family = false;
template <class Family, template <class> class Distribution, class V>
constexpr bool is_of_family<Family, Evaluator<Distribution, V>> =
    is_same<typename Distribution<V>::Family, Family>;

template <class Rules>
constexpr bool is_of_density = is_of_family<Density, Rules>;

// Only a draw has no retry, and its first input is a position, not a sample.
template <class Rules>
constexpr bool is_of_draws = is_same<typename Rules::Retry, void>;

// T(given..., argument(0), ..., argument(Count - 1))
template <class T, int Count, int Next = 0, class Source, class... Given>
PS_INLINE T construct(Source argument, Given... given) {
  if constexpr (Next == Count) {
    return T(given...);
  } else {
    return construct<T, Count, Next + 1>(argument, given..., argument(Next));
  }
}

// Calls `parameter(i)` for each of the distribution's parameters.
template <class Rules, class Source>
PS_INLINE Rules make_evaluator(Options options, Source parameter) {
  static_assert(Rules::parameter_count < max_inputs, "slots.h has no room for these parameters");
  const auto number = [&](int i) PS_LAMBDA { return typename Rules::Numbers(parameter(i)); };
  if constexpr (is_of_family<Hessian, Rules>) {
    return construct<Rules, Rules::parameter_count>(number, options.along);
  } else {
    return construct<Rules, Rules::parameter_count>(number);
  }
}

}  // namespace probserve::PS_ISA
