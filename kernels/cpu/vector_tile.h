// A tile of a distribution over vectors, and the cursors that show it the components.
#pragma once

#include "cpu/stream.h"
#include "families/common/evaluate_vector.h"

namespace probserve::PS_ISA {

// Sees the samples at `origin`. With few components, each lane is a sample and each line a
// component. With many (AlongLanes), a line is one sample.
template <class Formula, class V, bool AlongLanes>
struct VectorCursor {
  using Component = typename Formula::Component;
  static_assert(sizeof(Component) <= 2 * sizeof(V), "the cache has two buffers for them");
  const Tile& tile;
  Position origin;
  int component_count = AlongLanes ? tile.length : tile.depth;
  int steps = AlongLanes ? (component_count + V::width - 1) / V::width : component_count;
  int along = tile.options.along;
  Component* cache = reinterpret_cast<Component*>(tile.cache);
  V* numbers = reinterpret_cast<V*>(cache + steps);

  PS_INLINE Position position(int j) const {
    if (AlongLanes) return {origin.line, vector_start<V>(Int64(j) * V::width, tile.length)};
    return {j, origin.lane};
  }

  PS_INLINE V sample(int j) const { return load<V>(tile.streams[first_input], position(j)); }
  PS_INLINE V parameter(int j) const { return load<V>(tile.streams[first_input + 1], position(j)); }

  template <bool WithGradients>
  PS_INLINE void cache_components(const Formula& formula) const {
    for (int j = 0; j < steps; ++j) {
      const Component component = formula.component(parameter(j));
      cache[j].for_value = component.for_value;
      if (WithGradients) cache[j].for_gradient = component.for_gradient;
    }
  }

  PS_INLINE const Component& component(const Formula&, int j) const { return cache[j]; }

  PS_INLINE void keep(int j, V number) const { numbers[j] = number; }

  template <class Again>
  PS_INLINE V kept(int j, Again) const {
    return numbers[j];
  }

  PS_INLINE void store_gradients(int j, V by_sample, V by_parameter) const {
    store(tile.streams[first_gradient], position(j), by_sample);
    store(tile.streams[first_gradient + 1], position(j), by_parameter);
  }

  template <class Term>
  PS_INLINE void store_values(Term term) const {
    for (int j = 0; j < steps; ++j) store(tile.streams[value_slot], position(j), term(j));
  }

  template <class Term>
  PS_INLINE V least(Term term) const {
    V least = infinity();
    for (int j = 0; j < steps; ++j) least = at_most(least, term(j));
    for (int lane = 0; AlongLanes && lane < V::width; ++lane) least = at_most(least, least[lane]);
    return least;
  }

  template <class Term>
  PS_INLINE V sum(Term term) const {
    if constexpr (AlongLanes) {
      V lane_numbers = 0;
      for (int lane = 0; lane < V::width; ++lane) lane_numbers.set(lane, lane);
      CompensatedSum<V> sums;
      for (int j = 0; j < steps; ++j) {
        const V repeats = Int64(j) * V::width - position(j).lane;
        sums.add(select(lane_numbers < repeats, 0, term(j)));
      }
      const V lanes = sums.total();
      double total = 0;
      for (int lane = 0; lane < V::width; ++lane) total += lanes[lane];
      return total;
    } else {
      V total = 0;
      for (int j = 0; j < steps; ++j) total = total + term(j);
      return total;
    }
  }
};

// Sees one sample, on Wide.
template <class T>
struct WideCursor : ForgetfulCursor {
  using S = Lanes<T, 1>;
  const Tile& tile;
  Position origin;
  bool along_lanes = tile.components == Components::along_lanes;
  int component_count = along_lanes ? tile.length : tile.depth;
  int along = tile.options.along;

  Position position(int j) const {
    return along_lanes ? Position{origin.line, j} : Position{j, origin.lane};
  }

  Wide sample(int j) const { return load<S>(tile.streams[first_input], position(j)).raw; }
  Wide parameter(int j) const { return load<S>(tile.streams[first_input + 1], position(j)).raw; }

  template <class Formula>
  typename Formula::Component component(const Formula& formula, int j) const {
    return formula.component(parameter(j));
  }

  void store_gradients(int j, Wide by_sample, Wide by_parameter) const {
    store<S>(tile.streams[first_gradient], position(j), by_sample.to_double());
    store<S>(tile.streams[first_gradient + 1], position(j), by_parameter.to_double());
  }

