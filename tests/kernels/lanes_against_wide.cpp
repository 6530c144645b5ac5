// Draws inputs from the whole range of each dtype. Wherever Lanes keep an element from the retry,
// Wide must agree with them. Prints each element where it does not, and then how many were kept.

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <limits>
#include <random>
#include <string>
#include <vector>

#include "distributions/beta.h"
#include "distributions/binomial.h"
#include "distributions/dirichlet.h"
#include "distributions/exponential.h"
#include "distributions/gamma.h"
#include "distributions/generalized_extreme_value.h"
#include "distributions/generalized_negative_binomial.h"
#include "distributions/generalized_pareto.h"
#include "distributions/lognormal.h"
#include "distributions/negative_binomial.h"
#include "distributions/normal.h"
#include "distributions/poisson.h"
#include "distributions/student_t.h"
#include "distributions/uniform.h"
#include "distributions/weibull.h"
#include "families/common/evaluate.h"
#include "families/common/evaluate_vector.h"

using namespace probserve;
using namespace probserve::PS_ISA;
using Numbers = std::vector<Wide>;

std::mt19937_64 generator;
double uniform(double low, double high) {
  return std::uniform_real_distribution(low, high)(generator);
}

// A letter names each domain: real, positive, nonnegative (z), count, or a fraction in (0, 1].
template <class T>
T draw(char domain) {
  using Facts = std::numeric_limits<T>;
  const double least = Facts::min_exponent - Facts::digits, most = Facts::max_exponent - 0.01;
  const double exponents[] = {uniform(least, most),       uniform(least, most),     uniform(-6, 6),
                              uniform(least, least + 80), uniform(most - 30, most), 0};
  const T size = std::exp2(exponents[generator() % std::size(exponents)]);
  if (domain == 'f') return size > 1 ? std::max<T>(1 - 1 / size, Facts::min()) : size;
  if (domain != 'p' && generator() % 6 == 0) return 0;
  return domain == 'c' ? std::ceil(size) : domain == 'r' && generator() % 2 ? -size : size;
}

template <class V>
V as_lanes(Wide number) {
  if constexpr (V::is_wide) {
    return number;
  } else {
    return number.to_double();
  }
}

Wide as_wide(Wide number) { return number; }
template <class T>
Wide as_wide(Lanes<T, 1> number) {
  return number.raw;
}

// One sample of two components.
template <class V>
struct PairCursor : ForgetfulCursor {
  const Numbers& inputs;
  Numbers& outputs;
  int component_count = 2;

  V sample(int j) const { return as_lanes<V>(inputs[j]); }
  V parameter(int j) const { return as_lanes<V>(inputs[2 + j]); }
  auto component(const Dirichlet<V>& formula, int j) const {
    return formula.component(parameter(j));
  }
  V sum(std::function<V(int)> term) const { return term(0) + term(1); }
  void store_gradients(int j, V by_sample, V by_parameter) const {
    outputs[1 + j] = as_wide(by_sample);
    outputs[3 + j] = as_wide(by_parameter);
  }
};

// The value and each gradient, or nothing for an element that must run again.
template <template <class> class Distribution, class V>
Numbers evaluate(const Numbers& inputs, double weight, bool is_log) {
  const Options options = {is_log, false, false, 0};
  Numbers outputs(1 + inputs.size());
  const auto finish = [&](const auto& outcome) {
    outputs[0] = as_wide(outcome.value);
    return outcome.retry_lanes && !V::is_wide ? Numbers() : outputs;
  };
  if constexpr (has_components<Distribution<V>>) {
    const PairCursor<V> cursor{{}, inputs, outputs};
    const VectorEvaluator<Distribution, V> evaluator(cursor);
    return finish(evaluator.template evaluate<true>(cursor, weight, options));
  } else {
    const auto input = [&](int i) { return as_lanes<V>(inputs[1 + i]); };
    const auto outcome =
        make_evaluator<Evaluator<Distribution, V>>({}, input).template evaluate<true>(
            input(-1), weight, options);
    for (size_t i = 0; i < inputs.size(); ++i) outputs[1 + i] = as_wide(outcome.gradients[i]);
    return finish(outcome);
  }
}

// |f| + sum |v df/dv| for each output, as in docs/accuracy.md.
template <template <class> class Distribution>
Numbers scales(const Numbers& inputs, double weight, bool is_log) {
  constexpr double step = 0x1p-36;
  const Numbers outputs = evaluate<Distribution, Wide>(inputs, weight, is_log);
  Numbers found;
  for (const Wide output : outputs) found.push_back(abs(output));
  for (size_t i = 0; i < inputs.size(); ++i) {
    Numbers moved = inputs;
    moved[i] = moved[i] * (1 - step);
    moved = evaluate<Distribution, Wide>(moved, weight, is_log);
    for (size_t k = 0; k < found.size(); ++k) {
      const Wide change = abs(moved[k] - outputs[k]);
      if (any(is_finite(change))) found[k] = found[k] + change / step;
    }
  }
  return found;
}

