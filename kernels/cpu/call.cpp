#include "cpu/call.h"

#include <stdexcept>

#include "cpu/dispatch.h"
#include "cpu/layout.h"
#include "cpu/run.h"

namespace probserve {
namespace {

constexpr Int64 cache_bytes = 32 << 20;  // a usual last level

void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

struct NamedDtype {
  const char* name;
  Dtype dtype;
  int size;
};

NamedDtype find_dtype(const std::string& name) {
  static constexpr NamedDtype known[] = {
      {"float64", Dtype::float64, 8}, {"float32", Dtype::float32, 4},
      {"float16", Dtype::float16, 2}, {"int8", Dtype::int8, 1},
      {"uint8", Dtype::uint8, 1},     {"int32", Dtype::int32, 4},
      {"int64", Dtype::int64, 8}};
  for (const NamedDtype& entry : known) {
    if (name == entry.name) return entry;
  }
  throw std::invalid_argument("unknown dtype");
}

struct NamedLoop {
  const char* name;
  TileFinder InstructionSet::* find;
  bool has_components, is_heavy;
};

NamedLoop find_loop(const std::string& name) {
  static constexpr NamedLoop known[] = {
      {"density", &InstructionSet::find_density, false, false},
      {"vector_density", &InstructionSet::find_density, true, false},
      {"hessian", &InstructionSet::find_hessian, false, true},
      {"vector_hessian", &InstructionSet::find_hessian, true, true},
      {"tail", &InstructionSet::find_tail, false, true},
      {"quantile", &InstructionSet::find_quantile, false, true},
      {"draw", &InstructionSet::find_draw, false, true},
      {"vector_draw", &InstructionSet::find_draw, true, true},
      {"operator", &InstructionSet::find_operator, false, false}};
  for (const NamedLoop& entry : known) {
    if (name == entry.name) return entry;
  }
  throw std::invalid_argument("unknown loop");
}

const InstructionSet& find_instruction_set(const std::string& name) {
  for (const auto& [usable, instruction_set] : usable_instruction_sets()) {
    if (name == usable) return *instruction_set;
  }
  throw std::invalid_argument("unusable instruction set");
}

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

Kernel::Kernel(Settings settings)
    : settings_(std::move(settings)),
      instruction_set_(find_instruction_set(settings_.isa)),
      dtype_(find_dtype(settings_.dtype).dtype),
      item_size_(find_dtype(settings_.dtype).size),
      has_components_(find_loop(settings_.loop).has_components),
      is_heavy_(find_loop(settings_.loop).is_heavy) {
  settings_.options.stored_bytes = item_size_;
  if (settings_.loop == "quantile") {
    reach_ = instruction_set_.find_reach(settings_.kernel.c_str(), dtype_, false);
  }
  const auto find = instruction_set_.*find_loop(settings_.loop).find;
  for (const bool with_gradients : {false, true}) {
    compute_[with_gradients] = find(settings_.kernel.c_str(), dtype_, with_gradients);
  }
}

Counts Kernel::run(const Arrays& arrays, Watch watch) const {
  const TileFunction compute = compute_[arrays.weight.data != nullptr];
  require(compute, "no such kernel in this build");
  Task task = {compute, reach_, dtype_, is_heavy_, settings_.options, settings_.has_counts,
               0,       {},     0};

  const int input_count = arrays.input_count;
  require(settings_.bounds.size() <= std::size(task.bounds), "too many bounds");
  for (Bounds bounds : settings_.bounds) {
    require(0 <= bounds.slot && bounds.slot <= input_count && bounds.floor_slot < input_count,
            "bounds for no array");
    if (bounds.slot == input_count) bounds.slot = weight_slot;
    task.bounds[task.bounds_count++] = bounds;
  }

  const bool is_likelihood = settings_.options.is_likelihood;
  BoxBuilder builder(settings_.shape, item_size_, is_likelihood);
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
  return probserve::run(instruction_set_, task, builder.box, has_components_, settings_.threads,
                        watch);
}

}  // namespace probserve
