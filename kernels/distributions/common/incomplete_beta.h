// The regularised incomplete beta function I_x(a, b) as a Tail, whose upper one is 1 - I_x(a, b).
//
// Callers form both x and y = 1 - x, since near 0 neither can be had from the other. Inside, a is
// carried as 1/a and a y, so that it may be infinite. The upper tail is then the incomplete gamma
// function P(b, a y), which serves the gamma and Poisson distributions.
#pragma once

#include "distributions/common/gamma_poisson.h"
#include "families/tail.h"

namespace probserve::PS_ISA {

// N is V, or Dual<V> for the derivative in a shape.
template <class N>
struct BetaPoint {
  N b, inverse_a, x, y, ay;
  N excess;  // b x - a y, which is above 0 where x is above the mean, a / (a + b)
};

// What `by_shape` is the partial by.
enum class BetaShape { none, log_a, b, inverse_a_at_fixed_scale };

// A tail, and the partials of its logarithm.
template <class V>
struct ShapedTail {
  Tail<V> tail;
  V by_scale;  // by the logarithm of a y / x, which is a count's mean or the gamma's sample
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

// The series serves where a and b x are both below this, and x is at most 1/2.
constexpr double series_below = 2;
// The quadrature serves where a and b are both this or more. Below, the fraction is quicker, and
// the quadrature would leave the range of `exp_curvature`.
constexpr double quadrature_from = 100;

template <class V>
PS_INLINE Mask<V> series_serves(V a, V b, V x) {
  return (a < series_below) & (b * x < series_below) & (x <= 0.5);
}

// The shape b and 1/a are those of BetaPoint.
template <class V>
PS_INLINE Mask<V> needs_quadrature(V b, V inverse_a) {
  return (b >= quadrature_from) & (inverse_a <= 1 / quadrature_from);
}

template <class V>
PS_INLINE V method_number(Mask<V> is_series, Mask<V> is_quadrature) {
  return select(is_series, 1, select(is_quadrature, 2, V(0)));
}

// I_x(a, b) from b x and t = 1/b (DLMF 8.17.7), or P(a, bx) at t = 0 (DLMF 8.7.1). Its logarithm
// keeps its digits near 0, and so the upper tail of a tiny a does. `by_scale` is by ln x.
template <bool ByA, bool ByB = false, class V>
PS_OUTLINE ShapedTail<V> small_shape_series(V a, V bx, V t) {
  constexpr int most_terms = 56;
  const V x = bx * t;
  const auto shape = with_derivative<ByA>(a, 1);
  auto term = with_derivative<ByB>(select(bx < series_below, 1, V(0)), 0);  // or it would not end
  auto sum = with_derivative<(ByA || ByB)>(V(0), 0);
  V plain_sum = 1;
  for (int n = 1; n <= most_terms; ++n) {
    term = term * mul_add(with_derivative<ByB>(bx, x), -1.0 / n, x);
    plain_sum = plain_sum + value_of(term);
    sum = sum + term / (shape + n);
    if (n % 8) continue;
    const Mask<V> is_open = abs(value_of(term)) + abs(derivative_of(term)) > 0x1p-54;
    if (!any(is_open)) break;
    term = select(is_open, term, 0);
  }
  sum = sum * shape;
  const V whole = 1 + value_of(sum), log_bx = log(bx);
  auto rises = with_derivative<ByB>(-small_log_factorial(a), 0);
  if (any(t > 0)) {
    rises = rises + log_gamma_rise(with_derivative<ByB>(a, 0), with_derivative<ByB>(t, -t * t));
  }
  const V logarithm = mul_add(a, log_bx, value_of(rises) + log1p(value_of(sum), whole).log);

  const Tail<V> tail = Tail<V>::of_log(logarithm, Mask<V>{});
  const V chain = select(tail.is_upper, (tail.factor - 1) / tail.factor, 1);
  const auto digamma_rise = [&](V t) PS_LAMBDA {  // digamma(a + b) - ln b
    const V growth = mul_add(a, t, 1);
    return log(growth) - digamma_gap(t / growth).gap - t / growth;
  };
  V by_shape = derivative_of(sum) / whole;
  if constexpr (ByA) by_shape = log_bx + (digamma_rise(t) - digamma_rise(1)) + by_shape;
  if constexpr (ByB) by_shape = mul_add(a, t, rises.derivative) + by_shape;
  return {tail, chain * a * plain_sum / whole, chain * by_shape};
}

// `ratio_to_tail` by the continued fraction of DiDonato and Morris (ACM TOMS 18, 1992, BFRAC). Both
// tails' coefficients are made of the same linear functions of the step n. It is summed as the
// differences of its even convergents, from their denominators' recurrence (DLMF 1.12.5 to 1.12.9).
template <class N, class V>
PS_INLINE N ratio_by_fraction(const BetaPoint<N>& at, Mask<V> is_upper, Mask<V> is_open) {
  constexpr int most_pairs = 50;  // 24 is the most that has been seen
  const N one = 1, scale = select(is_upper, at.ay, at.x);
  const N own_step = select(is_upper, one, at.inverse_a), other_step = select(is_upper, at.y, at.x);
  const N total_step = at.inverse_a * scale, lead_step = 1 + select(is_upper, at.x, at.y);
  N own = select(is_upper, at.b, one), other = select(is_upper, at.ay, at.b * at.x);
  N total = mul_add(at.b, total_step, scale), lead = 1 + select(is_upper, at.excess, -at.excess);
  const N divisor_step = own_step + own_step;
  N n = 0, divisor = own + own_step, inverse = quotient(1, divisor), share = own * inverse;

  struct Coefficients {
    N above, below;
  };
  const auto next = [&]() PS_LAMBDA {
    n = n + 1;
    other = other - other_step;
    const N shared = n * other * inverse, above = shared * (share * total);
    own = own + own_step, total = total + total_step, lead = lead + lead_step;
    divisor = divisor + divisor_step, inverse = quotient(1, divisor), share = own * inverse;
    return Coefficients{above, mul_add(share, lead, mul_add(own_step, shared, n))};
  };

  N sum = share * lead, product = 1, odd = 0, even = 1;
  Mask<V> is_value_open = is_open;
  for (int pair = 0; pair < most_pairs; ++pair) {
    Coefficients first = next(), second = next();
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

// Sixteen registers have too little room for a pair's state.
template <class V>
PS_INLINE V ratio_by_fraction_in_halves(const BetaPoint<V>& at, Mask<V> is_upper, Mask<V> is_open) {
  const auto of = [&](auto half) PS_LAMBDA {
    const BetaPoint<HalfOf<V>> point = {half(at.b), half(at.inverse_a), half(at.x),
                                        half(at.y), half(at.ay),        half(at.excess)};
    return ratio_by_fraction(point, half(is_upper), half(is_open)).raw;
  };
  return V::of({of([](auto each) PS_LAMBDA { return low_half(each); }),
                of([](auto each) PS_LAMBDA { return high_half(each); })});
}

// `ratio_to_tail` from the integral that defines the tail (DLMF 8.17.1), in s, the distance in log
// odds from the point: 1/ratio is the integral of exp(-|excess| s - quadratic(s) s^2). No term
// cancels.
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
  const N distance = -sign * at.excess, spread = at.ay * at.x * mul_add(at.inverse_a, at.b, 1);
  const bool is_mixed = any((value_of(at.inverse_a) > 0) | (derivative_of(at.inverse_a) != 0));
  const auto end_for = [&](V quadratic) PS_LAMBDA {
    const V linear = value_of(distance);
    return 2 * drop / (linear + sqrt(mul_add(linear, linear, 4 * drop * quadratic)));
  };

  V end = end_for(0.5 * value_of(spread));
  N sum = 0;
  for (int i = -tries; i < 24; ++i) {
    const double* const node = rule[i < 0 ? 0 : i / 2];
    const V s = end * (i < 0 ? 1 : i % 2 ? 1 - node[0] : node[0]);
    N quadratic = at.x * exp_curvature(at.x * (sign * s));
    if (is_mixed) {
      quadratic = mul_add(at.y, exp_curvature(at.y * (-sign * s)), quadratic);
      quadratic = quadratic * log1p_ratio(at.x * at.y * (s * s) * quadratic);
    }
    quadratic = quadratic * spread;
    if (i < 0) {
      end = end_for(value_of(quadratic));
    } else {
      const N fall = mul_add(quadratic, s, distance) * s;
      const V term = moderate_exp(-value_of(fall)) * node[1];
      sum = mul_add(N(term), value_of(fall) - fall + 1, sum);  // which has the term's derivative
    }
  }
  return 1 / (sum * end);
}

// x^a y^b / B(a, b) over the tail, which is also the size of `by_scale`. The upper tail is for
// where the excess is above 0 or a is below 1, or at most a little beyond, and the lower for
// elsewhere.
template <class N, class V>
PS_INLINE N ratio_to_tail(const BetaPoint<N>& at, Mask<V> is_upper, Mask<V> is_wanted) {
  const V b = value_of(at.b), inverse_a = value_of(at.inverse_a);
  const Mask<V> is_broad = needs_quadrature(b, inverse_a);
  N ratio = 1;
  if (any(is_wanted & !is_broad)) {
    if constexpr (is_paired<N> && !instructions::has_32_registers) {
      ratio = ratio_by_fraction_in_halves(at, is_upper, is_wanted & !is_broad);
    } else {
      ratio = ratio_by_fraction(at, is_upper, is_wanted & !is_broad);
    }
  }
  if (any(is_wanted & is_broad)) ratio = select(is_broad, ratio_by_quadrature(at, is_upper), ratio);
  // Below this, no product in either method overflows.
  return ratio * retry_unless(b + inverse_a + value_of(at.ay) < 0x1p150, V(1));
}

// I_x(a, b) for one a and x, and any b that is at least 1 or that the series serves.
template <class V>
struct IncompleteBeta {
  GammaPoisson<V> mixture;  // b times its density at b is x^a y^b / B(a, b)
  V y;

  PS_INLINE IncompleteBeta(V a, V x, V y) : IncompleteBeta(1 / a, x, y, a * y) {}
  PS_INLINE IncompleteBeta(V inverse_a, V x, V y, V ay)
      : mixture(inverse_a, x, retry_unless(ay > 0, ay)), y(y) {}

  PS_INLINE Mask<V> needs_series(V b) const {
    const V x = mixture.p;
    return (mixture.alpha > 1 / series_below) & (x * b < series_below) & (x <= 0.5);
  }

  template <BetaShape Shape>
  PS_OUTLINE ShapedTail<V> at(V b) const {
    constexpr bool has_shape = Shape != BetaShape::none;
    constexpr bool is_by_a = Shape == BetaShape::log_a, is_by_b = Shape == BetaShape::b;
    const V inverse_a = mixture.alpha, x = mixture.p, ay = mixture.m, excess = mul_add(b, x, -ay);
    const Mask<V> is_series = needs_series(b);
    const Mask<V> is_upper = (excess > 0) | (inverse_a > 1);

    const auto moving = [](V value, V by_log_a, V by_b, V by_inverse_a) PS_LAMBDA {
      return with_derivative<has_shape>(value, is_by_a ? by_log_a : is_by_b ? by_b : by_inverse_a);
    };
    BetaPoint<decltype(moving(b, 0, 0, 0))> point = {
        moving(b, 0, 1, 0),          moving(inverse_a, -inverse_a, 0, 1),
        moving(x, 0, 0, -ay * x),    moving(y, 0, 0, ay * x),
        moving(ay, ay, 0, -ay * ay), moving(excess, -ay, x, -ay * excess)};
    const V growth = mul_add(inverse_a, b, 1), peak = sqrt(b / (two_pi * growth));
    const V exponent = mixture.exponent(b, excess);
    const auto ratio = ratio_to_tail(point, is_upper, (b == b) & !is_series);
    const V size = value_of(ratio);
    ShapedTail<V> result = {{exponent, peak / size, is_upper}, select(is_upper, size, -size), 0};
    if constexpr (has_shape) {
      const auto power = mixture.at(b, excess);
      V by_shape = select(b == 1, mixture.by_alpha_at_zero() - ay, power.by_alpha);
      if constexpr (is_by_a) by_shape = power.by_k / inverse_a;
      if constexpr (is_by_b) {  // ln y + digamma(a + b) - digamma(b)
        const V gaps = log_less_digamma(1 / b) - log_less_digamma(inverse_a / growth);
        by_shape = log1p(-excess / b, ay * growth / b).log + gaps;
      }
      result.by_shape = by_shape - ratio.derivative / size;
    }

    if (any(is_series)) {
      const V a = 1 / inverse_a;
      auto series = small_shape_series < has_shape && !is_by_b, is_by_b > (a, x * b, 1 / b);
      series.by_scale = -y * series.by_scale;
      if (!is_by_b)
        series.by_shape = a * (is_by_a ? series.by_shape : series.by_scale - a * series.by_shape);
      result = select_tail(is_series, series, result);
    }
    result.tail.factor = retry_unless(is_positive_normal(result.tail.factor), result.tail.factor);
    return result;
  }
};

// For any finite a and b above 0, and x inside (0, 1). The partials are by x, a and b.
template <bool WithGradients, class V>
PS_INLINE TailTerms<V, 2> incomplete_beta(V a, V b, V x, V y) {
  // I_x(a, b) = 1 - I_y(b, a) makes a small b the first shape, which the series needs.
  const Mask<V> is_swapped = series_serves(b, a, y) | ((b < 1) & (a >= 1));
  const V first = select(is_swapped, b, a), second = select(is_swapped, a, b);
  const IncompleteBeta<V> beta(first, select(is_swapped, y, x), select(is_swapped, x, y));
  auto at = beta.template at<WithGradients ? BetaShape::log_a : BetaShape::none>(second);
  at.tail.is_upper = at.tail.is_upper ^ is_swapped;
  V by_first = at.by_shape / first, by_second = 0;
  if constexpr (WithGradients) by_second = beta.template at<BetaShape::b>(second).by_shape;
  return {at.tail,
          {select(is_swapped, at.by_scale, -at.by_scale) / (x * y),
           select(is_swapped, by_second, by_first), select(is_swapped, by_first, by_second)}};
}

}  // namespace probserve::PS_ISA
