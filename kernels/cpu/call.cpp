#include "cpu/call.h"

#include <stdexcept>

#include "cpu/layout.h"
#include "cpu/run.h"

namespace probserve {

namespace baseline {
extern const InstructionSet instruction_set;
}
namespace avx2 {
extern const InstructionSet instruction_set;
}
namespace avx512 {
extern const InstructionSet instruction_set;
}

void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

const InstructionSet* find_instruction_set(const std::string& name) {
#if defined(__x86_64__)
  // These mirror the flags in kernels.cmake. Every processor with AVX2 and FMA has F16C.
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (name == "avx2" && has_avx2) return &avx2::instruction_set;
#if !defined(PS_SKIP_AVX512)
  if (name == "avx512" && has_avx2 && __builtin_cpu_supports("avx512f") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512vl")) {
    return &avx512::instruction_set;
  }
#endif
#endif
  return name == "baseline" ? &baseline::instruction_set : nullptr;
}

namespace {

constexpr Int64 cache_bytes = 32 << 20;  // a usual last level

// Lays arrays over an index space. Python has checked the request; the
// checks here only keep a mistake there from becoming a wild pointer.
class BoxBuilder {
 public:
  Box box = {};

  BoxBuilder(const std::vector<Int64>& shape, int item_size, bool is_likelihood)
      : shape_(shape), item_size_(item_size), is_likelihood_(is_likelihood) {
    for (const Int64 extent : shape) {
      require(extent > 0 && box.rank < max_rank, "empty shape, or too many axes");
      if (extent > 1) box.shape[box.rank++] = extent;
    }
  }

  // The first axis of a grouped array runs over the groups.
  void bind(int slot, const Array& array, bool is_grouped = false) {
    if (!array.data) return;
    const bool is_output = slot >= value_slot && slot != group_slot;
    require(array.rank == shape_.size(), "an array's rank is not the shape's");
    Operand& operand = box.operands[slot];
    operand.data = array.data;
    if (is_grouped) {
      require(box.operands[group_slot].data && !shape_.empty() && array.shape[0], "no groups");
      operand.group_count = array.shape[0];
      operand.group_stride = array.strides[0];
    }
    for (size_t axis = 0, kept = 0; axis < shape_.size(); ++axis) {
      const bool is_stretched = array.shape[axis] == 1 || (is_grouped && axis == 0);
      require(is_stretched || array.shape[axis] == shape_[axis], "an array does not fit the shape");
      if (shape_[axis] > 1) operand.strides[kept++] = is_stretched ? 0 : array.strides[axis];
    }
    const bool is_smaller = slot != value_slot && distinct_count(box, operand) < element_count(box);
    operand.is_sum = is_output && (is_likelihood_ || is_grouped || is_smaller);
    if (is_output && !operand.is_sum) output_bytes_ += distinct_count(box, operand) * item_size_;
    box.outgrows_cache = output_bytes_ > cache_bytes;
    require(array.item_size == (operand.is_sum || slot == group_slot ? 8 : item_size_),
            "an array has the wrong dtype");
  }

  void bind_positions(const std::vector<Int64>& strides, Int64 first) {
    require(strides.size() == shape_.size(), "the positions' rank is not the shape's");
    Operand& operand = box.operands[first_input];
    operand.data = Operand::origin() + first;
    operand.is_position = true;
    for (size_t axis = 0, kept = 0; axis < shape_.size(); ++axis) {
      if (shape_[axis] > 1) operand.strides[kept++] = strides[axis];
    }
  }

 private:
  const std::vector<Int64>& shape_;
  int item_size_;
  bool is_likelihood_;
  Int64 output_bytes_ = 0;
};

}  // namespace

std::vector<std::string> instruction_sets() {
  std::vector<std::string> usable;
  for (const char* name : {"avx512", "avx2", "baseline"}) {
    if (find_instruction_set(name)) usable.push_back(name);
  }
  return usable;
}

Kernel::Kernel(Settings settings)
    : settings_(std::move(settings)), instruction_set_(find_instruction_set(settings_.isa)) {
  require(instruction_set_, "unusable instruction set");
  settings_.options.stored_bytes = settings_.dtype.size;
  const auto find = [&](const char* loop, bool with_gradients) {
    return instruction_set_->finder_of(loop)(settings_.kernel.c_str(), settings_.dtype,
                                             with_gradients);
  };
  if (settings_.loop == "quantile") reach_ = find("reach", false);
  for (const bool with : {false, true}) compute_[with] = find(settings_.loop.c_str(), with);
}

Counts Kernel::run(const Arrays& arrays, Watch watch) const {
  const TileFunction compute = compute_[arrays.weight.data != nullptr];
  require(compute, "no such kernel in this build");
  Task task = {compute,           reach_,
               settings_.dtype,   settings_.is_heavy,
               settings_.options, settings_.has_counts};

  const int input_count = arrays.input_count;
  require(settings_.bounds.size() <= std::size(task.bounds), "too many bounds");
  for (Bounds bounds : settings_.bounds) {
    require(0 <= bounds.slot && bounds.slot <= input_count && bounds.floor_slot < input_count,
            "bounds for no array");
    if (bounds.slot == input_count) bounds.slot = weight_slot;
    task.bounds[task.bounds_count++] = bounds;
  }

  const bool is_likelihood = settings_.options.is_likelihood;
  BoxBuilder builder(settings_.shape, settings_.dtype.size, is_likelihood);
  builder.bind(group_slot, arrays.groups);
  for (size_t i = 0; i < arrays.input_count; ++i) {
    const bool is_grouped = i < settings_.is_grouped.size() && settings_.is_grouped[i];
    builder.bind(first_input + i, arrays.inputs[i], is_grouped);
    builder.bind(first_gradient + i, arrays.gradients[i], is_grouped);
  }
  if (!settings_.position_strides.empty())
    builder.bind_positions(settings_.position_strides, settings_.first_position);
  builder.bind(weight_slot, arrays.weight);
  builder.bind(value_slot, arrays.value, is_likelihood && arrays.groups.data);
  return probserve::run(*instruction_set_, task, builder.box, settings_.has_components,
                        settings_.threads, watch);
}

}  // namespace probserve
