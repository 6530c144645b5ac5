// Instantiates every distribution's density. Compiled once for each instruction set.

#include "cpu/element_tile.h"
#include "cpu/exports.h"
#include "cpu/vector_tile.h"
#include "generated/distributions.h"

namespace probserve::PS_ISA {
namespace {

template <class Formula, class = void>
constexpr bool is_for_regression = false;
template <class Formula>
constexpr bool is_for_regression<Formula, decltype(void(Formula::is_for_regression))> = true;

template <template <class> class Distribution, class T>
TileFunction density_tile(bool with_gradients) {
  if constexpr (!Element<T>::is_float || !is_of<Density, Distribution>) {
    return nullptr;
  } else if constexpr (has_components<Distribution<Wide>>) {
    return with_gradients ? vector_density_tile<Distribution, T, true>
                          : vector_density_tile<Distribution, T, false>;
  } else if constexpr (is_for_regression<Distribution<Wide>>) {
    const bool is_offered = with_gradients && is_same<T, double>;
    return is_offered ? element_tile<Evaluator<Distribution, Vector<double>>, true> : nullptr;
  } else {
    using Rules = Evaluator<Distribution, Vector<T>>;
    return with_gradients ? element_tile<Rules, true> : element_tile<Rules, false>;
  }
}

}  // namespace

PS_FINDER(find_density, density_tile)

}  // namespace probserve::PS_ISA
