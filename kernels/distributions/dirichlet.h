// ln Gamma(t) - sum ln Gamma(alpha_j) + sum (alpha_j - 1) ln(x_j), with t = sum alpha_j
//
// As for the gamma distribution, each component is measured from its mean: r_j = x_j t / alpha_j.
// A distribution over vectors sees them through a cursor, as evaluate_vector.h describes.
#pragma once

#include "distributions/common/samplers.h"
#include "distributions/common/terms.h"
#include "families/density.h"
#include "families/hessian.h"
#include "math/stirling.h"

namespace probserve::PS_ISA {

template <class V>
struct Dirichlet {
  using Family = Density;
  static constexpr bool has_components = true;
  V total, minor_total, log_at_mean, digamma_gap_at_total;

  // What one component needs that does not depend on the sample.
  struct Component {
    V for_value;     // the inverse of its mean
    V for_gradient;  // the partial for its alpha, at the mean
  };

  template <class Cursor>
  PS_INLINE explicit Dirichlet(const Cursor& cursor) {
    total = cursor.sum([&](int j) PS_LAMBDA { return cursor.parameter(j); });
    minor_total = cursor.sum([&](int j) PS_LAMBDA {
      return select(dominates(cursor.parameter(j)), 0, cursor.parameter(j));
    });
    const V of_components = cursor.sum([&](int j) PS_LAMBDA {
      const V inverse = 1 / cursor.parameter(j);
      return mul_add(log(total * inverse), 0.5, -stirling_error(inverse));
    });
    const V of_total = log(total * (1 / two_pi)) * (0.5 * (cursor.component_count - 1));
    log_at_mean =
        retry_unless(total < Limits<V>::huge, of_components + of_total + stirling_error(1 / total));
    digamma_gap_at_total = digamma_gap(1 / total).gap;
  }

  PS_INLINE Mask<V> dominates(V alpha) const { return alpha > 0.75 * total; }

  PS_INLINE Component component(V alpha) const {
    // 1/alpha - 1/total, without the cancellation where one alpha is nearly the whole total.
    const V inverse = 1 / alpha, others = select(dominates(alpha), minor_total, total - alpha);
    const V poles = others / total * inverse;
    return {total / alpha, poles + (digamma_gap(inverse).gap - digamma_gap_at_total)};
  }

  template <class Cursor>
  PS_INLINE V log_density(const Cursor& cursor, V sample_total) const {
    // sum alpha_j (r_j - 1) equals t (sum x_j - 1). Adding the one and taking away the other
    // cancels the rounding in r_j, but far from the simplex it would only add noise.
    const Mask<V> is_near = abs(sample_total - 1) < 0.5;
    const V of_components = cursor.sum([&](int j) PS_LAMBDA {
      const V alpha = cursor.parameter(j);
      const V r = cursor.sample(j) * cursor.component(*this, j).for_value;
      const V log_r = log_ratio(cursor, j);
      cursor.keep(j, log_r);
      return add_log(alpha - 1, log_r, select(is_near, alpha * (1 - r), 0));
    });
    return of_components + select(is_near, total * (sample_total - 1), 0) + log_at_mean;
  }

  // Where the log density is truly NaN: one zero component adds infinity and another takes it away.
  template <class Cursor>
  PS_INLINE Mask<V> is_undefined(const Cursor& cursor) const {
    return is_nan(cursor.sum([&](int j) PS_LAMBDA {
      return select(cursor.sample(j) == 0, times(cursor.parameter(j) - 1, V(infinity())), 0);
    }));
  }

  template <class Cursor>
  PS_INLINE ScaledPartial<V> by_sample(const Cursor& cursor, int j) const {
    return partial_of_log(cursor.parameter(j) - 1, cursor.sample(j), 0);
  }

  template <class Cursor>
  PS_INLINE V by_parameter(const Cursor& cursor, int j) const {
    const V log_r = cursor.kept(j, [&]() PS_LAMBDA { return log_ratio(cursor, j); });
    return log_r + cursor.component(*this, j).for_gradient;
  }

