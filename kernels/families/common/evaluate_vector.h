// evaluate.h for a distribution over points of the simplex.
//
// The caller's cursor decides whether the lanes hold different samples or one sample's components:
//   component_count, steps       steps is how many j there are
//   sample(j), parameter(j)
//   component(formula, j)        formula.component(parameter(j)), which it may have cached
//   sum(f)                       f(j) summed over all components, in every lane of the sample
//   store_gradients(j, by_sample, by_parameter)
#pragma once

#include "families/common/evaluate.h"

namespace probserve::PS_ISA {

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
        lacks_parameter_(in_any(cursor, [&](int j) { return is_nan(cursor.parameter(j)); })),
        has_moderate_parameters_(
            !in_any(cursor, [&](int j) { return !is_moderate(cursor.parameter(j)); })) {}

  template <bool WithGradients, class Cursor>
  PS_INLINE VectorOutcome<V> evaluate(const Cursor& cursor, V weight, Options options) const {
    const V total = cursor.sum([&](int j) PS_LAMBDA { return cursor.sample(j); });
    const V log_density = formula.log_density(cursor, total);
    const Presenter<V> presenter(log_density, weight, options);
    const Mask<V> sums_to_one = abs(total - 1) <= options.simplex_tolerance;
    if constexpr (!WithGradients && !V::is_wide) {
      // A negative component has made its logarithm NaN.
      const Mask<V> is_ordinary = sums_to_one & is_finite(log_density) & has_moderate_parameters_;
      if (PS_LIKELY(all(is_ordinary))) return {presenter.value()};
    }

    const auto is_negative = [&](int j) PS_LAMBDA { return cursor.sample(j) < 0; };
    const Mask<V> in_support = sums_to_one & !in_any(cursor, is_negative);
    Mask<V> lacks_sample = is_nan(total);  // which opposite infinities make true as well
    if (any(lacks_sample)) {
      lacks_sample = in_any(cursor, [&](int j) { return is_nan(cursor.sample(j)); });
    }
    const V outside =
        Distribution<V>::Family::template outside_support<V>(formula, cursor, options);
    const Excluded<V> excluded(lacks_sample, lacks_parameter_, in_support, outside, weight,
                               options);

    V probe = log_density;  // finite only if every result is
    if constexpr (WithGradients) {
      probe = probe + cursor.sum([&](int j) PS_LAMBDA {
        const V by_sample = presenter.gradient(formula.by_sample(cursor, j));
        const V by_parameter = presenter.gradient(formula.by_parameter(cursor, j));
        cursor.store_gradients(j, select(excluded.lanes, excluded.gradient, by_sample),
                               select(excluded.lanes, excluded.gradient, by_parameter));
        return by_sample + by_parameter;
      });
    }
    const Mask<V> is_sound = is_finite(probe) & has_moderate_parameters_;
    return {select(excluded.lanes, excluded.value, presenter.value()), excluded.outside_lanes,
            excluded.missing_lanes, lane_bits(!(is_sound | excluded.lanes))};
  }

 private:
  Mask<V> lacks_parameter_, has_moderate_parameters_;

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
