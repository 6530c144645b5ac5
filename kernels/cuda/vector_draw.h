// The kernel of draws from a distribution over vectors. With nowhere to keep a component, a thread
// draws it afresh each time that the formula asks for it.
#pragma once

#include "cuda/vector_density.h"

namespace probserve::PS_ISA {

template <class T, class Form>
struct DrawCursor : ComponentCursor<T, Double, Form> {
  char* values;

  PS_INLINE Double sample(int j) const {
    return position_at(this->at.sample + this->offset(first_input, j));
  }

  template <class Formula>
  PS_INLINE typename Formula::Component component(const Formula& formula, int j) const {
    return formula.component(*this, j);
  }

  template <class Term>
  PS_INLINE Double least(Term term) const {
    Double least = infinity();
    this->for_each([&](int j) { least = at_most(least, term(j)); });
    return this->share(least, [](Double a, Double b) { return at_most(a, b); });
  }

  template <class Term>
  PS_INLINE void store_values(Term term) const {
    this->for_each([&](int j) {
      store_output<T, Form>(this->launch, 0, values + this->offset(value_slot, j), term(j).raw);
    });
  }
};

template <template <class> class Distribution, class T, class Form>
PS_INLINE void run_vector_draw(const Launch& launch) {
  const Distribution<Double> formula = {Form::options(launch).stream};
  for_each_task(launch, [&](const Task& task) {
    const int stride = task.team >> launch.component_log2;
    Int64 column = task.begin + (task.member >> launch.component_log2);
    for (; column < task.end; column += stride) {
      const SampleAddresses at = {task.address(first_input, column),
                                  task.address(first_input + 1, column), nullptr, nullptr};
      formula.draw(DrawCursor<T, Form>{{{}, launch, at}, task.address(value_slot, column)});
    }
  });
}

}  // namespace probserve::PS_ISA
