// Instantiates every distribution's tails and quantiles. Compiled once for each instruction set.

#include "cpu/element_tile.h"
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
    return with_gradients ? element_tile<Rules, true> : element_tile<Rules, false>;
  }
}

template <template <class> class Distribution, class T>
TileFunction quantile_tile(bool with_gradients) {
  if constexpr (!Element<T>::is_float || !is_of<Tails, Distribution>) {
    return nullptr;
  } else {
    return with_gradients ? nullptr
                          : element_tile<QuantileEvaluator<Distribution, HeavyVector>, false>;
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

TileFunction find_tail(const char* name, Dtype dtype, bool with_gradients) {
  PS_FOR_EACH_KERNEL(PS_FIND, tail_tile)
  return nullptr;
}

TileFunction find_quantile(const char* name, Dtype dtype, bool with_gradients) {
  PS_FOR_EACH_KERNEL(PS_FIND, quantile_tile)
  return nullptr;
}

TileFunction find_reach(const char* name, Dtype dtype, bool with_gradients) {
  PS_FOR_EACH_KERNEL(PS_FIND, reach_tile)
  return nullptr;
}

}  // namespace probserve::PS_ISA
