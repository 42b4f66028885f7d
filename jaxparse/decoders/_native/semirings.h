// The two semirings. Both multiply by adding scores, so their one is 0 and their zero is -inf.
#pragma once

#include "vectors.h"

namespace jaxparse::INSTRUCTION_SET {

// value = peak + log(mass). The pieces give each option's share exactly, even where the scores
// are so large that the value has rounded the mass away.
struct Sum {
  Floats value, peak, mass;
};

// A marginal is the score of the best tree with a part, less that of the best tree of all.
struct Max {
  static constexpr float kNever = -kInfinity, kAlways = 0;

  template <class Options>
  static Sum sum(Options for_each_option, Floats*) {
    Floats largest = all(-kInfinity);
    for_each_option([&](Floats option) { largest = larger(largest, option); });
    return {largest, largest == -kInfinity ? all(0) : largest, all(1)};
  }

  static Floats per_mass(Floats marginal, Floats) { return marginal; }
  static Floats share(Floats marginal_per_mass, Floats lead) { return marginal_per_mass + lead; }

  template <class T>
  static T merge(T a, T b) {
    return larger(a, b);
  }
};

// A marginal is the probability of a part.
struct Log {
  static constexpr float kNever = 0, kAlways = 1;

  template <class Options>
  static Sum sum(Options for_each_option, Floats* kept) {
    Floats largest = all(-kInfinity), mass = {}, *end = kept;
    for_each_option([&](Floats option) { largest = larger(largest, *end++ = option); });
    const Floats peak = largest == -kInfinity ? all(0) : largest;
    for (; kept != end; ++kept) mass += exp(*kept - peak);
    mass = larger(mass, all(1));
    return {largest + log(mass), peak, mass};
  }

  static Floats per_mass(Floats marginal, Floats mass) { return marginal / mass; }
  static Floats share(Floats marginal_per_mass, Floats lead) {
    return marginal_per_mass * exp(lead);
  }

  template <class T>
  static T merge(T a, T b) {
    return a + b;
  }
};

}  // namespace jaxparse::INSTRUCTION_SET
