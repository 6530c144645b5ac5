// Instantiates every distribution's second derivatives. Compiled once for each instruction set.

#include "cpu/element_tile.h"
#include "cpu/exports.h"
#include "cpu/vector_tile.h"
#include "families/hessian.h"
#include "generated/distributions.h"

namespace probserve::PS_ISA {
namespace {

template <class Formula, class = void>
constexpr bool is_exposed = false;
template <class Formula>
constexpr bool is_exposed<Formula, decltype(void(&Formula::exposure))> = true;

// A regression wants only its mean's entry, which is far cheaper than that of a shape beside it.
template <class Rules, bool IsExposed>
Counts row_tile(const Tile& tile) {
  if constexpr (IsExposed && Rules::parameter_count > 2) {
    bool wants_later = tile.length == 1;  // where a stream cannot show that it is wanted
    for (int i = 2; i < max_inputs; ++i)
      wants_later |= tile.streams[first_gradient + i].lane_mask != 0;
    if (!wants_later) return element_tile<Rules, true, 0b11>(tile);
  }
  return element_tile<Rules, true>(tile);
}

template <template <class> class Distribution, class T>
TileFunction hessian_tile(bool) {
  if constexpr (!Element<T>::is_float) {
    return nullptr;
  } else if constexpr (is_of<Hessian, Distribution>) {
    return vector_density_tile<Distribution, double, true>;
  } else if constexpr (is_of<Density, Distribution> && !has_components<Distribution<Wide>>) {
    return row_tile<HessianEvaluator<Distribution, Vector<double>>, is_exposed<Distribution<Wide>>>;
  } else {
    return nullptr;
  }
}

}  // namespace

PS_FINDER(find_hessian, hessian_tile)

}  // namespace probserve::PS_ISA
