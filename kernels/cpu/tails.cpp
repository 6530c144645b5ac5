// Instantiates every distribution's tails and quantiles. Compiled once for each instruction set.

#include "cpu/by_method.h"
#include "cpu/exports.h"
#include "families/quantile.h"
#include "generated/distributions.h"

namespace probserve::PS_ISA {
namespace {

template <template <class> class Distribution, class T>
TileFunction tail_tile(bool with_gradients) {
  if constexpr (!Element<T>::is_float || !is_of<Tails, Distribution>) {
    return nullptr;
  } else {
    using Rules = TailEvaluator<Distribution, HeavyVector>;
    return with_gradients ? tile_by_method<Rules, true> : tile_by_method<Rules, false>;
  }
}

template <template <class> class Distribution, class T>
TileFunction quantile_tile(bool with_gradients) {
  if constexpr (!Element<T>::is_float || !is_of<Tails, Distribution>) {
    return nullptr;
  } else {
    return with_gradients ? nullptr
                          : tile_by_method<QuantileEvaluator<Distribution, HeavyVector>, false>;
  }
}

template <template <class> class Distribution, class T>
TileFunction reach_tile([[maybe_unused]] bool with_gradients) {
  if constexpr (Element<T>::is_float && is_of<Tails, Distribution>) {
    if constexpr (Distribution<Double>::is_discrete) {
      if (!with_gradients) return element_tile<ReachEvaluator<Distribution, HeavyVector>, false>;
    }
  }
  return nullptr;
}

}  // namespace

PS_FINDER(find_tail, tail_tile)
PS_FINDER(find_quantile, quantile_tile)
PS_FINDER(find_reach, reach_tile)

}  // namespace probserve::PS_ISA
