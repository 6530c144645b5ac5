// Runs a stage a tile at a time: forward through its steps, and then backward while their values
// and partials are in the cache. Compiled once for each instruction set.

#include "cpu/count_table.h"
#include "cpu/exports.h"
#include "cpu/model/functions.h"
#include "cpu/model/steps.h"
#include "cpu/stages.h"

namespace probserve::PS_ISA {
namespace {

using namespace model;
using V = Vector<double>;

constexpr Int64 pair_width = paired_width<double>;  // no kernel's vector has more lanes
constexpr double moderate_exponent = 300;           // past it, a law's partials might overflow
constexpr double greatest_exponent = 1e7;           // that Wide has room for
constexpr int rows_at_once = 8;                     // of a matrix

template <class Function, bool WithGradients>
Counts function_tile(const Tile& tile) {
  constexpr int count = Function::input_count;
  Line inputs[count], partials[count];
  for (int i = 0; i < count; ++i) {
    inputs[i] = {tile.streams[first_input + i], 0};
    partials[i] = {tile.streams[first_gradient + i], 0};
  }
  const Line values(tile.streams[value_slot], 0);
  for (Int64 lane = 0, length = tile.length; lane < length; lane += HeavyVector::width) {
    HeavyVector x[count], by[count];
    PS_UNROLL
    for (int i = 0; i < count; ++i) x[i] = inputs[i].template load<HeavyVector>(lane);
    values.store(lane, Function::at(x, by));
    PS_UNROLL
    for (int i = 0; WithGradients && i < count; ++i) partials[i].store(lane, by[i]);
  }
  return {};
}

class Rows {
 public:
  Rows(const Pass& pass, const Workspace& workspace) : pass_(pass), workspace_(workspace) {
    tile_.depth = 1, tile_.cache = workspace.cache, tile_.watch = workspace.watch;
    fill(buffer(ones), 1, pair_width);
    tile_.streams[weight_slot] = stream_of(buffer(ones), false);
  }

  void run(Int64 first, Int64 count) {
    first_ = first, count_ = count;
    tile_.length = length_ = (count + pair_width - 1) / pair_width * pair_width;
    for (int i = 0; i < pass_.step_count; ++i) {
      const Step& step = pass_.steps[i];
      workspace_.slots[i] = {stream_of(buffer(step.value), !step.is_scalar), false};
      forward(step, workspace_.slots[i].stream);
    }
    for (int i = pass_.step_count - 1; pass_.is_backward && i >= 0; --i) {
      const Step& step = pass_.steps[i];
      const bool is_end = step.kind == Kind::store || step.kind == Kind::sum;
      if (is_end ? step.has_gradient : workspace_.slots[i].has_adjoint) backward(step);
    }
  }

 private:
  // The shared buffers. The last three are each the first of `law_inputs`.
  static constexpr int ones = 0, unwanted = 1, arguments = 2, powers = arguments + law_inputs,
                       by_arguments = powers + law_inputs;
  const Pass& pass_;
  const Workspace& workspace_;
  Tile tile_ = {};
  Int64 first_, count_, length_;  // the length is the count, padded to whole vectors

  double* buffer(int index) const { return workspace_.buffers + index * buffer_length; }
  Stream input(const Step& step, int i) const { return workspace_.slots[step.inputs[i]].stream; }
  bool wants(const Step& step, int i) const { return pass_.is_backward && step.partials[i] >= 0; }

  static Stream stream_of(double* numbers, bool varies = true) {
    return {reinterpret_cast<char*>(numbers), 0, varies ? -1 : 0};
  }
  static double element(Stream stream, Int64 row) { return load<Double>(stream, {0, row}).raw; }
  static V get(const double* at) { return V::of(read<V::Raw>(reinterpret_cast<const char*>(at))); }
  static void put(double* at, V numbers) { write(reinterpret_cast<char*>(at), numbers.raw); }

  static void fill(double* to, double number, Int64 length) {
    for (Int64 lane = 0; lane < length; lane += V::width) put(to + lane, number);
  }

  // The padding repeats the first row, so that it takes no path that the rows do not.
  template <class Source>
  void set_rows(const Step& step, Source source) const {
    double* const to = buffer(step.value);
    if (step.is_scalar) return fill(to, source(0), pair_width);
    for (Int64 row = 0; row < count_; ++row) to[row] = source(first_ + row);
    for (Int64 row = count_; row < length_; ++row) to[row] = to[0];
  }

