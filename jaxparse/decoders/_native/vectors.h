// Vectors as wide as the instruction set's registers, in the notation that GCC and Clang share.
#pragma once

#include <limits>
#include <utility>

#include "problem.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

// The passes are small functions and lambdas that are only fast once they are one loop.
#ifdef JAXPARSE_SANITISED
#define JAXPARSE_FLATTEN  // With a check on every access, that would take minutes to compile.
#else
#define JAXPARSE_FLATTEN __attribute__((flatten))
#endif

namespace jaxparse::INSTRUCTION_SET {

#if defined(__AVX512F__)
constexpr int kLanes = 16;
#elif defined(__AVX2__)
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;  // SSE2 and NEON
#endif

using Floats = float __attribute__((vector_size(4 * kLanes)));
using Ints = int32_t __attribute__((vector_size(4 * kLanes)));  // As a mask, -1 is true.
using Doubles = double __attribute__((vector_size(4 * kLanes)));
using Longs = int64_t __attribute__((vector_size(4 * kLanes)));

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();

constexpr Index padded(Index count) { return (count + kLanes - 1) / kLanes * kLanes; }

inline Floats all(float value) { return value - Floats{}; }

// first, first + 1, ... across the lanes.
inline Ints from(Index first) {
  Ints lanes = {};
  for (int lane = 0; lane < kLanes; ++lane) lanes[lane] = lane;
  return lanes + int32_t(first);
}

typedef float LooseFloats __attribute__((vector_size(4 * kLanes), aligned(4)));
typedef int32_t LooseInts __attribute__((vector_size(4 * kLanes), aligned(4)));
inline Floats load(const float* at) { return *reinterpret_cast<const LooseFloats*>(at); }
inline Ints load(const int32_t* at) { return *reinterpret_cast<const LooseInts*>(at); }
inline void store(float* at, Floats values) { *reinterpret_cast<LooseFloats*>(at) = values; }

// The lanes that are `wanted`, and -inf in the others, whose memory is not touched.
inline Floats load(const float* at, Ints wanted) {
#if defined(__AVX512F__)
  return _mm512_mask_loadu_ps(all(-kInfinity), _mm512_movepi32_mask(__m512i(wanted)), at);
#elif defined(__AVX2__)
  return wanted ? _mm256_maskload_ps(at, __m256i(wanted)) : all(-kInfinity);
#else
  Floats values = {};
  for (int lane = 0; lane < kLanes; ++lane) values[lane] = wanted[lane] ? at[lane] : -kInfinity;
  return values;
#endif
}

inline void store(float* at, Floats values, Ints wanted) {
#if defined(__AVX512F__)
  _mm512_mask_storeu_ps(at, _mm512_movepi32_mask(__m512i(wanted)), values);
#else
  for (int lane = 0; lane < kLanes; ++lane) {
    if (wanted[lane]) at[lane] = values[lane];
  }
#endif
}

inline void prefetch(const float* vector) {
  __builtin_prefetch(vector), __builtin_prefetch(vector + kLanes - 1);
}

template <size_t... lane>
Floats pick(const float* at, Ints offsets, std::index_sequence<lane...>) {
  return Floats{at[offsets[lane]]...};
}

// at[lane * stride] where `wanted`, and -inf elsewhere. Beyond those it may read only at[0].
// Plain loads are faster than the processors' own gather instructions.
inline Floats gather(const float* at, Index stride, Ints wanted) {
  if (stride == 1) return load(at, wanted);
  const Ints offsets = (from(0) & wanted) * int32_t(stride);
  return wanted ? pick(at, offsets, std::make_index_sequence<kLanes>()) : all(-kInfinity);
}

// The reverse. So as not to branch, unwanted lanes go to at[0], which is written last.
inline void scatter(float* at, Index stride, Ints wanted, Floats values) {
  const Ints offsets = (from(0) & wanted) * int32_t(stride);
  if (!wanted[0]) values[0] = *at;
#pragma GCC unroll 16
  for (int lane = kLanes - 1; lane >= 0; --lane) at[offsets[lane]] = values[lane];
}

template <class T>
T larger(T a, T b) {
  return a > b ? a : b;
}

template <class T>
T smaller(T a, T b) {
  return a < b ? a : b;
}

// Combines the lanes, by halves.
template <class Vector, class Combine>
auto across(Vector values, Combine combine) {
  using Scalar = decltype(+values[0]);
  if constexpr (sizeof(Vector) == 2 * sizeof(Scalar)) {
    return combine(Scalar(values[0]), Scalar(values[1]));
  } else {
    typedef Scalar Half __attribute__((vector_size(sizeof(Vector) / 2)));
    Half halves[2];
    __builtin_memcpy(halves, &values, sizeof(Vector));
    return across(Half(combine(halves[0], halves[1])), combine);
  }
}

template <class Vector>
auto lane_sum(Vector values) {
  return across(values, [](auto a, auto b) { return a + b; });
}

inline bool any(Ints mask) {
  return across(mask, [](auto a, auto b) { return a | b; });
}

// 2^x for |x| <= 1/2, to a relative error of 2e-7. It is exactly 1 at 0.
template <class Vector>
Vector exp2_of_fraction(Vector x) {
  const Vector tail = (1.32647272e-3f * x + 9.67151264e-3f) * x + 5.55073374e-2f;
  return ((tail * x + 2.40222421e-1f) * x + 6.93146978e-1f) * x + 1.0f;
}

// e^x for x <= 0. It is exactly 0 below -88, and for -inf and NaN.
inline Floats exp(Floats x) {
  const Floats power = larger(x * 1.44269504f, all(-127));
  // Adding this leaves the nearest integer, with the exponent's bias, in the low bits.
  constexpr float kRounder = 0x1.8p23f + 127;
  const Floats rounded = power + kRounder;
  const Floats whole = Floats((Ints(rounded) & 0xff) << 23);
  return whole * exp2_of_fraction(power - (rounded - kRounder));
}

// The same with the range of a double, though no more digits.
inline Doubles exp(Doubles x) {
  constexpr double kRounder = 0x1.8p52 + 1023;
  const Doubles power = larger(x * 1.4426950408889634, Doubles{} - 1023);
  const Doubles rounded = power + kRounder;
  const Doubles whole = Doubles((Longs(rounded) & 0x7ff) << 52);
  return whole * exp2_of_fraction(power - (rounded - kRounder));
}

// log x for finite x >= 1, as k log 2 + 2 artanh((m - 1) / (m + 1)) with x = 2^k m and m near 1.
inline Floats log(Floats x) {
  const Ints k = (Ints(x) - Ints(all(0.70710678f))) >> 23;
  const Floats m = Floats(Ints(x) - k * (1 << 23));
  const Floats z = (m - 1) / (m + 1), square = z * z;
  const Floats series = ((square * (2.0f / 7) + 2.0f / 5) * square + 2.0f / 3) * square + 2;
  return __builtin_convertvector(k, Floats) * 0.69314718f + z * series;
}

}  // namespace jaxparse::INSTRUCTION_SET
