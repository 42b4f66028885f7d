// An optimiser's step, in one pass over the weights. Optax's, in _training/optimizer.py, defines
// it.
#pragma once

#include "arithmetic.h"
#include "problems.h"

namespace jaxparse::INSTRUCTION_SET {

// Optax's defaults.
constexpr float kAdamEpsilon = 1e-8f, kAdagradEpsilon = 1e-7f;

inline Floats square_root(Floats x) {
  for (int lane = 0; lane < kLanes; ++lane) x[lane] = __builtin_sqrtf(x[lane]);
  return x;
}

inline void add_squares(const Squares& problem, Range range, double& total) {
  constexpr Index kRun = 1024;  // Longer sums in float32 would lose their small terms.
  for (Index begin = range.begin; begin < range.end; begin += kRun) {
    const Index end = std::min(range.end, begin + kRun);
    Floats sums = {};
    for (Index at = begin; at < end; at += kLanes) {
      const Floats values = load_first(end - at, problem.values + at);
      sums += values * values;
    }
    for (int lane = 0; lane < kLanes; ++lane) total += sums[lane];
  }
}

// Adam has two moments, Adagrad one and plain descent none.
template <int kMoments>
void update(const Update problem, Range range) {
  const Update::Settings settings = *problem.settings;
  const float rate = kMoments == 2 ? settings.rate / settings.first.correction : settings.rate;
  const float unbias = 1 / settings.second.correction;
  for (Index at = range.begin; at < range.end; at += kLanes) {
    const Index left = range.end - at;
    const auto blend = [&](float* mean, Floats newest, float share) {
      const Floats blended = share * newest + (1 - share) * load_first(left, mean + at);
      store_first(left, mean + at, blended);
      return blended;
    };
    Floats step = settings.scale * load_first(left, problem.gradient + at);
    Floats weights = load_first(left, problem.weights + at);
    // Without momentum, what a batch has not used stays as it is: most of a sparse model.
    if (kMoments == 2 || any(step != 0)) {
      if constexpr (kMoments == 2) {
        const Floats squares = blend(problem.moments[1], step * step, settings.second.share);
        step = blend(problem.moments[0], step, settings.first.share);
        step /= square_root(squares * unbias) + kAdamEpsilon;
      } else if constexpr (kMoments == 1) {
        const Floats squares = load_first(left, problem.moments[0] + at) + step * step;
        store_first(left, problem.moments[0] + at, squares);
        step /= square_root(squares + kAdagradEpsilon);
      }
      weights -= rate * step;
      store_first(left, problem.weights + at, weights);
    }
    if (problem.average) blend(problem.average, weights, settings.average_share);
  }
}

}  // namespace jaxparse::INSTRUCTION_SET
