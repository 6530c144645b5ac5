// The loop that the operators and the distributions over numbers share.
//
// A Formula adapts either to it:
//   Stored, with_gradients
//   input_count, streamed_count      the inputs after the streamed ones are the setup's
//   a constructor                    from `input(i)`; does the setup
//   at(streamed, weight, options)    gives Results
//   retries, retry(...)              for the elements that `at` is unsure of
//   has_whole_packs, on_packs(...)   where it has something faster than an element at a time
#pragma once

#include "cuda/storage.h"
#include "cuda/teams.h"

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
template <class Formula>
class ElementRun {
 public:
  PS_INLINE ElementRun(const Task& task, Tally& tally)
      : launch_(task.launch), task_(task), tally_(tally), formula_(set_up(task.begin)) {}

  PS_INLINE void run() {
    const int skew = launch_.may_pack ? shared_skew() : -1;
    const int step = skew < 0 ? 1 : width, stride = step * task_.team;
    const int length = task_.end - task_.begin;
    PS_ROLLED
    for (int start = task_.member * step - (skew < 0 ? 0 : skew); start < length; start += stride) {
      if constexpr (!Formula::retries) {
        if (skew >= 0 && start >= 0 && start + width <= length) {
          const int ahead = start + packs_ahead * stride;
          if (ahead < length) prefetch(task_.begin + ahead);
          run_pack(task_.begin + start);
          continue;
        }
      }
      PS_ROLLED
      for (int j = start < 0 ? 0 : start; j < start + step && j < length; ++j) {
        run_element(task_.begin + j);
      }
    }
    if constexpr (Formula::with_gradients) store_totals();
  }

 private:
  using T = typename Formula::Stored;
  using C = Computed<T>;
  static constexpr int width = Pack<T>::width;
  static constexpr int packs_ahead = 2;  // keeps more bytes in flight than registers could hold
  static constexpr int streamed_count = Formula::streamed_count;
  static constexpr int output_count = Formula::with_gradients ? 1 + Formula::input_count : 1;
  // Packs mean a setup that is the same in every column, so its inputs' gradients are all sums.
  static constexpr int packed_output_count = Formula::with_gradients ? 1 + streamed_count : 1;

  const Launch& launch_;
  const Task& task_;
  Tally& tally_;
  Formula formula_;
  double totals_[output_count] = {};

  PS_INLINE Formula set_up(Int64 column) const {
    return Formula([&](int i) { return load<T>(task_.address(first_input + i, column)); });
  }

  PS_INLINE bool is_sum(int slot) const {
    return Formula::with_gradients && launch_.operands[slot].is_sum;
  }

  PS_INLINE bool is_contiguous(int slot) const {
    return !is_sum(slot) && launch_.operands[slot].column_stride != 0;
  }

  PS_INLINE char* pack_address(int slot, Int64 column) const {
    return task_.rows[slot] + column * Int64(sizeof(T));
  }

  template <class Visit>
  PS_INLINE void for_each_source(Visit visit) const {
    PS_UNROLL
    for (int i = 0; i < streamed_count; ++i) visit(first_input + i);
    if constexpr (Formula::with_gradients) visit(weight_slot);
  }

  // How many elements past a pack's edge the task begins, or -1 if its operands disagree.
  PS_INLINE int shared_skew() const {
    UInt32 in_any = 0, in_all = pack_bytes - 1;
    const auto look = [&](int slot) {
      if (!is_contiguous(slot)) return;
      const UInt32 offset = reinterpret_cast<UInt64>(pack_address(slot, task_.begin)) % pack_bytes;
      in_any |= offset;
      in_all &= offset;
    };
    for_each_source(look);
    PS_UNROLL
    for (int k = 0; k < packed_output_count; ++k) look(value_slot + k);
    return in_any == in_all ? int(in_any / sizeof(T)) : -1;
  }

