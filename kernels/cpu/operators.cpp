// A tile of each elementwise operator. Compiled once for each instruction set.

#include "cpu/exports.h"
#include "cpu/past_cache.h"
#include "cpu/stream.h"
#include "generated/elementwise.h"

namespace probserve::PS_ISA {
namespace {

template <template <class> class Operator, class T, bool WithGradients>
Counts operator_tile(const Tile& tile) {
  using V = Vector<T>;
  const Int64 length = tile.length;
  const Stream* const outputs = tile.streams + value_slot;
  const bool is_past_cache[] = {outputs[0].outgrows_cache, outputs[1].outgrows_cache,
                                outputs[2].outgrows_cache};
  for (Int64 line = 0; line < tile.depth; ++line) {
    const auto line_of = [&](int slot) PS_LAMBDA { return Line(tile.streams[slot], line); };
    const Line lhs = line_of(first_input), rhs = line_of(first_input + 1);
    const Line weights = line_of(weight_slot), values = line_of(value_slot);
    const Line by_lhs = line_of(first_gradient), by_rhs = line_of(first_gradient + 1);
    for (Int64 wanted = 0; wanted < length; wanted += V::width) {
      const Int64 lane = vector_start<V>(wanted, length);
      const V a = lhs.load<V>(lane), b = rhs.load<V>(lane);
      if constexpr (WithGradients) {
        prefetch_past(lhs.address<V>(lane));
        prefetch_past(rhs.address<V>(lane));
        prefetch_past(weights.address<V>(lane));
        const Backward<V> result = weighted_backward<Operator>(a, b, weights.load<V>(lane));
        const auto put = [&](int output, const Line& to, V numbers) PS_LAMBDA {
          is_past_cache[output] ? store_past_cache(to, lane, numbers) : to.store(lane, numbers);
        };
        put(0, values, result.value);
        put(1, by_lhs, result.lhs);
        put(2, by_rhs, result.rhs);
      } else {
        values.store(lane, Operator<V>::value(a, b));
      }
    }
  }
  return {};
}

template <template <class> class Operator, class T>
TileFunction tile_function(bool with_gradients) {
  if constexpr (Element<T>::is_float) {
    return with_gradients ? operator_tile<Operator, T, true> : operator_tile<Operator, T, false>;
  } else if constexpr (is_floats_only<Operator<Vector<T>>>) {
    return nullptr;
  } else {
    return with_gradients ? nullptr : operator_tile<Operator, T, false>;
  }
}

}  // namespace

PS_FINDER(find_operator, tile_function)

}  // namespace probserve::PS_ISA
