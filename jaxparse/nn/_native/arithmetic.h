// The vector arithmetic that the network needs beyond the decoders'.
#pragma once

#include "decoders/_native/vectors.h"

namespace jaxparse::INSTRUCTION_SET {

// The first `count` lanes, for the end of a row. The others read as zero.
inline Floats load_first(Index count, const float* at) {
  if (count >= kLanes) return load(at);
  const Ints wanted = from(0) < int32_t(count);
  return wanted ? load(at, wanted) : Floats{};
}

inline void store_first(Index count, float* at, Floats values) {
  count >= kLanes ? store(at, values) : store(at, values, from(0) < int32_t(count));
}

// Spelled out for AVX2, where compilers fuse some chains of sums and not others.
inline Floats multiply_add(float a, Floats b, Floats sums) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  return _mm256_fmadd_ps(all(a), b, sums);
#else
  return a * b + sums;
#endif
}

using Halves = uint16_t __attribute__((vector_size(sizeof(Ints))));

// Unsigned bytes times signed bytes, with each two neighbouring products added.
inline Halves multiply_bytes(Ints a, Ints b) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  return Halves(_mm256_maddubs_epi16(__m256i(a), __m256i(b)));
#else
  using Shorts = int16_t __attribute__((vector_size(sizeof(Ints))));
  const Halves even = Halves(Shorts(Halves(b) << 8) >> 8), odd = Halves(Shorts(b) >> 8);
  return (Halves(a) & 0xff) * even + (Halves(a) >> 8) * odd;
#endif
}

// The sum of each lane's two halves, which are signed.
inline Ints add_halves(Halves halves) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  return Ints(_mm256_madd_epi16(__m256i(halves), _mm256_set1_epi16(1)));
#else
  using Words = uint32_t __attribute__((vector_size(sizeof(Ints))));
  return (Ints(Words(halves) << 16) >> 16) + (Ints(halves) >> 16);
#endif
}

// To an absolute error of 2e-7. NaN stays NaN.
inline Floats tanh(Floats x) {
  const Floats e = exp(2 * smaller(x, -x));
  const Floats magnitude = (1 - e) / (1 + e);
  return x > 0 ? magnitude : x < 0 ? -magnitude : x;
}

inline Floats sigmoid(Floats x) { return 0.5f * tanh(0.5f * x) + 0.5f; }

}  // namespace jaxparse::INSTRUCTION_SET
