// probserve._native: binds NumPy's buffers to the kernels. app/probserve/_native.pyi describes it.

#include <nanobind/nanobind.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <deque>

#include "cpu/call.h"
#include "cpu/dispatch.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace probserve {
namespace {

struct Buffer : Py_buffer {
  Buffer(nb::handle array, int flags) {
    if (PyObject_GetBuffer(array.ptr(), this, flags) != 0) throw nb::python_error();
  }
  Buffer(const Buffer&) = delete;
  ~Buffer() { PyBuffer_Release(this); }
};

// Keeps arrays' memory in place while the kernels use it.
class Buffers {
 public:
  Array input(nb::handle array) { return hold(array, PyBUF_STRIDES); }
  Array output(nb::handle array) { return hold(array, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE); }

 private:
  std::deque<Buffer> held_;

  Array hold(nb::handle array, int flags) {
    if (array.is_none()) return {};
    const Buffer& buffer = held_.emplace_back(array, flags);
    return {static_cast<char*>(buffer.buf),
            buffer.itemsize,
            {buffer.shape, buffer.shape + buffer.ndim},
            {buffer.strides, buffer.strides + buffer.ndim}};
  }
};

std::pair<Int64, Int64> run_kernel(const std::string& kernel, const std::string& dtype_name,
                                   const std::vector<Int64>& shape, bool has_components,
                                   bool has_counts, nb::list inputs, nb::handle weight,
                                   nb::handle groups, const std::vector<bool>& is_grouped,
                                   nb::handle value, nb::list gradients, bool is_log,
                                   bool check_support, bool is_likelihood, double simplex_tolerance,
                                   const std::string& isa, int threads, nb::handle cancelled) {
  Buffers buffers;
  const Buffer flag(cancelled, PyBUF_SIMPLE);
  if (flag.len != 1) throw nb::value_error("the flag is not one byte");
  Call call = {kernel,
               dtype_name,
               isa,
               shape,
               has_components,
               has_counts,
               {},
               {},
               is_grouped,
               buffers.input(weight),
               buffers.input(groups),
               buffers.output(value),
               {is_log, check_support, is_likelihood, simplex_tolerance},
               threads,
               static_cast<const UInt8*>(flag.buf)};
  for (const nb::handle array : inputs) call.inputs.push_back(buffers.input(array));
  for (const nb::handle array : gradients) call.gradients.push_back(buffers.output(array));

  const nb::gil_scoped_release release;
  const Counts counts = run_call(call);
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
