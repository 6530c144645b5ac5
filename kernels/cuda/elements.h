// The loop that the operators and the distributions over numbers share.
//
// A Formula adapts either to it:
//   Stored, C                        the types in memory, and computed in
//   has_positions                    the first input is a draw's position, and has no memory
//   input_count, streamed_count      the inputs after the streamed ones are the setup's
//   a constructor                    from `input(i)`; does the setup
//   has_parameters()                 false if one is NaN
//   at(streamed, weight, options)    gives Results
//   unchecked(..., is_ordinary)      the same without the edges, which it must tell of
//   has_edges                        whether a result that is not finite is an edge too
//   retry(...)                       for the elements that `at` is unsure of
//   has_whole_packs, on_packs(...)   where it has something faster than an element at a time
#pragma once

#include "cuda/form.h"
#include "cuda/storage.h"
#include "cuda/teams.h"
#include "cuda/total.h"

namespace probserve::PS_ISA {

template <class T, int Count>
struct Values {
  T each[Count];
};

template <class T, int OutputCount>
struct Results {
  T outputs[OutputCount];  // the value, then each gradient, as in the slots
  Tally tally = {};
};

// One thread's share of a task: every team'th pack of columns.
template <class Formula, class Form>
class ElementRun {
 public:
  PS_INLINE ElementRun(const Task& task, Tally& tally)
      : launch_(task.launch), task_(task), tally_(tally), formula_(set_up(task.begin)) {}

  PS_INLINE void run() {
    const int skew = launch_.may_pack && formula_.has_parameters() ? shared_skew() : -1;
    const int step = skew < 0 ? 1 : width, stride = step * task_.team;
    const int length = task_.end - task_.begin;
    const UInt32 pack_starts = skew < 0 || length < width ? 0 : length - width + 1;
    PS_ROLLED
    for (int start = task_.member * step - (skew < 0 ? 0 : skew); start < length; start += stride) {
      UInt32 left = ~0u;  // a bit for each element that is yet to be done
      if constexpr (!Form::retries) {
        if (PS_LIKELY(UInt32(start) < pack_starts)) {
          const int ahead = start + packs_ahead * stride;
          prefetch(ahead < length ? ahead : start);
          left = run_pack(start);
          if (PS_LIKELY(!left)) continue;
        }
      }
      PS_ROLLED
      for (left &= (1u << step) - 1; left; left &= left - 1) {
        const int j = start + __ffs(left) - 1;
        if (j >= 0 && j < length) run_element(task_.begin + j);
      }
    }
    store_totals();
  }

 private:
  using T = typename Formula::Stored;
  using C = typename Formula::C;
  static constexpr int width = Pack<T>::width;
  static constexpr int packs_ahead = 2;  // keeps more bytes in flight than registers could hold
  static constexpr int streamed_count = Formula::streamed_count;
  static constexpr int output_count = Form::with_gradients ? 1 + Formula::input_count : 1;

  const Launch& launch_;
  const Task& task_;
  Tally& tally_;
  Formula formula_;
  Total totals_[output_count];

  PS_INLINE Formula set_up(Int64 column) const {
    return Formula(Form::options(launch_),
                   [&](int i) { return load<T>(task_.address(first_input + i, column)); });
  }

  PS_INLINE bool is_sum(int output) const {
    return Form::sums(output) && launch_.operands[value_slot + output].is_sum;
  }

  // Where there are packs, these outputs are all present, and any other is a sum.
  PS_INLINE static constexpr bool is_stored(int output) {
    return Form::wants(output) && !Form::sums(output);
  }

  // With packs, only a weight or an operator's input may be stretched along the columns.
  PS_INLINE bool is_contiguous(int slot) const {
    const bool is_sample = Formula::has_edges && slot == first_input;
    return is_sample || slot >= value_slot || int(launch_.operands[slot].column_stride);
  }

  // A `place` is a column, counted from the task's first.
  PS_INLINE char* pack_address(int slot, int place) const {
    return task_.rows[slot] + task_.begin * Int64(sizeof(T)) + place * UInt32(sizeof(T));
  }

  template <class Visit>
  PS_INLINE void for_each_source(Visit visit) const {
    PS_UNROLL
    for (int i = 0; i < streamed_count; ++i) visit(first_input + i);
    if constexpr (Form::with_gradients) visit(weight_slot);
  }

  // How many elements past a pack's edge the task begins, or -1 if its operands disagree.
  PS_INLINE int shared_skew() const {
    UInt32 in_any = 0, in_all = pack_bytes - 1;
    const auto look = [&](int slot) {
      if (!is_contiguous(slot)) return;
      const UInt32 offset = reinterpret_cast<UInt64>(pack_address(slot, 0)) % pack_bytes;
      in_any |= offset;
      in_all &= offset;
    };
    for_each_source(look);
    PS_UNROLL
    for (int k = 0; k < output_count; ++k) {
      if (is_stored(k)) look(value_slot + k);
    }
    return in_any == in_all ? int(in_any / sizeof(T)) : -1;
  }

  PS_INLINE void prefetch(int place) const {
    for_each_source([&](int slot) {
      if (is_contiguous(slot)) intrinsics::prefetch(pack_address(slot, place));
    });
  }

