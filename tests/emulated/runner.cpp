// Runs the calls that plugin.py writes: words, and each array's bytes after its description.

#include <cmath>
#include <deque>
#include <iostream>

#include "cpu/call.h"

using namespace probserve;

template <class T>
T next() {
  T word = {};
  std::cin >> word;
  return word;
}

double next_bits() { return __builtin_bit_cast(double, next<Int64>()); }

template <class T>
std::vector<T> next_list() {
  std::vector<T> list(next<size_t>());
  for (size_t i = 0; i < list.size(); ++i) list[i] = next<T>();
  return list;
}

// What an Array points into.
struct Memory {
  std::vector<std::ptrdiff_t> shape, strides;
  std::string bytes;
};

Array next_array(std::deque<Memory>& kept) {
  const Int64 item_size = next<Int64>();
  if (item_size == 0) return {};
  auto& [shape, strides, bytes] = kept.emplace_back();
  shape = next_list<std::ptrdiff_t>();
  strides = next_list<std::ptrdiff_t>();
  const Int64 first_element = next<Int64>();
  bytes.resize(next<size_t>());
  std::cin.ignore().read(bytes.data(), bytes.size());
  return {bytes.data() + first_element, item_size, shape.size(), shape.data(), strides.data()};
}

int main() {
  std::ios::sync_with_stdio(false);
  UInt8 never = 0;
  for (Settings settings; std::cin >> settings.loop >> settings.kernel >> settings.isa;
       settings = {}) {
    settings.dtype = {next<char>(), next<int>()};
    settings.shape = next_list<Int64>();
    std::cin >> settings.has_counts >> settings.has_components >> settings.is_heavy;
    settings.is_grouped = next_list<bool>();
    settings.bounds.resize(next<size_t>());
    for (Bounds& each : settings.bounds) {
      each = {next<int>(), next_bits(), next_bits(), next<bool>(), next<bool>(), next<int>()};
    }
    settings.options = {next<bool>(), next<bool>(), next<bool>(), next<double>(),
                        next<bool>(), next<bool>(), next<int>()};
    settings.threads = next<int>();
    settings.position_strides = next_list<Int64>();
    settings.first_position = next<Int64>();
    settings.options.stream = {next<UInt64>(), next<UInt64>(), next<int>()};

    std::deque<Memory> inputs, outputs;
    Arrays arrays;
    arrays.input_count = next<size_t>();
    for (size_t i = 0; i < arrays.input_count; ++i) arrays.inputs[i] = next_array(inputs);
    arrays.weight = next_array(inputs);
    arrays.groups = next_array(inputs);
    arrays.value = next_array(outputs);
    for (size_t i = 0; i < arrays.input_count; ++i) arrays.gradients[i] = next_array(outputs);

    const Counts counts = Kernel(settings).run(arrays, {&never, INFINITY, nullptr});
    std::cout << counts.outside_support << ' ' << counts.missing << ' ' << counts.refused_tiles
              << '\n';
    for (const Memory& output : outputs) std::cout << output.bytes;
    std::cout.flush();
  }
}
