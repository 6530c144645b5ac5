// Quicker loops for the everyday lines of a distribution over numbers: log densities, and perhaps
// the parameters' gradients. They give the same bits as the general one in element_tile.h. Each
// returns how many lanes it did, and leaves that loop the rest from the first edge.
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

template <class Rules, bool WithGradients>
class OrdinaryLines {
  using V = VectorPair<typename Rules::Numbers::Scalar>;
  using Paired = typename Rules::template On<V>;
  static constexpr int count = Rules::parameter_count;

 public:
  PS_INLINE static bool suit(const Tile& tile) {
    const auto is_contiguous = [&](int slot) PS_LAMBDA { return tile.streams[slot].lane_mask; };
    return tile.options.is_log && tile.length >= V::width && is_contiguous(first_input) &&
           is_contiguous(value_slot) && !is_contiguous(first_gradient);
  }

  PS_OUTLINE static Int64 run_with_one_setup(const Tile& tile, Int64 line) {
    constexpr Int64 batch = 16 * V::width;  // between tests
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
      if (!evaluator.template try_ordinary<WithGradients>(each)) return done;
    }
    return last + V::width;
  }

  // `depth` lines share each lane's setup.
  PS_OUTLINE static Int64 run_with_setups(const Tile& shared, Int64 first_line, Int64 depth) {
    const Tile tile = shared;  // a copy that the stores below cannot alias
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
      const Paired evaluator = make_evaluator<Paired>(tile.options, [&](int i) PS_LAMBDA {
        // The next tile's, whose bounds are checked before any work could hide the wait.
        prefetch_vector<V>(parameters[i], lane, tile.length * sizeof(typename V::Scalar));
        return parameters[i].template load<V>(lane);
      });
      if (!evaluator.template try_ordinary<WithGradients>(each)) break;
    }
    return lane;
  }

 private:
  Line samples_, weights_, values_, gradients_[count];
  bool is_likelihood_;

  PS_INLINE OrdinaryLines(const Tile& tile, Int64 line)
      : samples_(Line(tile.streams[first_input], line).contiguous()),
        weights_(tile.streams[weight_slot], line),
        values_(Line(tile.streams[value_slot], line).contiguous()),
        is_likelihood_(WithGradients && tile.options.is_likelihood) {
    PS_UNROLL
    for (int i = 0; i < count; ++i) gradients_[i] = {tile.streams[first_gradient + 1 + i], line};
  }

  template <class Ordinary>
  PS_INLINE void run(Ordinary ordinary, Int64 lane) const {
    prefetch_vector<V>(samples_, lane);
    prefetch_vector<V>(values_, lane);
    V weight = WithGradients ? weights_.load<V>(lane) : V(0);
    auto terms = ordinary(samples_.load<V>(lane), weight);
    if (is_likelihood_) terms.log_density = terms.log_density * weight;
    values_.store(lane, terms.log_density);
    PS_UNROLL
    for (int i = 0; WithGradients && i < count; ++i)
      gradients_[i].store(lane, terms.partials[1 + i]);
  }
};

}  // namespace probserve::PS_ISA
