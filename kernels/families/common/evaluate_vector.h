// evaluate.h for a distribution over points of the simplex.
//
// The caller's cursor decides whether the lanes hold different samples or one sample's components:
//   component_count
//   along                        as in Options
//   sample(j), parameter(j)
//   component(formula, j)        formula.component(parameter(j)), which it may have cached
//   sum(f)                       f(j) summed over all components, in every lane of the sample
//   store_gradients(j, by_sample, by_parameter)
//   keep(j, v), kept(j, f)       one number a component, from the value to the gradients; f() is
//                                the same number, for a cursor with no room
#pragma once

#include "families/common/present.h"

namespace probserve::PS_ISA {

struct ForgetfulCursor {
  template <class V>
  PS_INLINE void keep(int, V) const {}

  template <class Again>
  PS_INLINE auto kept(int, Again again) const {
    return again();
  }
};

template <class V>
struct VectorOutcome {
  V value;
  UInt32 outside_lanes = 0, missing_lanes = 0, retry_lanes = 0;
};

template <template <class> class Distribution, class V>
class VectorEvaluator {
 public:
  Distribution<V> formula;

  template <class Cursor>
  PS_INLINE explicit VectorEvaluator(const Cursor& cursor)
      : formula(cursor),
        lacks_parameter_(in_any(cursor, [&](int j) { return is_nan(cursor.parameter(j)); })) {}

  // Bit 0 of `wanted` is the sample's gradient, and bit 1 the parameter's.
  template <bool WithGradients, class Cursor>
  PS_INLINE VectorOutcome<V> evaluate(const Cursor& cursor, V weight, Options options,
                                      UInt32 wanted = ~0u) const {
    const V total = cursor.sum([&](int j) PS_LAMBDA { return cursor.sample(j); });
    const V log_density = formula.log_density(cursor, total);
    const Presenter<V> presenter(log_density, weight, options);
    Mask<V> in_support = abs(total - 1) <= options.simplex_tolerance;
    const bool is_ordinary = all(in_support & is_finite(log_density) & !lacks_parameter_);
    if (!WithGradients && PS_LIKELY(is_ordinary)) return {presenter.value()};

    // A negative component has made the log density NaN, and opposite infinities the total.
    Mask<V> needs_retry = is_nan(log_density), lacks_sample = is_nan(total);
    if (any(needs_retry & in_support)) {
      in_support = in_support & !in_any(cursor, [&](int j) { return cursor.sample(j) < 0; });
    }
    if (any(lacks_sample)) {
      lacks_sample = in_any(cursor, [&](int j) { return is_nan(cursor.sample(j)); });
    }
    const V outside = Distribution<V>::Family::template outside_support<V>(options);
    const Excluded<V> excluded(lacks_sample, lacks_parameter_, in_support, outside, weight,
                               options);
    needs_retry = needs_retry & !excluded.lanes;
    if (any(needs_retry)) needs_retry = needs_retry & !formula.is_undefined(cursor);

    if constexpr (WithGradients) {
      const EdgeGradients<V> edges(presenter, excluded, !is_finite(log_density));
      const bool has_edges = !is_ordinary || any(excluded.lanes);
      const V doubts = cursor.sum([&](int j) PS_LAMBDA {
        ScaledPartial<V> of_sample = {0, 1}, of_parameter = {0, 1};
        if (wanted & 1) of_sample = formula.by_sample(cursor, j);
        if (wanted & 2) of_parameter.scaled = formula.by_parameter(cursor, j);
        V by_sample = presenter.gradient(of_sample),
          by_parameter = presenter.gradient(of_parameter);
        V doubt = 0;
        if (!PS_LIKELY(!has_edges && all(is_finite(by_sample + by_parameter)))) {
          by_sample = edges.gradient(of_sample, cursor.sample(j) == 0);
          by_parameter = edges.gradient(of_parameter, cursor.sample(j) == 0);
          const Mask<V> is_unsure = edges.needs_retry(by_sample) | edges.needs_retry(by_parameter);
          doubt = select(needs_retry | is_unsure, 1, V(0));
        }
        cursor.store_gradients(j, by_sample, by_parameter);
        return doubt;
      });
      needs_retry = doubts > 0;
    }
    return {select(excluded.lanes, excluded.value, presenter.value()), excluded.outside_lanes,
            excluded.missing_lanes, lane_bits(needs_retry)};
  }

 private:
  Mask<V> lacks_parameter_;

  template <class Cursor, class Test>
  PS_INLINE static Mask<V> in_any(const Cursor& cursor, Test test) {
    return cursor.sum([&](int j) PS_LAMBDA { return select(test(j), 1, 0); }) > 0;
  }
};

// A distribution over vectors says so with `has_components`.
template <class Formula, class = void>
constexpr bool has_components = false;
template <class Formula>
constexpr bool has_components<Formula, decltype(void(Formula::has_components))> = true;

}  // namespace probserve::PS_ISA