  void forward(const Step& step, Stream& own) {
    double* const place = pass_.memory + step.place;
    switch (step.kind) {
      case Kind::number:
        return set_rows(step, [&](Int64) { return step.number; });
      case Kind::datum:
        return read_datum(step, own);
      case Kind::stored:
        return set_rows(step, [&](Int64 row) { return place[row]; });
      case Kind::apply:
        return apply(step, own);
      case Kind::law:
        return law(step, own);
      case Kind::gather:
        return set_rows(step, [&, index = input(step, 0)](Int64 row) {
          const Int64 at = position(element(index, row - first_), step.size);
          return at < 0 ? not_a_number() : place[at];
        });
      case Kind::product:
        return multiply(step);
      case Kind::gaps:
        return find_gaps(step);
      default:
        if (pass_.is_forward) finish(step, input(step, 0));
    }
  }

  void finish(const Step& step, Stream from) const {
    if (step.kind == Kind::sum) {
      pass_.sums[step.place] += sum_line<double>(from.data, count_);
      return;
    }
    double* const to = step.kind == Kind::store
                           ? pass_.memory + step.place
                           : reinterpret_cast<double*>(pass_.views[step.array].data);
    for (Int64 row = 0; row < count_; ++row) to[first_ + row] = element(from, row);
  }

  // -1 for any that is no position. Python refuses such an index, but only after this has run.
  static Int64 position(double index, Int64 size) {
    return index >= 0 && index < size ? Int64(index) : -1;
  }

  void read_datum(const Step& step, Stream& own) const {
    const View view = pass_.views[step.array];
    for_dtype(view.dtype, [&](auto, auto computed) {
      using T = decltype(computed);
      if (is_same<T, double> && view.stride == sizeof(T) && count_ == length_) {
        own.data = view.data + first_ * sizeof(T);
      } else {
        set_rows(step, [&](Int64 row) { return double(read<T>(view.data + row * view.stride)); });
      }
    });
  }

  void apply(const Step& step, Stream own) {
    for (int i = 0; i < law_inputs && step.inputs[i] >= 0; ++i) {
      tile_.streams[first_input + i] = input(step, i);
      tile_.streams[first_gradient + i] =
          stream_of(buffer(wants(step, i) ? step.partials[i] : unwanted), wants(step, i));
    }
    tile_.streams[value_slot] = own;
    step.compute[pass_.is_backward && step.has_gradient && !step.is_addition](tile_);
  }

  void law(const Step& step, Stream own) {
    const Stream sample = input(step, 0);
    bool has_sample = false, has_extremes = false;
    for (Int64 lane = 0; lane < length_ && !has_sample; lane += V::width) {
      has_sample = !all(is_nan(load<V>(sample, {0, lane})));
    }
    // A model leaves the rows that need no tail NaN, so whole tiles may need none.
    if (!has_sample) {
      fill(buffer(step.value), not_a_number(), length_);
      for (int i = 0; i < most_inputs; ++i) {
        if (wants(step, i)) fill(buffer(step.partials[i]), 0, length_);
      }
      return;
    }

    for (int i = 0; i < max_inputs; ++i) {
      const bool is_wanted = i < law_inputs && (wants(step, i) || wants(step, law_inputs + i));
      tile_.streams[first_input + i] = stream_of(buffer(unwanted), false);
      tile_.streams[first_gradient + i] =
          stream_of(buffer(is_wanted ? by_arguments + i : unwanted), is_wanted);
      if (0 < i && i < law_inputs && step.inputs[i] >= 0) has_extremes |= set_argument(step, i);
    }
    tile_.streams[first_input] = sample, tile_.streams[value_slot] = own;
    tile_.options = step.options;
    const TileFunction compute = step.compute[pass_.is_backward && step.has_gradient];
    step.has_counts&& suits_a_table(tile_) ? CountTable<double>::run(compute, tile_)
                                           : compute(tile_);
    for (int i = 0; i < law_inputs; ++i) {
      const bool has_power = step.inputs[law_inputs + i] >= 0;
      const Int64 mask = tile_.streams[first_input + i].lane_mask;
      const auto chain = [&](int input, int factor) {
        const double *by = buffer(by_arguments + i), *from = buffer(factor);
        double* const to = buffer(step.partials[input]);
        for (Int64 lane = 0; lane < length_; lane += V::width) {
          put(to + lane, times(has_power ? get(from + (lane & mask)) : V(1), get(by + lane)));
        }
      };
      if (wants(step, i)) chain(i, powers + i);
      if (wants(step, law_inputs + i)) chain(law_inputs + i, arguments + i);
    }
    for (Int64 row = 0; has_extremes && row < count_; ++row) run_beyond_range(step, row);
  }