  template <class Term>
  Wide sum(Term term) const {
    CompensatedSum<Wide> sum;
    for (int j = 0; j < component_count; ++j) sum.add(term(j));
    return sum.total();
  }
};

template <template <class> class Distribution, class T>
PS_COLD void retry_vector(const Tile& tile, Position at, bool with_gradients) {
  using S = Lanes<T, 1>;
  const WideCursor<T> cursor{{}, tile, at};
  const VectorEvaluator<Distribution, Wide> evaluator(cursor);
  Options options = tile.options;
  options.check_support = false;  // already decided, and a second sum could round the other way
  const VectorOutcome<Wide> outcome =
      with_gradients ? evaluator.template evaluate<true>(
                           cursor, load<S>(tile.streams[weight_slot], at).raw, options)
                     : evaluator.template evaluate<false>(cursor, 0, options);
  store<S>(tile.streams[value_slot], at, outcome.value.to_double());
}

template <template <class> class Distribution, class T, bool WithGradients, bool AlongLanes>
Counts run_vector_samples(const Tile& shared) {
  using V = VectorPair<T>;
  using Cursor = VectorCursor<Distribution<V>, V, AlongLanes>;
  const Tile tile = shared;  // a copy that the stores below cannot alias
  const Stream& parameter = tile.streams[first_input + 1];
  const bool parameter_varies = AlongLanes ? parameter.line_stride : parameter.lane_mask;
  const Int64 samples = AlongLanes ? tile.depth : tile.length;
  constexpr Int64 samples_a_step = AlongLanes ? 1 : V::width;
  const auto cursor_at = [&](Int64 sample) PS_LAMBDA {
    return Cursor{tile,
                  AlongLanes ? Position{sample, 0} : Position{0, vector_start<V>(sample, samples)}};
  };

  // A line of one cannot show that it is wanted.
  const UInt32 wanted = tile.streams[first_gradient].lane_mask || tile.length == 1 ? 0b11 : 0b10;

  Counts counts = {};
  const Int64 samples_a_setup = parameter_varies ? samples_a_step : samples;
  for (Int64 first = 0; first < samples; first += samples_a_setup) {
    const VectorEvaluator<Distribution, V> evaluator(cursor_at(first));
    cursor_at(first).template cache_components<WithGradients>(evaluator.formula);
    for (Int64 sample = first; sample < first + samples_a_setup; sample += samples_a_step) {
      const Cursor cursor = cursor_at(sample);
      const Position at = cursor.origin;
      const V weight = WithGradients ? load<V>(tile.streams[weight_slot], at) : V(0);
      const auto outcome =
          evaluator.template evaluate<WithGradients>(cursor, weight, tile.options, wanted);
      store(tile.streams[value_slot], at, outcome.value);
      count_new<V>(counts, outcome, AlongLanes ? 0 : sample, AlongLanes ? 1 : samples);
      for (UInt32 lanes = outcome.retry_lanes & (AlongLanes ? 1 : ~0u); lanes; lanes &= lanes - 1) {
        retry_vector<Distribution, T>(shared, {at.line, at.lane + __builtin_ctz(lanes)},
                                      WithGradients);
      }
    }
  }
  return counts;
}

template <template <class> class Distribution, class T, bool WithGradients>
Counts vector_density_tile(const Tile& tile) {
  return tile.components == Components::along_lanes
             ? run_vector_samples<Distribution, T, WithGradients, true>(tile)
             : run_vector_samples<Distribution, T, WithGradients, false>(tile);
}

template <class Formula, bool AlongLanes>
Counts draw_vectors(const Tile& tile) {
  using V = HeavyVector;
  const Formula formula = {tile.options.stream};
  const Int64 samples = AlongLanes ? tile.depth : tile.length;
  for (Int64 sample = 0; sample < samples; sample += AlongLanes ? 1 : V::width) {
    const VectorCursor<Formula, V, AlongLanes> cursor{
        tile, AlongLanes ? Position{sample, 0} : Position{0, vector_start<V>(sample, samples)}};
    for (int j = 0; j < cursor.steps; ++j) cursor.cache[j] = formula.component(cursor, j);
    formula.draw(cursor);
  }
  return {};
}

template <class Formula>
Counts vector_draw_tile(const Tile& tile) {
  return tile.components == Components::along_lanes ? draw_vectors<Formula, true>(tile)
                                                    : draw_vectors<Formula, false>(tile);
}

}  // namespace probserve::PS_ISA
