// ln(1 + c z) / c, which passes smoothly into z at c = 0.
#pragma once

#include "math/dual.h"

namespace probserve::PS_ISA {

template <class V>
struct Log1pOver {
  V value;
  V by_c, by_z, by_log_z;  // its partials
};

// The caller forms 1/c, which may be infinite, and 1 + c z. On Lanes, c may not be subnormal.
template <class V>
PS_INLINE Log1pOver<V> log1p_over(V z, V c, V inverse_c, V growth) {
  const V u = c * z, by_z = 1 / growth;
  const Log1p<V> of_u = log1p(u, retry_unless(is_finite(u), growth));
  // Each form, or its derivative, would cancel where the other is taken.
  const Mask<V> is_near = abs(u) < 0.5;
  const V ratio = of_u.log * inverse_c, series = mul_add(-z * u, of_u.curvature, z);
  const V value =
      differentiated_as(select(abs(u) < 0x1p-60, z, ratio), select(is_near, series, ratio));
  const V by_log_z = differentiated_as(z * by_z, select(is_near, z * by_z, (1 - by_z) * inverse_c));
  const V by_c = select(is_near, z * z * (of_u.curvature - by_z), (by_log_z - value) * inverse_c);
  return {value, by_c, by_z, by_log_z};
}

// Not inlined, as in log.h.
PS_OUTLINE Log1pOver<Wide> log1p_over(Wide z, Wide c, Wide inverse_c, Wide growth) {
  return log1p_over<Wide>(z, c, inverse_c, growth);
}

}  // namespace probserve::PS_ISA
