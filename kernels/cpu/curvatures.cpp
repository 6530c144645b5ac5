// Instantiates every distribution's second derivatives. Compiled once for each instruction set.

#include "cpu/element_tile.h"
#include "cpu/exports.h"
#include "cpu/vector_tile.h"
#include "families/curvature.h"
#include "generated/distributions.h"

namespace probserve::PS_ISA {
namespace {

template <template <class> class Distribution, class T>
TileFunction curvature_tile(bool) {
  if constexpr (!Element<T>::is_float) {
    return nullptr;
  } else if constexpr (is_of<Curvature, Distribution>) {
    return vector_density_tile<Distribution, double, true>;
  } else if constexpr (is_of<Density, Distribution> && !has_components<Distribution<Wide>>) {
    using Rules = Evaluator<CurvatureOf<Distribution>::template Formula, Vector<double>>;
    return element_tile<Rules, true>;
  } else {
    return nullptr;
  }
}

}  // namespace

TileFunction find_curvature(const char* name, Dtype dtype, bool with_gradients) {
  PS_FOR_EACH_KERNEL(PS_FIND, curvature_tile)
  return nullptr;
}

}  // namespace probserve::PS_ISA