template <class T>
bool agrees(Wide got, Wide want, Wide scale) {
  using Facts = std::numeric_limits<T>;
  const double allowed = -std::log(Facts::denorm_min());
  const Wide bound = allowed * (scale * Facts::epsilon() + Facts::min());
  if (!any(is_finite(want))) return any((got == want) | (is_nan(got) & is_nan(want)));
  if (any(abs(got) == infinity())) return any(select(got > 0, want, -want) + bound >= Facts::max());
  return any(abs(got - want) <= bound);
}

template <template <class> class Distribution, class T>
int count_kept(const char* name, std::string domains, int draws) {
  int kept = 0;
  for (int turn = 0; turn < draws; ++turn) {
    Numbers inputs;
    for (const char domain : domains) inputs.push_back(draw<T>(domain));
    if (domains == "rrr" && any(inputs[1] >= inputs[2])) continue;  // low and high
    if (domains == "zzpp") {
      inputs[0] = turn % 5 ? draw<T>('f') : 0;
      inputs[1] = T(1 - inputs[0].to_double());
    }
    const bool is_log = turn % 2;
    const double weights[] = {1, -3, 0x1p-20, 0x1p20}, weight = weights[generator() % 4];
    const Numbers got = evaluate<Distribution, Lanes<T, 1>>(inputs, weight, is_log);
    if (got.empty()) continue;
    ++kept;
    const Numbers want = evaluate<Distribution, Wide>(inputs, weight, is_log);
    const Numbers of_logs = evaluate<Distribution, Wide>(inputs, weight, true);
    const Numbers log_scales = scales<Distribution>(inputs, weight, true);
    const Numbers scale = scales<Distribution>(inputs, weight, is_log);
    for (size_t k = 0; k < got.size(); ++k) {
      const Wide of_log = is_log ? Wide(k == 0) : times(abs(want[k]), 1 + log_scales[0]);
      // An infinite density times a partial that is lost in rounding may be anything.
      if (!is_log && any(want[0] == infinity()) && agrees<T>(0, of_logs[k], log_scales[k]))
        continue;
      if (agrees<T>(got[k], want[k], scale[k] + of_log)) continue;
      std::printf("%s float%zu is_log=%d weight=%g output %zu: %g, not %g, at", name, 8 * sizeof(T),
                  is_log, weight, k, got[k].to_double(), want[k].to_double());
      for (const Wide input : inputs) std::printf(" %.9g", input.to_double());
      std::printf("\n");
    }
  }
  return kept;
}

template <template <class> class Distribution>
int count_kept(const char* name, const char* domains, int draws) {
  return std::min(count_kept<Distribution, float>(name, domains, draws),
                  count_kept<Distribution, double>(name, domains, draws));
}

int main(int, char** arguments) {
  const int draws = std::atoi(arguments[1]);
  std::printf(
      "%d\n",
      std::min(
          {count_kept<Uniform>("uniform", "rrr", draws), count_kept<Normal>("normal", "rrp", draws),
           count_kept<Gamma>("gamma", "zpp", draws),
           count_kept<Exponential>("exponential", "zp", draws),
           count_kept<Poisson>("poisson", "cz", draws),
           count_kept<ExposedPoisson>("exposed_poisson", "czz", draws),
           count_kept<NegativeBinomial>("negative_binomial", "cpf", draws),
           count_kept<GeneralizedNegativeBinomial>("generalized", "czz", draws),
           count_kept<ExposedGeneralizedNegativeBinomial>("exposed_generalized", "czzz", draws),
           count_kept<Lognormal>("lognormal", "zrp", 3 * draws),
           count_kept<Weibull>("weibull", "zpp", 3 * draws),
           count_kept<Beta>("beta", "fpp", 3 * draws),
           count_kept<Binomial>("binomial", "cfc", 3 * draws),
           count_kept<StudentT>("student_t", "rprp", 3 * draws),
           count_kept<GeneralizedPareto>("generalized_pareto", "zrpr", 3 * draws),
           count_kept<GeneralizedExtremeValue>("generalized_extreme_value", "rrpr", 3 * draws),
           count_kept<Dirichlet>("dirichlet", "zzpp", draws)}));
}
