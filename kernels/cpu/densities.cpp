// Instantiates every distribution. Compiled once for each instruction set.

#include "cpu/density_tile.h"
#include "cpu/exports.h"
#include "cpu/vector_density_tile.h"
#include "generated/distributions.h"

namespace probserve::PS_ISA {
namespace {

template <template <class> class Distribution, class T>
TileFunction tile_function(bool with_gradients) {
  if constexpr (!Element<T>::is_float) {
    return nullptr;
  } else if constexpr (has_components<Distribution<Wide>>) {
    return with_gradients ? vector_density_tile<Distribution, T, true>
                          : vector_density_tile<Distribution, T, false>;
  } else {
    return with_gradients ? density_tile<Distribution, T, true>
                          : density_tile<Distribution, T, false>;
  }
}

}  // namespace

TileFunction find_density(const char* name, Dtype dtype, bool with_gradients) {
  PS_FOR_EACH_KERNEL(PS_FIND)
  return nullptr;
}

}  // namespace probserve::PS_ISA
