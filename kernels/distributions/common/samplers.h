// The samplers that several distributions are made of: the gamma's, and two for counts.
#pragma once

#include "distributions/common/counts.h"
#include "families/draw.h"

namespace probserve::PS_ISA {

// Where each sampler's turns begin, so that one draw can use several.
constexpr int gamma_turns = 0, boost_turn = most_tries, count_turns = 2 * most_tries;
constexpr int second_turns = 3 * most_tries;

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

// Inversion by a search upwards from 0 (Devroye, Non-Uniform Random Variate Generation, X.3). The
// chance of n is that of n - 1 times rise / n - fall.
template <class V>
PS_INLINE V count_by_search(V rise, Like<V> fall, V chance_of_zero, V uniform, Mask<V> is_open) {
  V term = chance_of_zero, rest = select(is_open, uniform - term, 0), count = 0;
  // Rounding could leave the sum of all terms just short of the uniform number.
  for (int n = 1; n < 128 && any((rest > 0) & (term > 0x1p-64));) {
    PS_UNROLL
    for (int step = 0; step < 4; ++step, ++n) {
      count = count + select((rest > 0) & (term > 0x1p-64), 1, V(0));
      term = term * (rise / n - fall);
      rest = rest - term;
    }
  }
  return count;
}

// The constants of Hoermann's transformed rejection. A try is near mean + shift, and is accepted if
// the hat is under the density there.
template <class V>
struct Hat {
  V mean, shift, a, b, height, surely_below;
};

template <class Density, class V>
PS_INLINE V count_by_rejection(Hat<V> hat, const Density& density, const Random<V>& random,
                               Mask<V> is_open) {
  const V whole = floor(hat.mean), shift = (hat.mean - whole) + hat.shift, b = hat.b;
  V count = whole;
  for (int turn = 0; turn < most_tries && any(is_open); ++turn) {
    auto numbers = random.at(count_turns + turn);
    const V u = numbers.first.uniform() - 0.5, v = numbers.second.uniform(), edge = 0.5 - abs(u);
    const V steepness = hat.a / edge,
            x = whole + floor(mul_add(mul_add(steepness, 2, b), u, shift));
    Mask<V> is_accepted = (edge >= 0.07) & (v <= hat.surely_below);
    if (any(is_open & !is_accepted)) {  // outside the support, x has a log density of NaN
      const V level = log(v * hat.height / (steepness / edge + b));
      is_accepted = is_accepted | (level <= density.terms(x).log_density);
    }
    count = select(is_open & is_accepted, x, count);
    is_open = is_open & !is_accepted;
  }
  return count;
}

}  // namespace probserve::PS_ISA
