// The kernels of the density of a distribution over vectors, and of its Hessian.
//
// A thread cannot hold a total for each of any number of components, so this one sums nothing
// across samples. It stores each sample's terms, and sum.h adds them up.
#pragma once

#include "cuda/form.h"
#include "cuda/storage.h"
#include "cuda/teams.h"
#include "families/common/evaluate_vector.h"

namespace probserve::PS_ISA {

PS_INLINE double number_in(Wide lanes) { return lanes.to_double(); }

template <class T>
PS_INLINE T number_in(Lanes<T, 1> lanes) {
  return lanes.raw;
}

// Where one sample's operands begin.
struct SampleAddresses {
  char *sample, *parameter, *by_sample, *by_parameter;
};

// One of the few neighbouring threads that share a sample. They branch alike, because each
// decision rests on a sum that all of them have.
template <class T, class V, class Form>
struct ComponentCursor : ForgetfulCursor {
  const Launch& launch;
  SampleAddresses at;
  Int64 component_count = launch.components, along = launch.along;

  PS_INLINE V sample(int j) const { return load<T>(at.sample + offset(first_input, j)); }
  PS_INLINE V parameter(int j) const { return load<T>(at.parameter + offset(first_input + 1, j)); }

  template <class Formula>
  PS_INLINE typename Formula::Component component(const Formula& formula, int j) const {
    return formula.component(parameter(j));
  }

  PS_INLINE void store_gradients(int j, V by_sample, V by_parameter) const {
    store_output<T, Form>(launch, 1, at.by_sample + offset(first_gradient, j),
                          number_in(by_sample));
    store_output<T, Form>(launch, 2, at.by_parameter + offset(first_gradient + 1, j),
                          number_in(by_parameter));
  }

  template <class Term>
  PS_INLINE V sum(Term term) const {
    const bool is_alone = launch.component_log2 == 0;  // so the components are few
    CompensatedSum<V> sum;
    for_each([&](int j) {
      const V next = term(j);
      if (is_alone) {
        sum.sum = sum.sum + next;
      } else {
        sum.add(next);
      }
    });
    return is_alone ? sum.sum : share(sum.total(), [](V a, V b) { return a + b; });
  }

  // Visits this thread's components.
  template <class Visit>
  PS_INLINE void for_each(Visit visit) const {
    const int threads = 1 << launch.component_log2;
    PS_ROLLED
    for (Int64 j = threadIdx.x & (threads - 1); j < component_count; j += threads) visit(j);
  }

  template <class Combine>
  PS_INLINE V share(V own, Combine combine) const {
    const int threads = 1 << launch.component_log2, lane = threadIdx.x % warp_threads;
    const UInt32 sharers = whole_warp >> (warp_threads - threads) << (lane & -threads);
    return warp_combine(own, threads, sharers, combine);
  }

  PS_INLINE Int64 offset(int slot, int j) const {
    return j * launch.operands[slot].component_stride;
  }
};

// Overwrites the gradients, and returns the value.
template <template <class> class Distribution, class T, class Form>
PS_COLD double retry_vector(const Launch& launch, SampleAddresses at, double weight) {
  const ComponentCursor<T, Wide, Form> cursor{{}, launch, at};
  Options options = Form::options(launch);
  options.check_support = false;  // already decided, and a second sum could round the other way
  const VectorEvaluator<Distribution, Wide> evaluator(cursor);
  return evaluator.template evaluate<Form::with_gradients>(cursor, weight, options)
      .value.to_double();
}

template <template <class> class Distribution, class T, class Form, class V>
PS_INLINE void run_vector_task(const Task& task, Tally& tally) {
  const Launch& launch = task.launch;
  const auto cursor_at = [&](Int64 column) {
    return ComponentCursor<T, V, Form>{
        {},
        launch,
        {task.address(first_input, column), task.address(first_input + 1, column),
         task.address(first_gradient, column), task.address(first_gradient + 1, column)}};
  };
  const bool speaks_for_sample = (task.member & ((1 << launch.component_log2) - 1)) == 0;
  const int stride = task.team >> launch.component_log2;

  Int64 column = task.begin + (task.member >> launch.component_log2);
  while (column < task.end) {
    const VectorEvaluator<Distribution, V> evaluator(cursor_at(column));
    const Int64 end_of_setup = launch.setup_varies ? column + 1 : task.end;
    for (; column < end_of_setup; column += stride) {
      const auto cursor = cursor_at(column);
      const V weight = Form::with_gradients ? load<T>(task.address(weight_slot, column)) : 0;
      const auto outcome = evaluator.template evaluate<Form::with_gradients>(
          cursor, weight, Form::options(launch), Form::wanted_gradients);
      const auto finish = [&](auto value) {
        if (!speaks_for_sample) return;
        tally.add(
            {outcome.outside_lanes, outcome.missing_lanes, !Form::retries && outcome.retry_lanes});
        store_output<T, Form>(launch, 0, task.address(value_slot, column), value);
      };
      if constexpr (Form::retries) {
        if (outcome.retry_lanes) {
          finish(retry_vector<Distribution, T, Form>(launch, cursor.at, weight.raw));
          continue;
        }
      }
      finish(outcome.value.raw);
    }
  }
}

template <template <class> class Distribution, class T, class Form, class V = Lanes<Computed<T>, 1>>
PS_INLINE void run_vector_density(const Launch& launch) {
  Tally tally;
  for_each_task(launch,
                [&](const Task& task) { run_vector_task<Distribution, T, Form, V>(task, tally); });
  tally.report(launch);
}

template <template <class> class Distribution, class T, class Form>
PS_INLINE void run_vector_hessian(const Launch& launch) {
  run_vector_density<Distribution, T, Form, Double>(launch);
}

}  // namespace probserve::PS_ISA
