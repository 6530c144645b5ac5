// Second derivatives of a log density in its parameters, from its own formula on Dual.
//
// They run as a likelihood does. The mixed derivative stands in for the log density, and each
// parameter's own second derivative for its partial. One mixed derivative is enough: no scalar
// distribution has three parameters, and the Dirichlet's are all equal.
#pragma once

#include "distributions/common/terms.h"
#include "options.h"

namespace probserve::PS_ISA {

struct Curvature {
  template <class V>
  PS_INLINE static V outside_support(Options) {
    return 0;
  }

  // As in a gradient, an element whose log density is -inf adds 0.
  template <class V>
  PS_INLINE static V at_edges(V log_density, V second_derivative) {
    return select(log_density > -infinity(), second_derivative,
                  select(is_nan(log_density), log_density, 0));
  }
};

// It comes after the parameters, and has no derivative.
template <class Formula, class = void>
constexpr bool has_exposure = false;
template <class Formula>
constexpr bool has_exposure<Formula, decltype(void(&Formula::exposure))> = true;

template <template <class> class Distribution>
struct CurvatureOf {
  template <class V>
  class Formula {
   public:
    using Family = Curvature;
    static constexpr int parameter_count = Distribution<V>::parameter_count;

    template <class... Parameters>
    PS_INLINE explicit Formula(Parameters... parameters)
        : along_first_(along(0, parameters...)),
          along_second_(along(1, parameters...)),
          is_moderate_((((parameters == 0) |
                         ((abs(parameters) < moderate) & (abs(parameters) > 1 / moderate))) &
                        ...)) {}

    PS_INLINE Mask<V> in_support(V x) const { return along_first_.in_support(x); }

    PS_INLINE Terms<V, parameter_count> terms(V x) const {
      const auto first = along_first_.terms(x);
      const V log_density =
          retry_unless(is_moderate_ & (abs(x) < moderate), first.log_density.value);
      const auto settled = [&](V slope) PS_LAMBDA { return Family::at_edges(log_density, slope); };
      Terms<V, parameter_count> terms = {settled(0), {0, settled(first.partials[1].slope)}};
      if constexpr (parameter_count - has_exposure<Distribution<V>> > 1) {
        const auto second = along_second_.terms(x);
        terms.log_density = settled(second.partials[1].slope);
        terms.partials[2] = settled(second.partials[2].slope);
      }
      return terms;
    }

   private:
    // A derivative that underflowed on the way would not show, so other inputs go to Wide.
    static constexpr double moderate = 0x1p128;
    Distribution<Dual<V>> along_first_, along_second_;
    Mask<V> is_moderate_;

    PS_INLINE static Distribution<Dual<V>> along(int, V only) {
      return Distribution<Dual<V>>(Dual<V>(only, 1));
    }

    template <class... Exposure>
    PS_INLINE static Distribution<Dual<V>> along(int which, V first, V second,
                                                 Exposure... exposure) {
      return {Dual<V>(first, which == 0), Dual<V>(second, which == 1), Dual<V>(exposure)...};
    }
  };
};

}  // namespace probserve::PS_ISA
