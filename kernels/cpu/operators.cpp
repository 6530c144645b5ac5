// A tile of each elementwise operator. Compiled once for each instruction set.

#include "cpu/exports.h"
#include "cpu/stream.h"
#include "generated/elementwise.h"

namespace probserve::PS_ISA {
namespace {

template <class Operator, class T, bool WithGradients>
Counts operator_tile(const Tile& shared) {
  using V = Vector<T>;
  const Tile tile = shared;  // a copy that the stores below cannot alias
  for (Int64 line = 0; line < tile.depth; ++line) {
    for (Int64 lane = 0; lane < tile.length; lane += V::width) {
      const Position at = {line, vector_start<V>(lane, tile.length)};
      const V a = load<V>(tile.streams[first_input], at);
      const V b = load<V>(tile.streams[first_input + 1], at);
      if constexpr (WithGradients) {
        const V weight = load<V>(tile.streams[weight_slot], at);
        const Backward<V> result = weighted_backward<Operator>(a, b, weight);
        store(tile.streams[value_slot], at, result.value);
        store(tile.streams[first_gradient], at, result.lhs);
        store(tile.streams[first_gradient + 1], at, result.rhs);
      } else {
        store(tile.streams[value_slot], at, Operator::value(a, b));
      }
    }
  }
  return {};
}

template <class Operator, class T>
TileFunction tile_function(bool with_gradients) {
  if constexpr (Element<T>::is_float) {
    return with_gradients ? operator_tile<Operator, T, true> : operator_tile<Operator, T, false>;
  } else if constexpr (is_floats_only<Operator>) {
    return nullptr;
  } else {
    return with_gradients ? nullptr : operator_tile<Operator, T, false>;
  }
}

}  // namespace

TileFunction find_operator(const char* name, Dtype dtype, bool with_gradients) {
#define PS_FIND(Kernel)                                                 \
  if (__builtin_strcmp(name, #Kernel) == 0) {                           \
    return for_dtype(dtype, [&](auto, auto computed) {                  \
      return tile_function<Kernel, decltype(computed)>(with_gradients); \
    });                                                                 \
  }
  PS_FOR_EACH_KERNEL(PS_FIND)
  return nullptr;
}

}  // namespace probserve::PS_ISA
