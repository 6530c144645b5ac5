// ln C(trials, x) + x ln(p) + (trials - x) ln(1 - p), in Loader's saddle-point form
//
// `trials` comes last, as an exposure does, and has no gradient.
#pragma once

#include "distributions/common/incomplete_beta.h"
#include "distributions/common/samplers.h"
#include "families/density.h"

namespace probserve::PS_ISA {

template <class V>
struct Binomial {
  using Family = Density;
  static constexpr int parameter_count = 2;
  V p, q, trials, rest_of_trials;

  PS_INLINE Binomial(V p, V trials) : Binomial(p, 1 - p, trials) {}
  PS_INLINE Binomial(V p, V q, V trials)
      : p(p), q(q), trials(trials), rest_of_trials(factorial_rest(trials)) {}

  PS_INLINE Mask<V> in_support(V x) const { return is_count(x) & (x <= trials); }

  // x - trials p
  PS_INLINE V excess(V x) const { return mul_add(x, q, (x - trials) * p); }

  PS_INLINE Terms<V, 2> terms(V x) const {
    const V failures = trials - x, d = excess(x);
    const V by_p = times(x, 1 / (p + 0)) - times(failures, 1 / q);
    if constexpr (V::is_wide) {
      if (!any((x >= 0) & (failures >= 0))) {
        const V ways = log_gamma(trials + 1) - log_gamma(x + 1) - log_gamma(failures + 1);
        return {ways + times(x, log(p)) + times(failures, log1p(-p)), {0, by_p, 0}};
      }
    }
    const V rests = rest_of_trials - factorial_rest(failures) - factorial_rest(x);
    const V saddle = power(x, -d, p) + power(failures, d, q) + rests;
    const Mask<V> is_impossible = ((p == 0) & (x > 0)) | ((q == 0) & (failures > 0));
    return {select(is_impossible, -infinity(), saddle), {0, by_p, 0}, is_impossible};
  }

 private:
  // count ln(mean / count), where the mean is trials chance, and also count + shortfall.
  PS_INLINE V power(V count, V shortfall, V chance) const {
    const V inverse = quotient(1, count);
    return times(count, log1p(shortfall * inverse, chance * (trials * inverse)).log);
  }
};

// For regression: by the log odds, from which 1 - p keeps its digits too.
template <class V>
struct BinomialByLogit : Binomial<V> {
  static constexpr bool is_for_regression = true;

  PS_INLINE BinomialByLogit(V logit, V trials)
      : BinomialByLogit(logit < 0, exp(-abs(logit)), trials) {}

  PS_INLINE Terms<V, 2> terms(V x) const {
    return {Binomial<V>::terms(x).log_density, {0, this->excess(x), 0}};
  }

 private:
  PS_INLINE BinomialByLogit(Mask<V> is_rare, V odds, V trials)
      : Binomial<V>(select(is_rare, odds, 1) * (1 / (1 + odds)),
                    select(is_rare, 1, odds) * (1 / (1 + odds)), trials) {}
};

// The cdf at x is I_q(trials - x, x + 1) (DLMF 8.17.5).
template <class V>
struct BinomialTails {
  using Family = Tails;
  using Searched = BinomialTails;
  static constexpr int parameter_count = 2;
  static constexpr bool is_discrete = true;
  V p, q, trials;

  PS_INLINE BinomialTails(V p, V trials) : p(p + 0), q(1 - p), trials(trials + 0) {}

  PS_INLINE V lowest() const { return select(q == 0, trials, 0); }
  PS_INLINE V highest() const { return select(p == 0, 0, trials); }
  PS_INLINE V mean() const { return trials * p; }
  PS_INLINE Mask<V> is_heavy() const { return Mask<V>{}; }

  PS_INLINE V method(V x) const {
    const V a = trials - x, b = x + 1;
    return method_number(series_serves(a, b, q), at_most(a, b) >= quadrature_from);
  }

  // `by_scale` is by ln p, and is 0 where the tail is certain.
  PS_INLINE ShapedTail<V> probe(V x) const {
    const Mask<V> is_below = x < lowest(), is_certain = is_below | (x >= highest());
    const V inside = select(is_certain, not_a_number(), x);
    const IncompleteBeta<V> beta(trials - inside, q, retry_unless(is_positive_normal(p), p));
    ShapedTail<V> at = beta.template at<BetaShape::none>(inside + 1);
    at.by_scale = at.by_scale / q;
    return select_tail(is_certain, {{0, 1, is_below}, 0, 0}, at);
  }

  template <bool WithGradients>
  PS_INLINE TailTerms<V, 2> tail(V x) const {
    const ShapedTail<V> at = probe(x);
    const V at_zero = select(x == 0, -trials, 0), at_one = select(x == trials - 1, trials, 0);
    return {at.tail, {0, select(p == 0, at_zero, select(q == 0, at_one, at.by_scale / p)), 0}};
  }

  // Cornish and Fisher's expansion, as far as the skewness.
  PS_INLINE V quantile(Tail<V> level) const {
    const V z = normal_deviate(level.own_log()) * select(level.is_upper, 1, V(-1));
    const V skew = (q - p) * mul_add(z, z, -1) * (1.0 / 6);
    return at_most(mul_add(sqrt(mean() * q), z, mean() + skew + 0.5), trials - 1);
  }
};

// It draws the rarer outcome.
template <class V>
struct BinomialDraws {
  using Family = Draws;
  static constexpr int parameter_count = 2;
  Mask<V> is_swapped;
  V p, trials, odds, chance_of_zero;

  PS_INLINE BinomialDraws(V success, V trials)
      : is_swapped(success > 0.5),
        p(at_most(success, 1 - success)),
        trials(trials),
        odds(p / (1 - p)),
        chance_of_zero(factored_exp(trials * log1p(-p)).product()) {}

  PS_INLINE V draw(const Random<V>& random) const {
    const Mask<V> is_small = trials * p < 24;
    V count = 0;
    if (any(is_small)) {
      const V uniform = random.at(count_turns).first.uniform();
      count = count_by_search(mul_add(trials, odds, odds), odds, chance_of_zero, uniform, is_small);
    }
    if (!all(is_small)) count = select(is_small, count, by_rejection(random, !is_small));
    count = at_most(count, trials);
    return select(is_swapped, trials - count, count);
  }

 private:
  // Hoermann's BTRS (J. Statist. Comput. Simul. 46, 1993), for a mean of 10 or more.
  PS_OUTLINE V by_rejection(const Random<V>& random, Mask<V> is_open) const {
    const Binomial<V> density(p, trials);
    const V mean = trials * p, spread = sqrt(mean * density.q), b = mul_add(spread, 2.53, 1.15);
    const V peak = factored_exp(density.terms(floor(mean + p)).log_density).product();
    const Hat<V> hat = {mean,
                        0.5,
                        mul_add(b, 0.0248, mul_add(p, 0.01, -0.0873)),
                        b,
                        (2.83 + 5.1 / b) * spread * peak,
                        0.92 - 4.2 / b};
    return count_by_rejection(hat, density, random, is_open);
  }
};

}  // namespace probserve::PS_ISA