  // It is NaN outside its domain, where no kernel may run, and where its exponent is extreme.
  bool set_argument(const Step& step, int i) {
    const bool has_power = step.inputs[law_inputs + i] >= 0;
    const Stream factors = input(step, i), exponents = input(step, i + has_power * law_inputs);
    const bool varies = factors.lane_mask || exponents.lane_mask;
    double *const to = buffer(arguments + i), *const power = buffer(powers + i);
    const V lowest = step.lowest[i], highest = step.highest[i];
    Mask<V> has_extremes = {};
    for (Int64 lane = 0; lane < (varies ? length_ : pair_width); lane += V::width) {
      V x = load<V>(factors, {0, lane});
      if (has_power) {
        const V exponent = load<V>(exponents, {0, lane});
        put(power + lane, functions::any_exp(exponent));
        x = select(is_extreme(exponent), not_a_number(), x * get(power + lane));
        has_extremes = has_extremes | is_extreme(exponent);
      }
      put(to + lane, select((x >= lowest) & (x <= highest), x, not_a_number()));
    }
    tile_.streams[first_input + i] = stream_of(to, varies);
    return any(has_extremes);
  }

  template <class T>
  static Mask<T> is_extreme(T exponent) {
    return (abs(exponent) > moderate_exponent) & (abs(exponent) < greatest_exponent);
  }

  void run_beyond_range(const Step& step, Int64 row) const {
    double inputs[most_inputs], gradients[most_inputs];
    for (int i = 0; i < most_inputs; ++i) {
      inputs[i] = step.inputs[i] < 0 ? 0 : element(input(step, i), row);
    }
    bool has_extremes = false;
    for (int i = 1; i < law_inputs && step.inputs[i] >= 0; ++i) {
      double &factor = inputs[i], &exponent = inputs[law_inputs + i];
      if (any(is_extreme(Double(exponent)))) {
        // Only a domain that starts at 0 has an exponent, and it ends at 1 or nowhere.
        const bool is_above = factor > 0 || (factor == 0 && step.lowest[i] == 0);
        const bool is_below = step.highest[i] > 1 || exponent + __builtin_log(factor) <= 0;
        if (!is_above || !is_below || factor == infinity()) return;
        has_extremes = true;
      } else if (const double x = element(tile_.streams[first_input + i], row); x != x) {
        return;
      } else if (!(exponent > -greatest_exponent && exponent < greatest_exponent)) {
        factor = x, exponent = 0;
      }
    }
    if (!has_extremes || workspace_.watch->must_stop(false)) return;
    buffer(step.value)[row] = step.beyond_range(inputs, step.options, gradients);
    for (int i = 0; i < most_inputs; ++i) {
      if (wants(step, i)) buffer(step.partials[i])[row] = gradients[i];
    }
  }

  const char* matrix_row(const Step& step, Int64 row) const {
    return pass_.views[step.array].data + (first_ + row) * pass_.views[step.array].stride;
  }

  void multiply(const Step& step) const {
    const Int64 column_stride = pass_.views[step.array].column_stride;
    const double* const coefficients = pass_.memory + step.place;
    double* const to = buffer(step.value);
    for (Int64 row = 0; row < length_; row += rows_at_once) {
      const char* rows[rows_at_once];
      Double sums[rows_at_once] = {};
      PS_UNROLL
      for (int k = 0; k < rows_at_once; ++k)
        rows[k] = matrix_row(step, smaller(row + k, count_ - 1));
      PS_UNROLL
      for (const char* each : rows) prefetch_past(each, tile_rows * pass_.views[step.array].stride);
      for (Int64 j = 0; j < step.size; ++j) {
        PS_UNROLL
        for (int k = 0; k < rows_at_once; ++k) {
          sums[k] = mul_add(read<Double>(rows[k] + j * column_stride), coefficients[j], sums[k]);
        }
      }
      PS_UNROLL
      for (int k = 0; k < rows_at_once; ++k) to[row + k] = sums[k].raw;
    }
  }

  // Only a row whose product is NaN is read again.
  void find_gaps(const Step& step) const {
    const Stream products = input(step, 0);
    double* const to = buffer(step.value);
    fill(to, 0, length_);
    for (Int64 lane = 0; lane < length_; lane += V::width) {
      if (PS_LIKELY(!any(is_nan(load<V>(products, {0, lane}))))) continue;
      for (Int64 row = lane; row < smaller(lane + V::width, count_); ++row) {
        for (Int64 j = 0; j < step.size; ++j) {
          const char* entry = matrix_row(step, row) + j * pass_.views[step.array].column_stride;
          if (any(is_nan(read<Double>(entry)))) to[row] = 1;
        }
      }
    }
  }

