// The gamma and Poisson samplers, which the negative binomials and the Dirichlet are made of.
#pragma once

#include "distributions/common/counts.h"
#include "families/draw.h"

namespace probserve::PS_ISA {

// Where each sampler's turns begin, so that one draw can use both.
constexpr int gamma_turns = 0, boost_turn = most_tries, poisson_turns = 2 * most_tries;

// Marsaglia and Tsang's method (ACM TOMS 26, 2000), which accepts 95% of its tries or more.
template <class V>
struct GammaSampler {
  V shape, d, c;

  // A draw of rate 1 is core exp(-depth / shape), which a tiny shape would underflow.
  struct Parts {
    V core, depth;
  };

  PS_INLINE explicit GammaSampler(V shape)
      : shape(shape), d(shape + select(shape < 1, 2.0 / 3, V(-1.0 / 3))), c(1 / (3 * sqrt(d))) {}

  // The cube root of a draw over d, or NaN if the try is rejected.
  PS_INLINE V attempt(const Random<V>& random, int turn) const {
    // Were this const, GCC 12 would copy it through memory, at a quarter of the time.
    auto numbers = random.at(gamma_turns + turn);
    const V room = 1 - numbers.second.uniform();
    const V z = numbers.first.normal(), t = c * z, square = z * z;
    // The test is ln u < 3d (ln(1 + t) - t + t^2/2 - t^3/3). A bound on that mostly settles it.
    const Mask<V> is_sure = room * at_most(1 + t, 1) > square * (t * t) * (1.0 / 12);
    if (PS_LIKELY(all(is_sure))) return 1 + t;
    const V remainder = mul_add(t, 1.0 / 9, log1p(t, 1 + t).curvature * (1.0 / 3) - 1.0 / 6);
    return select(is_sure | (numbers.second.exponential() > square * remainder), 1 + t,
                  not_a_number());
  }

  PS_OUTLINE V after_rejections(V root, Random<V> random) const {
    for (int turn = 1; turn < most_tries && any(is_nan(root)); ++turn) {
      root = select(is_nan(root), attempt(random, turn), root);
    }
    return select(is_nan(root), 1, root);
  }

  PS_INLINE Parts parts(const Random<V>& random) const {
    V root = attempt(random, 0);
    if (!PS_LIKELY(all(root == root))) root = after_rejections(root, random);
    V depth = 0;
    if (any(shape < 1)) depth = select(shape < 1, random.at(boost_turn).first.exponential(), 0);
    return {d * (root * root * root), depth};
  }

  PS_INLINE V draw(const Random<V>& random, V rate) const {
    Parts drawn = parts(random);
    if (!any(shape < 1)) return drawn.core / rate;
    const Factors<V> boost = factored_exp(-drawn.depth / shape);
    return drawn.core * boost.first / rate * boost.second;
  }
};

// Inversion by a search upwards from 0 (Devroye, Non-Uniform Random Variate Generation, X.3).
template <class V>
PS_INLINE V poisson_by_search(V mean, V chance_of_zero, V uniform, Mask<V> is_open) {
  V term = chance_of_zero, rest = select(is_open, uniform - term, 0), count = 0;
  // Rounding could leave the sum of all terms just short of the uniform number.
  for (int n = 1; n < 128 && any((rest > 0) & (term > 0x1p-64));) {
    PS_UNROLL
    for (int step = 0; step < 4; ++step, ++n) {
      count = count + select((rest > 0) & (term > 0x1p-64), 1, V(0));
      term = term * (mean / n);
      rest = rest - term;
    }
  }
  return count;
}

// Hoermann's PTRS (Insurance: Mathematics and Economics 12, 1993), for a mean of 10 or more. From
// 32, it accepts 80% of its tries or more.
template <class Density, class V>
PS_OUTLINE V poisson_by_rejection(V mean, const Random<V>& random, Mask<V> is_open) {
  const V b = mul_add(sqrt(mean), 2.53, 0.931), a = mul_add(b, 0.02483, -0.059);
  const V height = 1.1239 + 1.1328 / (b - 3.4), surely_below = 0.9277 - 3.6224 / (b - 2);
  const V whole = floor(mean), shift = (mean - whole) + 0.43;
  const Density density(mean);
  V count = whole;
  for (int turn = 0; turn < most_tries && any(is_open); ++turn) {
    auto numbers = random.at(poisson_turns + turn);
    const V u = numbers.first.uniform() - 0.5, v = numbers.second.uniform(), edge = 0.5 - abs(u);
    const V steepness = a / edge, x = whole + floor(mul_add(mul_add(steepness, 2, b), u, shift));
    Mask<V> is_accepted = (edge >= 0.07) & (v <= surely_below);
    if (any(is_open & !is_accepted)) {  // a negative or infinite x has a log density of NaN
      const V hat = log(v * height / (steepness / edge + b));
      is_accepted = is_accepted | (hat <= density.terms(x).log_density);
    }
    count = select(is_open & is_accepted, x, count);
    is_open = is_open & !is_accepted;
  }
  return count;
}

}  // namespace probserve::PS_ISA
