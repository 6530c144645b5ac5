// Instantiates every distribution's draws. Compiled once for each instruction set.

#include "cpu/element_tile.h"
#include "cpu/exports.h"
#include "cpu/vector_tile.h"
#include "generated/distributions.h"

namespace probserve::PS_ISA {
namespace {

template <template <class> class Distribution, class T>
TileFunction draw_tile(bool with_gradients) {
  if constexpr (!Element<T>::is_float || !is_of<Draws, Distribution>) {
    return nullptr;
  } else if constexpr (has_components<Distribution<HeavyVector>>) {
    return with_gradients ? nullptr : vector_draw_tile<Distribution<HeavyVector>>;
  } else {
    return with_gradients ? nullptr : element_tile<DrawEvaluator<Distribution, HeavyVector>, false>;
  }
}

}  // namespace

PS_FINDER(find_draw, draw_tile)

}  // namespace probserve::PS_ISA