  // Adds `term(lane)` to the adjoint of an input.
  template <class Term>
  void pass_back(const Step& step, int i, Term term) const {
    Slot& slot = workspace_.slots[step.inputs[i]];
    double* const to = buffer(pass_.steps[step.inputs[i]].adjoint);
    const bool adds = slot.has_adjoint;
    for (Int64 lane = 0, length = length_; lane < length; lane += V::width) {
      put(to + lane, adds ? get(to + lane) + term(lane) : term(lane));
    }
    slot.has_adjoint = true;
  }

  void backward(const Step& step) const {
    double *const adjoint = buffer(step.adjoint), *const gradients = pass_.gradients + step.place;
    if (step.kind == Kind::store || step.kind == Kind::sum) {
      const double* const from = pass_.adjoints + step.place;
      if (step.kind == Kind::sum) fill(adjoint, *from, length_);
      for (Int64 row = 0; step.kind == Kind::store && row < count_; ++row) {
        adjoint[row] = from[first_ + row];
      }
      for (Int64 row = count_; row < length_; ++row) adjoint[row] = 0;
      pass_back(step, 0, [=](Int64 lane) { return get(adjoint + lane); });
    } else if (step.kind == Kind::stored && step.is_scalar) {
      *gradients += sum_line<double>(reinterpret_cast<char*>(adjoint), count_);
    } else if (step.kind == Kind::stored) {
      for (Int64 row = 0; row < count_; ++row) gradients[first_ + row] += adjoint[row];
    } else if (step.kind == Kind::gather) {
      const Stream index = input(step, 0);
      for (Int64 row = 0; row < count_; ++row) {
        const Int64 at = position(element(index, row), step.size);
        if (at >= 0) gradients[at] += adjoint[row];
      }
    } else if (step.kind == Kind::product) {
      multiply_back(step, adjoint, gradients);
    } else if (step.is_addition) {
      for (int i = 0; i < 2; ++i) {
        if (wants(step, i)) pass_back(step, i, [=](Int64 lane) { return get(adjoint + lane); });
      }
    } else {
      for (int i = 0; i < most_inputs; ++i) {
        if (step.partials[i] < 0) continue;
        // A zero wins over infinity and NaN, so a branch that was not taken adds nothing.
        pass_back(step, i, [=, partials = buffer(step.partials[i])](Int64 lane) {
          const V outer = get(adjoint + lane), inner = get(partials + lane);
          return select((outer == 0) | (inner == 0), 0, outer * inner);
        });
      }
    }
  }

  // A row that was dropped may hold NaN, and is not read.
  void multiply_back(const Step& step, const double* adjoint, double* gradients) const {
    const Int64 column_stride = pass_.views[step.array].column_stride;
    static constexpr double zero = 0;
    for (Int64 row = 0; row < count_; row += rows_at_once) {
      const char* rows[rows_at_once];
      Int64 strides[rows_at_once];
      double factors[rows_at_once];
      PS_UNROLL
      for (int k = 0; k < rows_at_once; ++k) {
        factors[k] = row + k < count_ ? adjoint[row + k] : 0;
        const bool counts = factors[k] != 0;
        rows[k] = counts ? matrix_row(step, row + k) : reinterpret_cast<const char*>(&zero);
        strides[k] = counts ? column_stride : 0;
      }
      for (Int64 j = 0; j < step.size; ++j) {
        Double sum = 0;
        PS_UNROLL
        for (int k = 0; k < rows_at_once; ++k) {
          sum = mul_add(read<Double>(rows[k] + j * strides[k]), factors[k], sum);
        }
        gradients[j] += sum.raw;
      }
    }
  }
};

}  // namespace

TileFunction find_function(const char* name, Dtype, bool with_gradients) {
#define PS_TRY(Name)                                               \
  if (__builtin_strcmp(name, #Name) == 0) {                        \
    return with_gradients ? function_tile<functions::Name, true>   \
                          : function_tile<functions::Name, false>; \
  }
  PS_FOR_EACH_FUNCTION(PS_TRY)
  return nullptr;
}

void run_rows(const Pass& pass, const Workspace& workspace, Int64 first, Int64 end) {
  Rows rows(pass, workspace);
  for (; first < end && !workspace.watch->must_stop(false); first += tile_rows) {
    rows.run(first, smaller(tile_rows, end - first));
  }
}

}  // namespace probserve::PS_ISA