  template <class Cursor>
  PS_INLINE V log_ratio(const Cursor& cursor, int j) const {
    return log_of_product(cursor.sample(j), cursor.component(*this, j).for_value);
  }
};

// The gradients are those of families/hessian.h, between like components of the two inputs. Unlike
// components have a second derivative only within alpha. All pairs have the same, and it is the
// value.
template <class V>
struct DirichletHessian : Dirichlet<V> {
  using Family = Hessian;
  using Component = typename Dirichlet<V>::Component;
  V off_diagonal;
  mutable V of_zeros = 0;  // what the last sample's zeros add to its log density

  template <class Cursor>
  PS_INLINE explicit DirichletHessian(const Cursor& cursor)
      : Dirichlet<V>(cursor), off_diagonal(trigamma(this->total)) {}

  // trigamma(total) - trigamma(alpha). Where they would cancel, a wider difference is scaled down.
  PS_INLINE Component component(V alpha) const {
    const V others = select(this->dominates(alpha), this->minor_total, this->total - alpha);
    const V margin = at_least(1e-5 * alpha - 0.5 * others, 0);
    const V difference = trigamma(this->total + margin) - trigamma(alpha - margin);
    return {0, difference * (others / (others + 2 * margin))};
  }

  template <class Cursor>
  PS_INLINE V log_density(const Cursor& cursor, V) const {
    of_zeros = cursor.sum([&](int j) PS_LAMBDA {
      const V x = cursor.sample(j), at_zero = times(1 - cursor.parameter(j), V(infinity()));
      return select(x > 0, 0, select(x == 0, at_zero, not_a_number()));
    });
    return Family::at_edges(of_zeros, cursor.along == 0 ? 0 : off_diagonal);
  }

  template <class Cursor>
  PS_INLINE ScaledPartial<V> by_sample(const Cursor& cursor, int j) const {
    const V inverse = 1 / (cursor.sample(j) + 0);
    const V own = times(times(1 - cursor.parameter(j), inverse), inverse);
    return {Family::at_edges(of_zeros, cursor.along == 0 ? own : inverse), 1};
  }

  template <class Cursor>
  PS_INLINE V by_parameter(const Cursor& cursor, int j) const {
    if (cursor.along == 0) return Family::at_edges(of_zeros, 1 / (cursor.sample(j) + 0));
    return Family::at_edges(of_zeros, cursor.component(*this, j).for_gradient);
  }
};

// Gamma draws over their sum. Each is measured against the one that its boost shrinks least, so
// that tiny shapes cannot all underflow.
template <class V>
struct DirichletDraws {
  using Family = Draws;
  static constexpr bool has_components = true;
  static constexpr double unit = 0x1p100;  // of `shrinkage`, which then cannot overflow

  struct Component {
    V core, shrinkage;
  };

  RandomStream stream;

  // The cursor's samples are positions, and each component counts as a parameter set.
  template <class Cursor>
  PS_INLINE Component component(const Cursor& cursor, int j) const {
    const V alpha = cursor.parameter(j), known = select(alpha == alpha, alpha, 1);
    auto parts = GammaSampler<V>(known).parts(Random<V>(cursor.sample(j), stream));
    return {select(alpha == alpha, parts.core * 0x1p-64, alpha), parts.depth / (known * unit)};
  }

  template <class Cursor>
  PS_INLINE void draw(const Cursor& cursor) const {
    const V least =
        cursor.least([&](int j) PS_LAMBDA { return cursor.component(*this, j).shrinkage; });
    const auto share = [&](int j) PS_LAMBDA {
      Component drawn = cursor.component(*this, j);
      if (all(drawn.shrinkage == least)) return drawn.core;
      return factored_exp((least - drawn.shrinkage) * unit).product(drawn.core);
    };
    const V scale = 1 / cursor.sum(share);
    cursor.store_values([&](int j) PS_LAMBDA { return at_most(share(j) * scale, 1); });
  }
};

}  // namespace probserve::PS_ISA
