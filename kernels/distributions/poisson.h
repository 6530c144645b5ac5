// x ln(lam) - lam - ln x!, in Loader's saddle-point form
#pragma once

#include "distributions/common/count_tails.h"
#include "distributions/common/counts.h"
#include "distributions/common/exposed.h"
#include "distributions/common/samplers.h"
#include "families/density.h"
#include "math/gamma_function.h"

namespace probserve::PS_ISA {

template <class V>
struct Poisson {
  using Family = Density;
  static constexpr int parameter_count = 1;
  V lam, inverse_lam;

  PS_INLINE explicit Poisson(V lam) : lam(lam), inverse_lam(1 / lam) {}

  PS_INLINE Mask<V> in_support(V x) const { return is_count(x); }

  PS_INLINE Terms<V, 1> terms(V x) const {
    const Mask<V> is_zero = x == 0;
    const V by_lam = select(is_zero, -1, relative_excess(x, lam, inverse_lam));
    if constexpr (V::is_wide) {
      if (!any(is_nonnegative(x))) return {x * log(lam) - lam - log_gamma(x + 1), {0, by_lam}};
    }
    const V inverse_x = quotient(1, x);
    const V shortfall = log1p((lam - x) * inverse_x, lam * inverse_x).shortfall;
    const V saddle = mul_add(-x, shortfall, -factorial_rest(x));
    return with_zero_mean<V, 1>({select(is_zero, 0 - lam, saddle), {0, by_lam}}, lam == 0, x);
  }
};

template <class V>
struct PoissonTails : CountTails<V> {
  static constexpr int parameter_count = 1;

  PS_INLINE explicit PoissonTails(V lam) : CountTails<V>{{0, 1, 0, lam}, lam == 0} {}

  template <bool WithGradients>
  PS_INLINE TailTerms<V, 1> tail(V x) const {
    const ShapedTail<V> at = this->probe(x);
    return {at.tail, {0, this->by_mean(x, at.by_scale / this->beta.mixture.m, 1)}};
  }
};

template <class V>
struct PoissonDraws {
  using Family = Draws;
  static constexpr int parameter_count = 1;
  V lam, chance_of_zero;

  PS_INLINE explicit PoissonDraws(V lam)
      : lam(at_most(lam, largest_stored(8))), chance_of_zero(factored_exp(-lam).product()) {}

  PS_INLINE V draw(const Random<V>& random) const {
    const Mask<V> is_small = lam < 32;
    V count = 0;
    if (any(is_small)) {
      const V uniform = random.at(count_turns).first.uniform();
      count = count_by_search(lam, 0, chance_of_zero, uniform, is_small);
    }
    if (all(is_small)) return count;
    return select(is_small, count, by_rejection(random, !is_small));
  }

 private:
  // Hoermann's PTRS (Insurance: Mathematics and Economics 12, 1993), for a mean of 10 or more. From
  // 32, it accepts 80% of its tries or more.
  PS_OUTLINE V by_rejection(const Random<V>& random, Mask<V> is_open) const {
    const V b = mul_add(sqrt(lam), 2.53, 0.931), a = mul_add(b, 0.02483, -0.059);
    const Hat<V> hat = {lam, 0.43, a, b, 1.1239 + 1.1328 / (b - 3.4), 0.9277 - 3.6224 / (b - 2)};
    return count_by_rejection(hat, Poisson<V>(lam), random, is_open);
  }
};

template <class V>
using ExposedPoisson = Exposed<Poisson, V>;
template <class V>
using ExposedPoissonTails = Exposed<PoissonTails, V>;
template <class V>
using ExposedPoissonDraws = Exposed<PoissonDraws, V>;

}  // namespace probserve::PS_ISA