  PS_INLINE Pack<T> load_pack(int slot, int place) const {
    return is_contiguous(slot) ? Pack<T>::at(pack_address(slot, place))
                               : Pack<T>::repeating(task_.rows[slot]);
  }

  // Returns a bit for each element that is at an edge. Those add nothing, and must be done again.
  PS_INLINE UInt32 run_pack(int place) {
    Pack<T> inputs[streamed_count], weights = {};
    PS_UNROLL
    for (int i = 0; i < streamed_count; ++i) inputs[i] = load_pack(first_input + i, place);
    if constexpr (Form::with_gradients) weights = load_pack(weight_slot, place);

    UInt32 left = 0;
    if constexpr (Formula::has_whole_packs) {
      Formula::on_packs(inputs).store(pack_address(value_slot, place));
    } else {
      C outputs[output_count][width];
      bool is_ordinary[width], are_all = true;
      PS_UNROLL
      for (int j = 0; j < width; ++j) {
        C streamed[streamed_count];
        PS_UNROLL
        for (int i = 0; i < streamed_count; ++i) streamed[i] = widen(inputs[i].elements[j]);
        const auto results = formula_.unchecked(streamed, widen(weights.elements[j]),
                                                Form::options(launch_), is_ordinary[j]);
        is_ordinary[j] &= are_modest(results);
        are_all &= is_ordinary[j];
        PS_UNROLL
        for (int k = 0; k < output_count; ++k) outputs[k][j] = results.outputs[k];
      }
      if (!PS_LIKELY(are_all)) {
        PS_UNROLL
        for (int j = 0; j < width; ++j) {
          if (is_ordinary[j]) continue;
          left |= 1 << j;
          PS_UNROLL
          for (int k = 0; k < output_count; ++k) {
            if (Form::sums(k)) outputs[k][j] = 0;
          }
        }
      }
      finish_pack(outputs, place);
    }
    return left;
  }

  PS_INLINE static bool are_modest(const Results<C, output_count>& results) {
    bool are_all = true;
    if constexpr (Formula::has_edges || Form::has_sums) {
      PS_UNROLL
      for (int k = 0; k < output_count; ++k) {
        if (Formula::has_edges ? !k || Form::wants(k) : Form::sums(k)) {
          are_all &= is_modest(results.outputs[k]);
        }
      }
    }
    return are_all;
  }

  PS_INLINE void finish_pack(const C (&outputs)[output_count][width], int place) {
    PS_UNROLL
    for (int k = 0; k < output_count; ++k) {
      if constexpr (Form::has_sums) {
        PS_UNROLL
        for (int j = 0; Form::sums(k) && j < width; ++j) totals_[k].add_modest(outputs[k][j]);
      }
      if (is_stored(k)) Pack<T>::rounding(outputs[k]).store(pack_address(value_slot + k, place));
    }
  }

  PS_INLINE void run_element(Int64 column) {
    C streamed[streamed_count], weight = 0;
    PS_UNROLL
    for (int i = 0; i < streamed_count; ++i) {
      const char* const address = task_.address(first_input + i, column);
      streamed[i] = Formula::has_positions ? C(position_at(address)) : C(load<T>(address));
    }
    if constexpr (Form::with_gradients) weight = load<T>(task_.address(weight_slot, column));
    if (launch_.setup_varies) formula_ = set_up(column);

    const auto results = formula_.at(streamed, weight, Form::options(launch_));
    if constexpr (Form::retries && !Formula::has_positions) {
      if (results.tally.unsure) {
        Values<double, Formula::input_count> inputs;
        PS_UNROLL
        for (int i = 0; i < Formula::input_count; ++i) {
          inputs.each[i] = load<T>(task_.address(first_input + i, column));
        }
        return finish(Formula::retry(inputs, weight, Form::options(launch_)), column);
      }
    }
    finish(results, column);
  }

  template <class Result>
  PS_INLINE void finish(const Results<Result, output_count>& results, Int64 column) {
    tally_.add(results.tally);
    PS_UNROLL
    for (int k = 0; k < output_count; ++k) {
      const Int64 offset = column * launch_.operands[value_slot + k].column_stride;
      if (is_sum(k)) {
        if constexpr (Form::has_sums) totals_[k].add(results.outputs[k]);
      } else {
        store_output<T, Form>(launch_, k, task_.rows[value_slot + k] + offset, results.outputs[k]);
      }
    }
  }

  PS_INLINE void store_totals() const {
    PS_UNROLL
    for (int k = 0; k < output_count; ++k) {
      if (!is_sum(k)) continue;
      const double total = team_sum(totals_[k].value(), task_.team);
      if (task_.is_leader())
        store_output<T, Form>(launch_, k, task_.address_of_total(value_slot + k), total);
    }
  }
};

template <class Formula, class Form>
PS_INLINE void run_elements(const Launch& launch) {
  Tally tally;
  for_each_task(launch, [&](const Task& task) { ElementRun<Formula, Form>(task, tally).run(); });
  tally.report(launch);
}

}  // namespace probserve::PS_ISA
