// What the generalized Pareto and extreme-value distributions share. With z = (x - mu) / sigma, the
// reduced variate y = ln(1 + xi z) / xi is exponential in the first, and Gumbel in the second.
#pragma once

#include "distributions/common/terms.h"
#include "families/tail.h"
#include "math/log1p_over.h"
#include "math/stored.h"

namespace probserve::PS_ISA {

template <class V>
struct ExtremeValue {
  static constexpr int parameter_count = 3;
  V mu, sigma, xi, safe_mu, inverse_sigma, inverse_xi, log_sigma;

  PS_INLINE ExtremeValue(V mu, V sigma, V xi)
      : mu(mu),
        sigma(sigma),
        xi(xi),
        safe_mu(retry_unless((abs(mu) < Limits<V>::huge) & is_positive_normal(sigma) &
                                 (is_positive_normal(abs(xi)) | (xi == 0)),
                             mu)),
        inverse_sigma(1 / sigma),
        inverse_xi(1 / xi),
        log_sigma(log(sigma)) {}

  // sigma (1 + xi z). Formed without a division, it is exactly 0 at an end of the support.
  PS_INLINE V room(V x) const { return mul_add(xi, x - mu, sigma); }
  PS_INLINE Mask<V> has_room(V x) const {
    return is_finite(x) & !((room(x) < 0) & is_finite(x - mu));  // Wide judges an overflow
  }
  PS_INLINE V end() const { return mu - sigma / xi; }

  PS_INLINE Log1pOver<V> reduced(V x) const {
    return log1p_over((x - safe_mu) * inverse_sigma, xi, inverse_xi, room(x) * inverse_sigma);
  }

  // Of -ln(sigma) - (1 + xi) y - hazard, where the hazard is 0 or e^-y, and `fall` is 1 less it.
  template <bool HasHazard>
  PS_INLINE Terms<V, 3> terms_at(V x, Log1pOver<V> y, V hazard, V fall) const {
    const V log_density = add_log(-1 - xi, y.value, -hazard - log_sigma);
    V by_mu = (xi + fall) * differentiated_as(y.by_z * inverse_sigma, 1 / room(x));
    V by_sigma = mul_add(fall, y.by_log_z, -y.by_z) * inverse_sigma;
    V by_xi = -mul_add(fall, y.by_c, y.by_log_z);
    if constexpr (is_unbounded<V>) {
      if (any(room(x) == 0)) {
        const V slope = select(xi == -1, HasHazard ? -inverse_sigma : 0, (1 + xi) * infinity());
        const V at_end = select(xi > 0, -infinity(), log_density);
        return {at_end, {-slope, slope, slope - inverse_sigma, -infinity()}};
      }
    }
    const Mask<V> is_in_range = is_finite(by_mu + by_sigma + by_xi);
    by_mu = retry_unless(is_in_range, by_mu);
    return {log_density,
            {-by_mu, by_mu, retry_unless(is_in_range, by_sigma), retry_unless(is_in_range, by_xi)}};
  }

  // For a tail. Rounding may put an x that is short of the end on it, or past it.
  PS_INLINE Log1pOver<V> reduced_inside(V x) const {
    const V growth = select(room(x) > 0, room(x) * inverse_sigma, 0x1p-54);
    return log1p_over((x - safe_mu) * inverse_sigma, xi, inverse_xi, growth);
  }

  // From the partial by y of the tail's logarithm.
  PS_INLINE TailTerms<V, 3> chained(Tail<V> tail, V by_y, Log1pOver<V> y) const {
    const V by_x = by_y * y.by_z * inverse_sigma;
    // `by_c` is then -y^2/2, which may underflow.
    const V by_xi = select(abs(y.value) < 0x1p-400, by_y * y.value * y.value * -0.5, by_y * y.by_c);
    return {tail, {by_x, -by_x, -(by_y * y.by_log_z) * inverse_sigma, by_xi}};
  }

  // The x of a reduced variate. It may overflow on the way.
  PS_INLINE V sample_at(V y) const {
    const V t = xi * y, near = mul_add(y * t, exp_curvature(clamp(t, 1)), y);
    const V far = (factored_exp(at_least(t, -64)).product() - 1) / xi;
    return mul_add(select(abs(t) < 1, near, far), sigma, mu);
  }

  PS_INLINE V checked_sample_at(V y) const {
    const V x = retry_if_overflowed(sample_at(y));
    return select(((xi > 0) & (x < end())) | ((xi < 0) & (x > end())), end(), x);
  }

  // Far enough from the end that the density, in the dtype, finds room.
  PS_INLINE V within_support(V x, int bytes) const {
    const V inward = select(xi > 0, 1, V(-1));
    const V reach = sigma / abs(xi) * (bytes == 8 ? 1 - 0x1p-50 : 1 - 0x1p-21);
    const V end = at_least(mul_add(inward, mu, -reach), -largest_stored(bytes));
    const V least = rounded_up_to_stored(mul_add(abs(end), 0x1p-52, end), bytes);
    return inward * at_least(inward * x, at_most(least, inward * mu));
  }
};

}  // namespace probserve::PS_ISA
