// Prints Philox's block for each counter and key among the arguments, on a vector's last lane.

#include <cstdio>
#include <cstdlib>

#include "math/philox.h"

using namespace probserve;
using namespace probserve::PS_ISA;

int main(int count, char** arguments) {
  using Bits = Lanes<UInt64, paired_width<UInt64>>;
  for (int first = 1; first < count; first += 6) {
    const auto word = [&](int i) { return std::strtoull(arguments[first + i], nullptr, 16); };
    const PhiloxBlock<Bits> counter = {{word(0), word(1), word(2), word(3)}};
    for (const Bits each : philox(counter, word(4) | word(5) << 32).words) {
      std::printf("%08x\n", UInt32(each[paired_width<UInt64> - 1]));
    }
  }
}
