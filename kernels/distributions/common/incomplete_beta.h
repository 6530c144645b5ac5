// The incomplete beta function, written to pass into the incomplete gamma function at alpha = 0.
// It serves the tails of the gamma distribution and of all three count distributions.
//
// For a count x and a mean mu: b = x + 1, p = 1/(1 + alpha mu), q = 1 - p, m = mu p, d = (b - mu)
// p. The gamma distribution of shape b at mu is the case alpha = 0, with the two tails swapped.
#pragma once

#include "families/tail.h"
#include "math/dual.h"
#include "math/gamma_function.h"

namespace probserve::PS_ISA {

// N is V, or Dual<V> for the derivative in a shape.
template <class N>
struct BetaPoint {
  N b, alpha, p, q, m, d;
};

// A tail, and the partials of its logarithm.
template <class V>
struct ShapedTail {
  Tail<V> tail;
  V by_scale;  // by the logarithm of the mean, or of the gamma's sample
  V by_shape;
};

template <class V>
PS_INLINE ShapedTail<V> select_tail(Mask<V> mask, ShapedTail<V> a, ShapedTail<V> b) {
  return {
      {select(mask, a.tail.exponent, b.tail.exponent), select(mask, a.tail.factor, b.tail.factor),
       (mask & a.tail.is_upper) | ((!mask) & b.tail.is_upper)},
      select(mask, a.by_scale, b.by_scale),
      select(mask, a.by_shape, b.by_shape)};
}

// The series serves a shape and a y that are both below this.
constexpr double series_below = 2;
// The quadrature serves where b and 1/alpha are both this or more.
constexpr double quadrature_from = 20;

// I_p(k, b) at y = p b and t = 1/b (DLMF 8.17.7), or P(k, y) at t = 0 (DLMF 8.7.1). Its logarithm
// keeps its digits near 0, and so the upper tail of a tiny shape does. `by_scale` is by ln y.
template <bool WithShape, class V>
PS_OUTLINE ShapedTail<V> small_shape_series(V k, V y, V t) {
  const auto shape = with_derivative<WithShape>(k, 1);
  const V p = y * t;
  V term = 1, plain_sum = 1;
  auto sum = with_derivative<WithShape>(V(0), 0);
  for (int n = 1; n <= 24; ++n) {
    term = term * mul_add(y, -1.0 / n, p);
    plain_sum = plain_sum + term;
    sum = sum + term / (shape + n);
  }
  sum = sum * shape;
  const V whole = 1 + value_of(sum), log_y = log(y);
  V rises = -log_gamma_rise(k, V(1));
  if (any(t > 0)) rises = rises + log_gamma_rise(k, t);
  const V logarithm = mul_add(k, log_y, rises + log1p(value_of(sum), whole).log);

  const Tail<V> tail = Tail<V>::of_log(logarithm, Mask<V>{});
  const V chain = select(tail.is_upper, (tail.factor - 1) / tail.factor, 1);
  V by_shape = 0;
  if constexpr (WithShape) {
    const auto digamma_rise = [&](V t) PS_LAMBDA {  // digamma(b + k) - ln b
      const V growth = mul_add(k, t, 1);
      return log(growth) - digamma_gap(t / growth).gap - t / growth;
    };
    by_shape = chain * (log_y + (digamma_rise(t) - digamma_rise(1)) + sum.derivative / whole);
  }
  return {tail, chain * k * plain_sum / whole, by_shape};
}

// `ratio_to_tail` by the continued fraction of DiDonato and Morris (ACM TOMS 18, 1992, BFRAC). Both
// tails' coefficients are made of the same linear functions of the step n. It is summed as the
// differences of its even convergents, from their denominators' recurrence (DLMF 1.12.5 to 1.12.9).
template <class N, class V>
PS_INLINE N ratio_by_fraction(const BetaPoint<N>& at, Mask<V> is_upper, Mask<V> is_open) {
  constexpr int most_pairs = 50;  // 24 is the most that has been seen
  const N one = 1, scale = select(is_upper, at.m, at.p);
  const N own_step = select(is_upper, one, at.alpha), other_step = select(is_upper, at.q, at.p);
  const N total_step = at.alpha * scale, lead_step = 1 + select(is_upper, at.p, at.q);
  N own = select(is_upper, at.b, one), other = select(is_upper, at.m, at.b * at.p);
  N total = mul_add(at.b, total_step, scale), lead = 1 + select(is_upper, at.d, -at.d);
  N n = 0, inverse = 1 / (own + own_step);

  struct Step {
    N above, below;
  };
  const auto next = [&]() PS_LAMBDA {
    n = n + 1;
    other = other - other_step;
    const N shared = n * other * inverse, above = shared * (own * inverse * total);
    own = own + own_step, total = total + total_step, lead = lead + lead_step;
    inverse = 1 / mul_add(n + 1, own_step, own);
    return Step{above, mul_add(own * lead, inverse, mul_add(own_step, shared, n))};
  };

  N sum = own * lead * inverse, product = 1, odd = 0, even = 1;
  Mask<V> is_value_open = is_open;
  for (int pair = 0; pair < most_pairs; ++pair) {
    Step first = next(), second = next();
    const N before = even;
    odd = mul_add(first.below, even, first.above * odd);
    even = mul_add(second.below, odd, second.above * even);
    product = product * first.above;
    const N term = product * second.below / (even * before);
    product = product * second.above;
    sum = sum + with_derivative<is_dual<N>>(select(is_value_open, value_of(term), 0),
                                            select(is_open, derivative_of(term), 0));
    is_value_open = is_value_open & (abs(value_of(term)) > 0x1p-50 * value_of(sum));
    // At a whole shape the value's fraction ends, and the derivative's goes on.
    is_open =
        is_value_open | (is_open & (abs(derivative_of(term)) > 0x1p-42 * abs(derivative_of(sum))));
    if (!any(is_dual<N> ? is_open : is_value_open)) break;
  }
  return sum;
}

// `ratio_to_tail` from the integral that defines the tail (DLMF 8.17.1), in s, the distance in log
// odds from the point: 1/ratio is the integral of exp(-|d| s - bend(s) s^2). No term cancels.
template <class N, class V>
PS_OUTLINE N ratio_by_quadrature(BetaPoint<N> at, Mask<V> is_upper) {
  // Half of the 24 nodes of Gauss and Legendre's rule on [0, 1], each with its weight.
  const double rule[12][2] = {
      {0.00240639000148932, 0.0061706148999936001}, {0.012635722014345251, 0.014265694314466832},
      {0.030862723998633622, 0.022138719408709904}, {0.056792236497799485, 0.029649292457718392},
      {0.08999900701304854, 0.03667324070554015},   {0.12993790421072282, 0.043095080765976637},
      {0.17595317403151223, 0.048809326052056942},  {0.22728926430558022, 0.053722135057982817},
      {0.28310324618697741, 0.0577528340268628},    {0.3424786601519183, 0.060835236463901696},
      {0.40444056626319186, 0.062918728173414151},  {0.46797155356869719, 0.06396909767337608}};
  constexpr int tries = 2;     // at the end of the range
  constexpr double drop = 40;  // of the integrand's logarithm, by that end
  const V sign = select(is_upper, -1, V(1));
  const N distance = -sign * at.d, spread = at.m * at.p * mul_add(at.alpha, at.b, 1);
  const bool is_mixed = any((value_of(at.alpha) > 0) | (derivative_of(at.alpha) != 0));
  const auto end_for = [&](V bend) PS_LAMBDA {
    const V slope = value_of(distance);
    return 2 * drop / (slope + sqrt(mul_add(slope, slope, 4 * drop * bend)));
  };

  V end = end_for(0.5 * value_of(spread));
  N sum = 0;
  for (int i = -tries; i < 24; ++i) {
    const double* const node = rule[i < 0 ? 0 : i / 2];
    const V s = end * (i < 0 ? 1 : i % 2 ? 1 - node[0] : node[0]);
    N bend = at.p * exp_curvature(at.p * (sign * s));
    if (is_mixed) {
      bend = mul_add(at.q, exp_curvature(at.q * (-sign * s)), bend);
      bend = bend * log1p_ratio(at.p * at.q * (s * s) * bend);
    }
    bend = bend * spread;
    if (i < 0) {
      end = end_for(value_of(bend));
    } else {
      const N fall = mul_add(bend, s, distance) * s;
      const V height = moderate_exp(-value_of(fall)) * node[1];
      sum = mul_add(N(height), value_of(fall) - fall + 1, sum);  // which has the height's slope
    }
  }
  return 1 / (sum * end);
}

// b pmf(b) over the tail, which is also the size of that tail's slope in ln(mean). The upper tail
// is for where d > 0 or alpha > 1, or at most a little beyond, and the lower one for elsewhere.
template <class N, class V>
PS_INLINE N ratio_to_tail(const BetaPoint<N>& at, Mask<V> is_upper, Mask<V> is_wanted) {
  const V b = value_of(at.b), alpha = value_of(at.alpha);
  const Mask<V> is_broad = (b >= quadrature_from) & (alpha <= 1 / quadrature_from);
  N ratio = 1;
  if (any(is_wanted & !is_broad)) ratio = ratio_by_fraction(at, is_upper, is_wanted & !is_broad);
  if (any(is_wanted & is_broad)) ratio = select(is_broad, ratio_by_quadrature(at, is_upper), ratio);
  // Below this, no product in either method overflows.
  return ratio * retry_unless(b + alpha + value_of(at.m) < 0x1p150, V(1));
}

}  // namespace probserve::PS_ISA
