// probserve._native: binds NumPy's buffers to the kernels. app/probserve/_native.pyi describes it.

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "cpu/call.h"
#include "cpu/json/reading.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace probserve {
namespace {

// Keeps arrays' memory in place while the kernels use it.
class Buffers {
 public:
  Buffers() = default;
  Buffers(const Buffers&) = delete;
  ~Buffers() {
    while (count_) PyBuffer_Release(&held_[--count_]);
  }

  Array input(nb::handle array) { return hold(array, PyBUF_STRIDES); }
  Array output(nb::handle array) { return hold(array, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE); }

 private:
  Py_buffer held_[slot_count + 1];  // and the flag
  int count_ = 0;

  Array hold(nb::handle array, int flags) {
    if (array.is_none()) return {};
    if (PyObject_GetBuffer(array.ptr(), &held_[count_], flags) != 0) throw nb::python_error();
    const Py_buffer& buffer = held_[count_++];
    return {static_cast<char*>(buffer.buf), buffer.itemsize, size_t(buffer.ndim), buffer.shape,
            buffer.strides};
  }
};

// A struct from Python's tuple of its members, which have these types.
template <class Struct, class... Members>
Struct from_tuple(nb::handle members) {
  return std::apply([](auto... each) { return Struct{each...}; },
                    nb::cast<std::tuple<Members...>>(members));
}

void make_kernel(Kernel* place, std::string loop, std::string name, std::string isa,
                 nb::tuple dtype, std::vector<Int64> shape, bool has_counts, bool has_components,
                 bool is_heavy, std::vector<bool> is_grouped, nb::list bounds, nb::tuple options,
                 int threads, std::vector<Int64> position_strides, Int64 first_position,
                 nb::tuple stream) {
  std::vector<Bounds> limits;
  for (nb::handle each : bounds) {
    limits.push_back(from_tuple<Bounds, int, double, double, bool, bool, int>(each));
  }
  auto switches = from_tuple<Options, bool, bool, bool, double, bool, bool, int>(options);
  switches.stream = from_tuple<RandomStream, UInt64, UInt64, int>(stream);
  new (place) Kernel({loop, name, isa, from_tuple<Dtype, char, int>(dtype), shape, has_counts,
                      has_components, is_heavy, is_grouped, limits, switches, threads,
                      position_strides, first_position});
}

bool has_raised_from_a_signal() {
  const nb::gil_scoped_acquire acquire;
  return PyErr_CheckSignals() != 0;
}

std::optional<std::pair<Int64, Int64>> run_kernel(const Kernel& kernel, nb::list inputs,
                                                  nb::handle weight, nb::handle groups,
                                                  nb::handle value, nb::list gradients,
                                                  nb::handle cancelled, double seconds_allowed,
                                                  bool heeds_signals) {
  const size_t input_count = inputs.size();
  if (input_count > max_inputs || gradients.size() != input_count) {
    throw nb::value_error("the wrong number of arrays");
  }
  Buffers buffers;
  Arrays arrays;
  arrays.input_count = input_count;
  arrays.weight = buffers.input(weight);
  arrays.groups = buffers.input(groups);
  arrays.value = buffers.output(value);
  for (size_t i = 0; i < input_count; ++i) {
    arrays.inputs[i] = buffers.input(inputs[i]);
    arrays.gradients[i] = buffers.output(gradients[i]);
  }
  const Array flag = buffers.output(cancelled);
  if (flag.rank != 1 || flag.shape[0] != 1) throw nb::value_error("the flag is not one byte");

  const Watch watch = {reinterpret_cast<UInt8*>(flag.data), seconds_allowed,
                       heeds_signals ? has_raised_from_a_signal : nullptr};
  Counts counts;
  {
    const nb::gil_scoped_release release;
    counts = kernel.run(arrays, watch);
  }
  if (PyErr_Occurred()) throw nb::python_error();
  if (counts.refused_tiles) return {};
  return {{counts.outside_support, counts.missing}};
}

// Calls `work` with the document's text. For a short one, getting the GIL back would cost more.
template <class Work>
auto with_text(nb::handle document, Work work) {
  Buffers buffers;
  const Array bytes = buffers.input(document);
  std::optional<nb::gil_scoped_release> release;
  if (bytes.shape[0] > 1 << 16) release.emplace();
  return work(std::string_view(bytes.data, bytes.shape[0]));
}

auto find_json_arrays(nb::handle document, size_t piece_bytes) {
  return with_text(document, [&](auto text) { return json::find_arrays(text, piece_bytes); });
}

auto read_json_array(const json::ArrayText& array, nb::handle document, nb::handle values,
                     bool exact, bool null_is_nan, bool rounds_integers, int threads) {
  const json::Leniency leniency = {null_is_nan, rounds_integers};
  Buffers buffers;
  void* room = buffers.output(values).data;
  return with_text(document, [&](auto text) {
    return exact ? read_array(text, array, leniency, threads, static_cast<int64_t*>(room))
                 : read_array(text, array, leniency, threads, static_cast<double*>(room));
  });
}

}  // namespace
}  // namespace probserve

NB_MODULE(_native, module) {
  nb::set_leak_warnings(false);  // kernels are cached until the process ends
  module.def("instruction_sets", probserve::instruction_sets);
  nb::class_<probserve::Kernel>(module, "Kernel")
      .def("__init__", probserve::make_kernel)
      .def("run", probserve::run_kernel, "inputs"_a, "weight"_a.none(), "groups"_a.none(),
           "value"_a.none(), "gradients"_a, "cancelled"_a, "seconds_allowed"_a, "heeds_signals"_a);
  using probserve::json::ArrayText;
  module.def("find_json_arrays", probserve::find_json_arrays);
  nb::class_<ArrayText>(module, "JsonArray")
      .def_ro("start", &ArrayText::start)
      .def_ro("end", &ArrayText::end)
      .def_ro("size", &ArrayText::size)
      .def_ro("shape", &ArrayText::shape)
      .def("read", probserve::read_json_array);
}