  PS_INLINE void prefetch(Int64 column) const {
    for_each_source([&](int slot) {
      if (is_contiguous(slot)) intrinsics::prefetch(pack_address(slot, column));
    });
  }

  PS_INLINE Pack<T> load_pack(int slot, Int64 column) const {
    return is_contiguous(slot) ? Pack<T>::at(pack_address(slot, column))
                               : Pack<T>::repeating(task_.rows[slot]);
  }

  PS_INLINE void run_pack(Int64 column) {
    Pack<T> inputs[streamed_count], weights = {}, outputs[packed_output_count];
    PS_UNROLL
    for (int i = 0; i < streamed_count; ++i) inputs[i] = load_pack(first_input + i, column);
    if constexpr (Formula::with_gradients) weights = load_pack(weight_slot, column);

    if constexpr (Formula::has_whole_packs) {
      outputs[0] = Formula::on_packs(inputs);
    } else {
      PS_UNROLL
      for (int j = 0; j < width; ++j) {
        C streamed[streamed_count];
        PS_UNROLL
        for (int i = 0; i < streamed_count; ++i) streamed[i] = widen(inputs[i].elements[j]);
        const auto results = formula_.at(streamed, widen(weights.elements[j]), launch_.options());
        PS_UNROLL
        for (int k = 0; k < packed_output_count; ++k)
          outputs[k].elements[j] = T(results.outputs[k]);
        add_up(results);
      }
    }
    PS_UNROLL
    for (int k = 0; k < packed_output_count; ++k) {
      if (is_contiguous(value_slot + k)) outputs[k].store(pack_address(value_slot + k, column));
    }
  }

  PS_INLINE void run_element(Int64 column) {
    C streamed[streamed_count], weight = 0;
    PS_UNROLL
    for (int i = 0; i < streamed_count; ++i)
      streamed[i] = load<T>(task_.address(first_input + i, column));
    if constexpr (Formula::with_gradients) weight = load<T>(task_.address(weight_slot, column));
    if (launch_.setup_varies) formula_ = set_up(column);

    const auto results = formula_.at(streamed, weight, launch_.options());
    if constexpr (Formula::retries) {
      if (results.tally.unsure) {
        Values<double, Formula::input_count> inputs;
        PS_UNROLL
        for (int i = 0; i < Formula::input_count; ++i) {
          inputs.each[i] = load<T>(task_.address(first_input + i, column));
        }
        return finish(Formula::retry(inputs, weight, launch_.options()), column);
      }
    }
    finish(results, column);
  }

  template <class Result>
  PS_INLINE void finish(const Results<Result, output_count>& results, Int64 column) {
    add_up(results);
    PS_UNROLL
    for (int k = 0; k < output_count; ++k) {
      const int slot = value_slot + k;
      const Operand& operand = launch_.operands[slot];
      if (!launch_.has(slot) || is_sum(slot)) continue;
      store<T>(operand, task_.rows[slot] + column * operand.column_stride, results.outputs[k]);
    }
  }

  template <class Result>
  PS_INLINE void add_up(const Results<Result, output_count>& results) {
    tally_.add(results.tally);
    PS_UNROLL
    for (int k = 0; k < output_count; ++k) {
      if (is_sum(value_slot + k)) totals_[k] += results.outputs[k];
    }
  }

  PS_INLINE void store_totals() const {
    PS_UNROLL
    for (int k = 0; k < output_count; ++k) {
      const int slot = value_slot + k;
      if (!is_sum(slot)) continue;
      const double total = team_sum(totals_[k], task_.team);
      if (task_.is_leader()) store<T>(launch_.operands[slot], task_.address_of_total(slot), total);
    }
  }
};

template <class Formula>
PS_INLINE void run_elements(const Launch& launch) {
  Tally tally;
  for_each_task(launch, [&](const Task& task) { ElementRun<Formula>(task, tally).run(); });
  tally.report(launch);
}

}  // namespace probserve::PS_ISA
