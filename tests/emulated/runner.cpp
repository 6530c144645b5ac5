// Runs the calls that plugin.py writes: words, and each array's bytes after its description.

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

template <class T>
std::vector<T> next_list() {
  std::vector<T> list(next<size_t>());
  for (size_t i = 0; i < list.size(); ++i) list[i] = next<T>();
  return list;
}

Array next_array(std::deque<std::string>& memory) {
  Array array = {nullptr, next<Int64>(), {}, {}};
  if (array.item_size == 0) return array;
  array.shape = next_list<Int64>();
  array.strides = next_list<Int64>();
  const Int64 first_element = next<Int64>();
  std::string& bytes = memory.emplace_back(next<size_t>(), 0);
  std::cin.ignore().read(bytes.data(), bytes.size());
  array.data = bytes.data() + first_element;
  return array;
}

int main() {
  std::ios::sync_with_stdio(false);
  const UInt8 never = 0;
  for (Call call; std::cin >> call.kernel >> call.dtype >> call.isa >> call.threads; call = {}) {
    call.cancelled = &never;
    call.has_components = next<bool>();
    call.has_counts = next<bool>();
    call.options = {next<bool>(), next<bool>(), next<bool>(), next<double>()};
    call.shape = next_list<Int64>();
    call.is_grouped = next_list<bool>();

    std::deque<std::string> inputs, outputs;
    const size_t input_count = next<size_t>();
    for (size_t i = 0; i < input_count; ++i) call.inputs.push_back(next_array(inputs));
    call.weight = next_array(inputs);
    call.groups = next_array(inputs);
    call.value = next_array(outputs);
    for (size_t i = 0; i < input_count; ++i) call.gradients.push_back(next_array(outputs));

    const Counts counts = run_call(call);
    std::cout << counts.outside_support << ' ' << counts.missing << '\n';
    for (const std::string& bytes : outputs) std::cout << bytes;
    std::cout.flush();
  }
}
