// One row of a log density's Hessian, from the density's own formula on Dual.
//
// It runs as a log density's gradient does, with the same weights, sums and edges. Gradient i is
// the second derivative in input i and input Options::along. The value is 0, except in a
// distribution over vectors: see DirichletHessian.
#pragma once

#include "distributions/common/terms.h"
#include "families/common/evaluate.h"

namespace probserve::PS_ISA {

struct Hessian {
  template <class V>
  PS_INLINE static V outside_support(Options) {
    return 0;
  }

  // As in a gradient, an element whose log density is -inf adds 0.
  template <class V>
  PS_INLINE static V at_edges(V log_density, Like<V> second_derivative) {
    return select(log_density > -infinity(), second_derivative,
                  select(is_nan(log_density), log_density, 0));
  }
};

template <template <class> class Distribution>
struct HessianOf {
  template <class V>
  class Formula {
   public:
    using Family = Hessian;
    static constexpr int parameter_count = Distribution<V>::parameter_count;

    template <class... Parameters>
    PS_INLINE explicit Formula(int along, Parameters... parameters)
        : density_(seeded(along, parameters...)),
          sample_seed_(along == 0),
          is_moderate_((((parameters == 0) | (parameters == infinity()) |
                         ((abs(parameters) < moderate) & (abs(parameters) > 1 / moderate))) &
                        ...)) {}

    PS_INLINE Mask<V> in_support(V x) const { return density_.in_support(x); }

    PS_INLINE Terms<V, parameter_count> terms(V x) const {
      const auto dual = density_.terms({x, sample_seed_});
      const V log_density =
          retry_unless(is_moderate_ & (abs(x) < moderate), dual.log_density.value);
      Terms<V, parameter_count> row;
      row.log_density = Family::at_edges(log_density, 0);
      PS_UNROLL
      for (int i = 0; i <= parameter_count; ++i) {
        row.partials[i] = Family::at_edges(log_density, dual.partials[i].derivative);
      }
      return row;
    }

   private:
    // A derivative that underflowed on the way would not show, so other inputs go to Wide.
    static constexpr double moderate = 0x1p128;
    Distribution<Dual<V>> density_;
    V sample_seed_;
    Mask<V> is_moderate_;

    template <class... Parameters>
    PS_INLINE static Distribution<Dual<V>> seeded(int along, Parameters... parameters) {
      const V values[] = {parameters...};
      return construct<Distribution<Dual<V>>, parameter_count>(
          [&](int i) PS_LAMBDA { return Dual<V>(values[i], along == 1 + i); });
    }
  };
};

template <template <class> class Distribution, class V>
using HessianEvaluator = Evaluator<HessianOf<Distribution>::template Formula, V>;

}  // namespace probserve::PS_ISA
