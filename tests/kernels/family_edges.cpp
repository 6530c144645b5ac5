// A family other than the densities, to show that the shared code takes its rule for edges.

#include <cstdio>
#include <initializer_list>

#include "distributions/uniform.h"
#include "families/common/evaluate.h"

using namespace probserve;
using namespace probserve::PS_ISA;

struct Cdf {
  template <class V, class Formula>
  static V outside_support(const Formula& formula, V x, Options) {
    return select(x > formula.high, 1, 0);
  }
};

template <class V>
struct UniformCdf : Uniform<V> {
  using Family = Cdf;
  using Uniform<V>::Uniform;
};

int main() {
  using V = Lanes<double, 1>;
  const Options options = {false, true, false, 0};
  for (const double x : {-1.0, 3.0, not_a_number()}) {
    const auto density = Evaluator<Uniform, V>(V(0), V(2)).evaluate<true>(x, 1, options);
    const auto cdf = Evaluator<UniformCdf, V>(V(0), V(2)).evaluate<true>(x, 1, options);
    std::printf("%g %g %g\n", density.value.raw, cdf.value.raw, cdf.gradients[1].raw);
  }
}
