// probserve._native: binds NumPy's buffers to the kernels. app/probserve/_native.pyi describes it.

#include <nanobind/nanobind.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <deque>
#include <stdexcept>

#include "cpu/dispatch.h"
#include "cpu/layout.h"
#include "cpu/run.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace probserve {
namespace {

void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

struct Buffer : Py_buffer {
  Buffer(nb::handle array, int flags) {
    if (PyObject_GetBuffer(array.ptr(), this, flags) != 0) throw nb::python_error();
  }
  Buffer(const Buffer&) = delete;
  ~Buffer() { PyBuffer_Release(this); }
};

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

const InstructionSet& find_instruction_set(const std::string& name) {
  for (const auto& [usable, instruction_set] : usable_instruction_sets()) {
    if (name == usable) return *instruction_set;
  }
  throw std::invalid_argument("unusable instruction set");
}

// Lays arrays over an index space, and holds their buffers. Python has checked the request; the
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
  void bind(int slot, nb::handle array, bool is_grouped = false) {
    if (array.is_none()) return;
    const bool is_output = slot >= value_slot && slot != group_slot;
    const Buffer& buffer = buffers_.emplace_back(
        array, is_output ? PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE : PyBUF_STRIDES);
    require(size_t(buffer.ndim) == shape_.size(), "an array's rank is not the shape's");
    Operand& operand = box.operands[slot];
    operand.data = static_cast<char*>(buffer.buf);
    if (is_grouped) {
      require(box.operands[group_slot].data && buffer.ndim && buffer.shape[0], "no groups");
      operand.group_count = buffer.shape[0];
      operand.group_stride = buffer.strides[0];
    }
    for (int axis = 0, kept = 0; axis < buffer.ndim; ++axis) {
      const bool is_stretched = buffer.shape[axis] == 1 || (is_grouped && axis == 0);
      require(is_stretched || buffer.shape[axis] == shape_[axis],
              "an array does not fit the shape");
      if (shape_[axis] > 1) operand.strides[kept++] = is_stretched ? 0 : buffer.strides[axis];
    }
    const bool is_smaller = slot != value_slot && distinct_count(box, operand) < element_count(box);
    operand.is_sum = is_output && (is_likelihood_ || is_grouped || is_smaller);
    require(buffer.itemsize == (operand.is_sum || slot == group_slot ? 8 : item_size_),
            "an array has the wrong dtype");
  }

 private:
  const std::vector<Int64>& shape_;
  int item_size_;
  bool is_likelihood_;
  std::deque<Buffer> buffers_;
};

std::pair<Int64, Int64> run_kernel(const std::string& kernel, const std::string& dtype_name,
                                   const std::vector<Int64>& shape, bool has_components,
                                   bool has_counts, nb::list inputs, nb::handle weight,
                                   nb::handle groups, const std::vector<bool>& is_grouped,
                                   nb::handle value, nb::list gradients, bool is_log,
                                   bool check_support, bool is_likelihood, double simplex_tolerance,
                                   const std::string& isa, int threads, nb::handle cancelled) {
  const InstructionSet& instruction_set = find_instruction_set(isa);
  const NamedDtype dtype = find_dtype(dtype_name);
  const bool with_gradients = !weight.is_none();
  TileFunction compute = instruction_set.find_density(kernel.c_str(), dtype.dtype, with_gradients);
  if (!compute)
    compute = instruction_set.find_operator(kernel.c_str(), dtype.dtype, with_gradients);
  require(compute, "no such kernel in this build");
  require(inputs.size() <= max_inputs && gradients.size() == inputs.size(), "too many arrays");

  BoxBuilder builder(shape, dtype.size, is_likelihood);
  builder.bind(group_slot, groups);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool by_group = i < is_grouped.size() && is_grouped[i];
    builder.bind(first_input + i, inputs[i], by_group);
    builder.bind(first_gradient + i, gradients[i], by_group);
  }
  builder.bind(weight_slot, weight);
  builder.bind(value_slot, value, is_likelihood && !groups.is_none());

  const Buffer flag(cancelled, PyBUF_SIMPLE);
  require(flag.len == 1, "the flag is not one byte");
  const Options options = {is_log, check_support, is_likelihood, simplex_tolerance};
  const Task task = {compute, dtype.dtype, options, has_counts, 0, static_cast<UInt8*>(flag.buf)};

  const nb::gil_scoped_release release;
  const Counts counts = run(instruction_set, task, builder.box, has_components, threads);
  return {counts.outside_support, counts.missing};
}

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const auto& entry : usable_instruction_sets()) names.push_back(entry.first);
  return names;
}

}  // namespace
}  // namespace probserve

NB_MODULE(_native, module) {
  module.def("instruction_sets", probserve::instruction_sets);
  module.def("run", probserve::run_kernel, "kernel"_a, "dtype"_a, "shape"_a, "has_components"_a,
             "has_counts"_a, "inputs"_a, "weight"_a.none(), "groups"_a.none(), "is_grouped"_a,
             "value"_a.none(), "gradients"_a, "is_log"_a, "check_support"_a, "is_likelihood"_a,
             "simplex_tolerance"_a, "isa"_a, "threads"_a, "cancelled"_a);
}
