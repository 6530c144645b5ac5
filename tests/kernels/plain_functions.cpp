// For each x among the arguments, prints the functions that a new formula may use, each with its
// derivative: on floats, on doubles and on Wide.

#include <cstdio>
#include <cstdlib>
#include <initializer_list>

#include "distributions/common/terms.h"

using namespace probserve::PS_ISA;

double number(Wide x) { return x.to_double(); }

template <class V>
double number(V x) {
  return x[V::width - 1];
}

template <class V>
void print_functions(double at) {
  const Dual<V> x(V(at), 1);
  for (const Dual<V> f : {exp(x), expm1(x), log(x), log1p(x), sqrt(x), log_gamma(x), digamma(x)}) {
    std::printf("%a\n%a\n", number(f.value), number(f.derivative));
  }
}

int main(int count, char** arguments) {
  for (int i = 1; i < count; ++i) {
    const double x = std::strtod(arguments[i], nullptr);
    print_functions<Lanes<float, 4>>(x);
    print_functions<Lanes<double, 2>>(x);
    print_functions<Wide>(x);
  }
}
