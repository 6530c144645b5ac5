// What is left of ln Gamma and digamma once their leading terms are taken out.
//
// Each takes t = 1/z, so that z may be infinite. For z < 1 they step up to z + 1.
#pragma once

#include "math/log.h"

namespace probserve::PS_ISA {

// For t <= 1. Relative error 4.3e-8 in float, 8.7e-17 in double.
template <class V>
PS_INLINE V stirling_error_from_one(V t) {
  if constexpr (is_single<V>) {
    return t * polynomial(t, 0.0833333369, 0.0492169825, 0.0283941977, -0.0012032748) /
           polynomial(t, 1.0, 0.59060909, 0.373957541, 0.00605212836);
  } else {
    return t *
           polynomial(t, 0.083333333333333343, 0.44415208898700398, 1.303858974641666,
                      2.1875141036319681, 2.2577076087478023, 1.3174826640227353,
                      0.37427671657251005, 0.022397296493474463, 3.9517100995560222e-06) /
           polynomial(t, 1.0, 5.329825067844137, 15.679641029018638, 26.427830080131553,
                      27.605622163972825, 16.639960070244364, 5.2693117250626029,
                      0.60989835614837629, 0.014054452491675222);
  }
}

// For t <= 1. Relative error 1.5e-8 in float, 5.8e-16 in double.
template <class V>
PS_INLINE V digamma_tail_from_one(V t) {
  if constexpr (is_single<V>) {
    return polynomial(t, 0.0833333322, 0.232123134, 0.240704145, 0.114292601) /
           polynomial(t, 1.0, 2.7854745, 2.98855699, 1.64867061, 0.260163269);
  } else {
    return polynomial(t, 0.083333333333333384, 0.49304103554187256, 1.6274101503756653,
                      3.1291628171087882, 3.7789869363568624, 2.6584663315288135,
                      0.93753727356604033, 0.06919902155672368, -4.8279714875142769e-05) /
           polynomial(t, 1.0, 5.9164924265030869, 19.628921804400576, 38.14160305528879,
                      47.263116106737094, 35.434024251082832, 15.09196615495868, 2.8541787225729855,
                      0.14245013747736998);
  }
}

// ln Gamma(z + 1) - (z + 1/2) ln z + z - ln(2 pi) / 2
template <class V>
PS_INLINE V stirling_error(V t) {
  const Mask<V> is_small = t > 1;
  if (!any(is_small)) return stirling_error_from_one(t);
  const V stepped = stirling_error_from_one(select(is_small, t / (t + 1), t));
  return select(is_small, stepped + mul_add(1 / t + 0.5, log(t + 1), -1), stepped);
}

template <class V>
struct DigammaGap {
  V gap;   // ln z - digamma(z + 1), which has no pole at 0. ln z - digamma(z) is gap + t.
  V tail;  // (ln z - digamma(z) - t/2) / t^2, which is 1/12 at t = 0
};

template <class V>
PS_INLINE DigammaGap<V> digamma_gap(V t) {
  const Mask<V> is_small = t > 1;
  if (!any(is_small)) {
    const V tail = digamma_tail_from_one(t);
    return {t * mul_add(t, tail, -0.5), tail};
  }
  const V next = select(is_small, t / (t + 1), t), z = 1 / t;
  const V tail = digamma_tail_from_one(next);
  const V step = select(is_small, next - log(t + 1), 0);
  const V gap = next * mul_add(next, tail, -0.5) + step;
  return {gap, select(is_small, z * mul_add(z, gap, 0.5), tail)};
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
