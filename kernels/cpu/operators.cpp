// A tile of each elementwise operator. Compiled once for each instruction set.

#include "cpu/exports.h"
#include "cpu/stream.h"
#include "generated/elementwise.h"

namespace probserve::PS_ISA {
namespace {

template <class Operator, class T, bool WithGradients>
Counts operator_tile(const Tile& tile) {
  using V = Vector<T>;
  const Int64 length = tile.length;
  for (Int64 line = 0; line < tile.depth; ++line) {
    const auto line_of = [&](int slot) PS_LAMBDA { return Line(tile.streams[slot], line); };
    const Line lhs = line_of(first_input), rhs = line_of(first_input + 1);
    const Line weights = line_of(weight_slot), values = line_of(value_slot);
    const Line by_lhs = line_of(first_gradient), by_rhs = line_of(first_gradient + 1);
    for (Int64 wanted = 0; wanted < length; wanted += V::width) {
      const Int64 lane = vector_start<V>(wanted, length);
      const V a = lhs.load<V>(lane), b = rhs.load<V>(lane);
      if constexpr (WithGradients) {
        const Backward<V> result = weighted_backward<Operator>(a, b, weights.load<V>(lane));
        values.store(lane, result.value);
        by_lhs.store(lane, result.lhs);
        by_rhs.store(lane, result.rhs);
      } else {
        values.store(lane, Operator::value(a, b));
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
