// Instantiates every distribution's second derivatives. Compiled once for each instruction set.

#include "cpu/element_tile.h"
#include "cpu/exports.h"
#include "cpu/vector_tile.h"
#include "families/hessian.h"
#include "generated/distributions.h"

namespace probserve::PS_ISA {
namespace {

template <template <class> class Distribution, class T>
TileFunction hessian_tile(bool) {
  if constexpr (!Element<T>::is_float) {
    return nullptr;
  } else if constexpr (is_of<Hessian, Distribution>) {
    return vector_density_tile<Distribution, double, true>;
  } else if constexpr (is_of<Density, Distribution> && !has_components<Distribution<Wide>>) {
    return element_tile<HessianEvaluator<Distribution, Vector<double>>, true>;
  } else {
    return nullptr;
  }
}

}  // namespace

PS_FINDER(find_hessian, hessian_tile)

}  // namespace probserve::PS_ISA
