// From a log density and its partials to the value and gradients that were asked for.
#pragma once

#include "distributions/common/terms.h"
#include "math/exp.h"
#include "options.h"

namespace probserve::PS_ISA {

// Its results are right wherever they and the log density are finite.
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

  // Adding 0 turns -0 into 0.
  PS_INLINE V gradient(ScaledPartial<V> partial) const {
    const Factors<V> factors = gradient_factors(partial);
    return mul_add(factors.first, factors.second, 0);
  }

  PS_INLINE Factors<V> gradient_factors(ScaledPartial<V> partial) const {
    if (is_log) return {partial.scaled, partial.scale * weight};
    // Where even the density's factors underflow, a vast partial could still have revived it.
    const V faint_weight = select(density.first < 4 * Limits<V>::smallest_normal, weight, 0);
    const Mask<V> is_revived = abs(partial.scaled * (partial.scale * faint_weight)) == infinity();
    return {retry_unless(!is_revived, partial.scaled * density.first * weight),
            partial.scale * density.second};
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
      // A dropped observation adds 0 to every sum, whatever its parameters are.
      const Mask<V> is_dropped = lacks_sample | (weight == 0);
      lanes = lanes | is_dropped;
      is_unknown = is_unknown & !is_dropped;
      value = select(is_dropped, 0, value * weight);
      outside_lanes &= ~lane_bits(is_dropped);
      missing_lanes = lane_bits(lacks_sample);
    }
    gradient = select(is_unknown & (weight != 0), not_a_number(), 0);
  }
};

// The gradients where something is not finite. `is_limit` is where the log density is exact.
template <class V>
class EdgeGradients {
 public:
  PS_INLINE EdgeGradients(const Presenter<V>& presenter, const Excluded<V>& excluded,
                          Mask<V> is_limit)
      : presenter_(presenter) {
    const V log_density = presenter.log_density, weight = presenter.weight;
    const Mask<V> adds_nothing = (weight == 0) | (is_limit & (log_density == -infinity()));
    is_settled_ = excluded.lanes | adds_nothing | is_nan(log_density) | is_nan(weight);
    settled_ =
        select(excluded.lanes, excluded.gradient, select(adds_nothing, 0, V(not_a_number())));
    const V last = presenter.density.second;
    enlarges_ = presenter.is_log ? abs(weight) >= 1 : (last >= 2) & (abs(weight) * last >= 2);
  }

  // `is_pole` is where an infinite partial is exact.
  PS_INLINE V gradient(ScaledPartial<V> partial, Mask<V> is_pole) const {
    const V log_density = presenter_.log_density, weight = presenter_.weight;
    // What overflowed on the way is a true overflow only if the later factors enlarge it.
    const Mask<V> is_true = is_finite(presenter_.gradient_factors(partial).first) | enlarges_;
    V result = retry_unless(is_true, presenter_.gradient(partial));
    if (!presenter_.is_log) {
      result = select(log_density < -exp_bound<V>, weight - weight, result);
      result = select(log_density == infinity(), partial.scaled * weight * infinity(), result);
    }
    result = select(is_pole & !is_finite(partial.scaled), partial.scaled * weight, result);
    return select(is_settled_, settled_, select(partial.scaled == 0, 0, result));
  }

  PS_INLINE Mask<V> needs_retry(V gradient) const { return is_nan(gradient) & !is_settled_; }

 private:
  const Presenter<V>& presenter_;
  Mask<V> is_settled_;  // the partials do not matter
  V settled_;
  Mask<V> enlarges_;
};

}  // namespace probserve::PS_ISA
