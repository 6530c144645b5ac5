// For each a, b, x and 1 - x among the arguments, prints whether the tail is the upper one, its
// logarithm, and that logarithm's partials by x, a and b.

#include "distributions/common/incomplete_beta.h"

#include <cstdio>
#include <cstdlib>

using namespace probserve::PS_ISA;

int main(int count, char** arguments) {
  for (int first = 1; first < count; first += 4) {
    const auto input = [&](int i) { return Double(std::strtod(arguments[first + i], nullptr)); };
    const auto [tail, by] = incomplete_beta<true>(input(0), input(1), input(2), input(3));
    std::printf("%d %a %a %a %a\n", any(tail.is_upper), tail.own_log().raw, by[0].raw, by[1].raw,
                by[2].raw);
  }
}
