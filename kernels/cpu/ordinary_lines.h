// Quicker loops for the everyday lines of a distribution over numbers. They give the same bits as
// the general one in element_tile.h, and leave it the rest of the line at the first edge.
#pragma once

#include "cpu/stream.h"
#include "families/common/evaluate.h"

namespace probserve::PS_ISA {

template <class Rules, class V = typename Rules::Numbers>
PS_INLINE Rules evaluator_at(const Tile& tile, Position at) {
  return make_evaluator<Rules>(tile.options, [&](int i) PS_LAMBDA {
    return load<V>(tile.streams[first_input + 1 + i], at);
  });
}

// A contiguous line of log densities, and perhaps the parameters' gradients, under one setup and
// one weight. Returns how many lanes it did before it met anything unusual.
template <class Rules, bool WithGradients, class V = typename Rules::Numbers>
PS_OUTLINE Int64 run_ordinary(const Tile& tile, Int64 line) {
  constexpr int count = Rules::parameter_count, vectors = 4;
  constexpr Int64 batch = vectors * V::width;
  const auto line_of = [&](int slot) PS_LAMBDA { return Line(tile.streams[slot], line); };
  const Line samples = line_of(first_input), values = line_of(value_slot);
  const Int64 length = tile.length;
  if (!tile.options.is_log || !samples.lane_mask || !values.lane_mask || length < batch) return 0;
  if (line_of(weight_slot).lane_mask || line_of(first_gradient).lane_mask) return 0;

  const V weight = WithGradients ? line_of(weight_slot).template load<V>(0) : V(0);
  const V value_weight = tile.options.is_likelihood ? weight : V(1);
  Line gradients[count];
  PS_UNROLL
  for (int i = 0; i < count; ++i) gradients[i] = line_of(first_gradient + 1 + i);

  const auto evaluator = evaluator_at<Rules>(tile, {line, 0});
  for (Int64 done = 0; done < length; done += batch) {
    const Int64 start = smaller(done, length - batch);
    const auto each = [&](auto ordinary) PS_LAMBDA {
      for (int vector = 0; vector < vectors; ++vector) {
        const Int64 lane = start + vector * V::width, at = lane * sizeof(typename V::Scalar);
        if (vector * sizeof(V) % cache_line_bytes == 0) {
          prefetch_past(samples.data + at);
          prefetch_past(values.data + at);
        }
        const auto terms = ordinary(V::of(read<typename V::Raw>(samples.data + at)), weight);
        write(values.data + at,
              (WithGradients ? terms.log_density * value_weight : terms.log_density).raw);
        PS_UNROLL
        for (int i = 0; WithGradients && i < count; ++i) {
          gradients[i].store(lane, terms.partials[1 + i]);
        }
      }
    };
    // The last batch steps back over lanes that were ordinary, and so are still right.
    if (!evaluator.template try_ordinary<WithGradients>(each)) return done;
  }
  return length;
}

// The same for log densities with a setup for each lane, which `depth` lines share.
template <class Rules, class V = typename Rules::Numbers>
PS_OUTLINE Int64 run_ordinary_setups(const Tile& tile, Int64 first_line, Int64 depth) {
  constexpr int count = Rules::parameter_count;
  // Copies that the stores below cannot alias.
  const Stream samples = tile.streams[first_input], values = tile.streams[value_slot];
  Line parameters[count];
  PS_UNROLL
  for (int i = 0; i < count; ++i) parameters[i] = {tile.streams[first_input + 1 + i], first_line};

  const Int64 length = tile.options.is_log ? tile.length : 0;
  Int64 lane = 0;
  for (; lane + V::width <= length; lane += V::width) {
    const auto each = [&](auto ordinary) PS_LAMBDA {
      for (Int64 line = first_line; line < first_line + depth; ++line) {
        store(values, {line, lane}, ordinary(load<V>(samples, {line, lane}), V(0)).log_density);
      }
    };
    const auto evaluator = make_evaluator<Rules>(
        tile.options, [&](int i) PS_LAMBDA { return parameters[i].template load<V>(lane); });
    if (!evaluator.template try_ordinary<false>(each)) break;
  }
  return lane;
}

}  // namespace probserve::PS_ISA
