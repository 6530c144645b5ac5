// Quicker loops for the everyday lines of a distribution over numbers. They give the same bits as
// the general one in element_tile.h. Each returns how many lanes it did, and leaves that loop the
// rest from the first edge.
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

// Lean lines are log densities with no gradient for the sample, as in a likelihood.
template <class Rules, bool WithGradients, bool AreLean>
class OrdinaryLines {
  using V = VectorPair<typename Rules::Numbers::Scalar>;
  using Paired = typename Rules::template On<V>;
  static constexpr int count = Rules::parameter_count;
  static constexpr UInt32 wanted = AreLean ? ~1u : ~0u;

 public:
  PS_OUTLINE static Int64 run_with_one_setup(const Tile& tile, Int64 line) {
    constexpr Int64 batch = 16 * V::width;  // between tests
    Options options = tile.options;
    options.is_log = AreLean || (WithGradients && options.is_log);  // so that the compiler knows
    const OrdinaryLines lines(tile, line);
    const Paired evaluator = evaluator_at<Paired>(tile, {line, 0});
    const Int64 last = tile.length - V::width;
    for (Int64 done = 0; done < last + V::width; done += batch) {
      const auto each = [&](auto ordinary) PS_LAMBDA {
        const Int64 end = smaller(done + batch, last + V::width);
        // The last vector steps back over lanes that were ordinary, and so are still right.
        for (Int64 lane = done; lane < end; lane += V::width)
          lines.run(ordinary, smaller(lane, last));
      };
      if (!evaluator.template try_ordinary<WithGradients, wanted>(options, each)) return done;
    }
    return last + V::width;
  }

  // `depth` lines share each lane's setup.
  PS_OUTLINE static Int64 run_with_setups(const Tile& shared, Int64 first_line, Int64 depth) {
    const Tile tile = shared;  // a copy that the stores below cannot alias
    const Options options = tile.options;
    Line parameters[count];
    PS_UNROLL
    for (int i = 0; i < count; ++i) parameters[i] = {tile.streams[first_input + 1 + i], first_line};
    Int64 lane = 0;
    for (; lane + V::width <= tile.length; lane += V::width) {
      const auto each = [&](auto ordinary) PS_LAMBDA {
        Int64 line = first_line;
        do OrdinaryLines(tile, line).run(ordinary, lane);
        while (++line < first_line + depth);
      };
      const Paired evaluator = make_evaluator<Paired>(options, [&](int i) PS_LAMBDA {
        // The next tile's, whose bounds are checked before any work could hide the wait.
        prefetch_vector<V>(parameters[i], lane, tile.length * sizeof(typename V::Scalar));
        return parameters[i].template load<V>(lane);
      });
      if (!evaluator.template try_ordinary<WithGradients, wanted>(options, each)) break;
    }
    return lane;
  }

 private:
  Line samples_, weights_, values_, gradients_[1 + count];

  PS_INLINE OrdinaryLines(const Tile& tile, Int64 line)
      : samples_(Line(tile.streams[first_input], line).contiguous()),
        weights_(tile.streams[weight_slot], line),
        values_(Line(tile.streams[value_slot], line).contiguous()) {
    PS_UNROLL
    for (int i = 0; i <= count; ++i) gradients_[i] = {tile.streams[first_gradient + i], line};
  }

  template <class Ordinary>
  PS_INLINE void run(Ordinary ordinary, Int64 lane) const {
    prefetch_vector<V>(samples_, lane);
    prefetch_vector<V>(values_, lane);
    V weight = WithGradients ? weights_.load<V>(lane) : V(0);
    auto outcome = ordinary(samples_.load<V>(lane), weight);
    values_.store(lane, outcome.value);
    PS_UNROLL
    for (int i = 0; WithGradients && i <= count; ++i) {
      if (wanted >> i & 1) gradients_[i].store(lane, outcome.gradients[i]);
    }
  }
};

// Lines from `first`, of which there are several only if their setups vary by lane.
template <class Rules, bool WithGradients>
Int64 run_ordinary(const Tile& tile, Int64 first, Int64 depth, bool vary_by_lane) {
  const auto varies = [&](int slot) { return tile.streams[slot].lane_mask != 0; };
  if (tile.length < 2 * Rules::Numbers::width || !varies(first_input) || !varies(value_slot))
    return 0;
  using Lean = OrdinaryLines<Rules, WithGradients, true>;
  using Other = OrdinaryLines<Rules, WithGradients, false>;
  if (vary_by_lane) return Other::run_with_setups(tile, first, depth);  // the setups dominate
  const bool are_lean = tile.options.is_log && !varies(first_gradient);
  return (are_lean ? Lean::run_with_one_setup : Other::run_with_one_setup)(tile, first);
}

}  // namespace probserve::PS_ISA
