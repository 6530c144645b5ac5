// What is left of ln Gamma and digamma once their leading terms are taken out.
//
// Each takes t = 1/z, so that z may be infinite. For z < 1 they step up to z + 1.
#pragma once

#include "math/log.h"

namespace probserve::PS_ISA {

// For t <= 1. Relative error 1.3e-7 in float, 8.4e-17 in double.
template <class V>
PS_INLINE V stirling_error_from_one(V t) {
  if constexpr (is_single<V>) {
    return quotient(t * polynomial(t, 0.0833333444, 0.065375011, 0.0316791953),
                    polynomial(t, 1.0, 0.784513572, 0.413261987, 0.0275424076));
  } else {
    return quotient(t * polynomial(t, 0.083333333333333343, 0.443644131705903, 1.3018517560157088,
                                   2.1829071182932833, 2.251949398030368, 1.3131141267838378,
                                   0.37254617052195665, 0.02209721427565519),
                    polynomial(t, 1.0, 5.3237295804709222, 15.655554405507452, 26.372343073138175,
                               27.535720748397651, 16.585746100290365, 5.2464446183485673,
                               0.60497438048481278, 0.013742791192033589));
  }
}

// For t <= 1. Relative error 1.5e-8 in float, 7.7e-16 in double.
template <class V>
PS_INLINE V digamma_tail_from_one(V t) {
  if constexpr (is_single<V>) {
    return quotient(polynomial(t, 0.0833333322, 0.232123134, 0.240704145, 0.114292601),
                    polynomial(t, 1.0, 2.7854745, 2.98855699, 1.64867061, 0.260163269));
  } else {
    return quotient(polynomial(t, 0.083333333333333398, 0.50069706090426302, 1.6620196674424281,
                               3.2205402138700054, 3.9142294712341021, 2.7820151531704185,
                               0.9983987333212031, 0.08194992925266309),
                    polynomial(t, 1.0, 6.0083647308519623, 20.044236009173108, 39.247319048543268,
                               48.927557894255486, 37.022807783872771, 15.968959613847391,
                               3.11810283333475, 0.17167916523042845));
  }
}

// ln Gamma(z + 1) - (z + 1/2) ln z + z - ln(2 pi) / 2
template <class V>
PS_INLINE V stirling_error(V t) {
  const Mask<V> is_small = t > 1;
  V step = 0;
  if (any(is_small)) {
    step = select(is_small, mul_add(1 / t + 0.5, log(t + 1), -1), 0);
    t = select(is_small, t / (t + 1), t);
  }
  return stirling_error_from_one(t) + step;
}

template <class V>
struct DigammaGap {
  V gap;   // ln z - digamma(z + 1), which has no pole at 0. ln z - digamma(z) is gap + t.
  V tail;  // (ln z - digamma(z) - t/2) / t^2, which is 1/12 at t = 0
};

template <class V>
PS_INLINE DigammaGap<V> digamma_gap(V t) {
  const Mask<V> is_small = t > 1;
  const bool has_small = any(is_small);
  V next = t;
  if (has_small) next = select(is_small, t / (t + 1), t);
  const V tail = digamma_tail_from_one(next), gap = next * mul_add(next, tail, -0.5);
  if (!has_small) return {gap, tail};
  const V z = 1 / t, stepped = gap + select(is_small, next - log(t + 1), 0);
  return {stepped, select(is_small, z * mul_add(z, stepped, 0.5), tail)};
}

// ln z - digamma(z)
template <class V>
PS_INLINE V log_less_digamma(V t) {
  return digamma_gap(t).gap + t;
}

// Not inlined, as in log.h.
PS_OUTLINE Wide stirling_error(Wide t) { return stirling_error<Wide>(t); }
PS_OUTLINE DigammaGap<Wide> digamma_gap(Wide t) { return digamma_gap<Wide>(t); }

}  // namespace probserve::PS_ISA
