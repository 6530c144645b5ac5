// probserve._native: binds NumPy's buffers to the kernels. app/probserve/_native.pyi describes it.

#include <nanobind/nanobind.h>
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

  BoxBuilder(const std::vector<Int64>& shape, int item_size)
      : shape_(shape), item_size_(item_size) {
    for (const Int64 extent : shape) {
      require(extent > 0 && box.rank < max_rank, "empty shape, or too many axes");
      if (extent > 1) box.shape[box.rank++] = extent;
    }
  }

  void bind(int slot, nb::handle array) {
    if (array.is_none()) return;
    const int flags = slot < value_slot ? PyBUF_STRIDES : PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE;
    const Buffer& buffer = buffers_.emplace_back(array, flags);
    require(size_t(buffer.ndim) == shape_.size(), "an array's rank is not the shape's");
    Operand& operand = box.operands[slot];
    operand.data = static_cast<char*>(buffer.buf);
    for (int axis = 0, kept = 0; axis < buffer.ndim; ++axis) {
      const bool is_stretched = buffer.shape[axis] == 1;
      require(is_stretched || buffer.shape[axis] == shape_[axis],
              "an array does not fit the shape");
      if (shape_[axis] > 1) operand.strides[kept++] = is_stretched ? 0 : buffer.strides[axis];
    }
    operand.is_sum = slot >= first_gradient && distinct_count(box, operand) < element_count(box);
    require(buffer.itemsize == (operand.is_sum ? 8 : item_size_), "an array has the wrong dtype");
  }

 private:
  const std::vector<Int64>& shape_;
  int item_size_;
  std::deque<Buffer> buffers_;
};

Int64 run_kernel(const std::string& kernel, const std::string& dtype_name,
                 const std::vector<Int64>& shape, bool has_components, nb::list inputs,
                 nb::handle weight, nb::handle value, nb::list gradients, bool is_log,
                 bool check_support, double simplex_tolerance, const std::string& isa, int threads,
                 nb::handle cancelled) {
  const InstructionSet& instruction_set = find_instruction_set(isa);
  const NamedDtype dtype = find_dtype(dtype_name);
  const bool with_gradients = !weight.is_none();
  TileFunction compute = instruction_set.find_density(kernel.c_str(), dtype.dtype, with_gradients);
  if (!compute)
    compute = instruction_set.find_operator(kernel.c_str(), dtype.dtype, with_gradients);
  require(compute, "no such kernel in this build");
  require(inputs.size() <= max_inputs && gradients.size() <= inputs.size(), "too many arrays");

  BoxBuilder builder(shape, dtype.size);
  for (size_t i = 0; i < inputs.size(); ++i) builder.bind(first_input + i, inputs[i]);
  for (size_t i = 0; i < gradients.size(); ++i) builder.bind(first_gradient + i, gradients[i]);
  builder.bind(weight_slot, weight);
  builder.bind(value_slot, value);

  const Buffer flag(cancelled, PyBUF_SIMPLE);
  require(flag.len == 1, "the flag is not one byte");
  const Task task = {compute,
                     dtype.dtype,
                     {is_log, check_support, simplex_tolerance},
                     0,
                     static_cast<const UInt8*>(flag.buf)};

  const nb::gil_scoped_release release;
  return run(instruction_set, task, builder.box, has_components, threads);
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
             "inputs"_a, "weight"_a.none(), "value"_a.none(), "gradients"_a, "is_log"_a,
             "check_support"_a, "simplex_tolerance"_a, "isa"_a, "threads"_a, "cancelled"_a);
}
