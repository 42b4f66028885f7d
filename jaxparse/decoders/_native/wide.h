// Real numbers whose range has no practical limit, for sums that a double cannot hold.
#pragma once

#include <cmath>

#include "vectors.h"

namespace jaxparse::INSTRUCTION_SET {

// mantissa * e^(256 level). Ordinary numbers have level 0, so that a mask such as -1e9, which
// goes into the level, rounds nothing away from the scores that it is multiplied with.
class Wide {
 public:
  Wide(double value = 0) : Wide(value, 0) {}

  static Wide exp(double x) {
    if (x == -kInfinity) return 0;
    const double level = std::round(x / 256);
    return {std::exp(x - 256 * level), level};
  }

  friend double log(Wide x) { return std::log(x.mantissa_) + 256 * x.level_; }
  explicit operator double() const { return mantissa_ * std::exp(256 * smaller(level_, 2.0)); }

  friend Wide operator*(Wide a, Wide b) { return {a.mantissa_ * b.mantissa_, a.level_ + b.level_}; }
  friend Wide operator/(Wide a, Wide b) { return {a.mantissa_ / b.mantissa_, a.level_ - b.level_}; }
  friend Wide operator-(Wide a, Wide b) { return a + Wide(-b.mantissa_, b.level_); }
  friend Wide operator+(Wide a, Wide b) {
    if (a.level_ < b.level_) std::swap(a, b);
    if (a.level_ == b.level_) return {a.mantissa_ + b.mantissa_, a.level_};
    return a.level_ - b.level_ == 1 ? Wide(a.mantissa_ + b.mantissa_ / kLevel, a.level_) : a;
  }
  Wide& operator+=(Wide other) { return *this = *this + other; }

 private:
  static constexpr double kLevel = 1.5114276650041035e111, kHalfLevel = 3.887708405994595e55;

  Wide(double mantissa, double level) : mantissa_(mantissa), level_(level) {
    const double size = std::abs(mantissa);
    if (size > kHalfLevel) {
      mantissa_ /= kLevel, level_ += 1;
    } else if (size < 1 / kHalfLevel) {
      mantissa_ *= kLevel, level_ = size == 0 ? -kInfinity : level - 1;
    }
  }

  double mantissa_, level_;
};

inline Wide lane_sum(Wide value) { return value; }

}  // namespace jaxparse::INSTRUCTION_SET
