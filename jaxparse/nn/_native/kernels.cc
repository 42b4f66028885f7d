// Does one share of a call. Compiled once for each instruction set, which names the namespace.

#include "dense.h"
#include "lstm.h"
#include "parts.h"
#include "update.h"

namespace jaxparse::INSTRUCTION_SET {

// AVX-512 has no code of its own for int8, and leaves it to AVX2.
constexpr bool kHasInt8 = kLanes < 16;

void run(const Dense& problem, Share share) {
  const Range columns = share.of_columns(problem.matrix.columns);
  kHasInt8&& problem.matrix.words ? dense<Int8Product>(problem, columns)
                                  : dense<FloatProduct>(problem, columns);
}

void run(const Outer& problem, Share share) {
  outer(problem, share.of_columns(problem.right_size));
}

void run(const Forward& lstm, Share share) {
  kHasInt8&& lstm.recurrent.words ? forward<Int8Product>(lstm, share)
                                  : forward<FloatProduct>(lstm, share);
}

void run(const Backward& lstm, Share share) { backward(lstm, share); }

void run(const PartMlp& mlp, Share share) {
  const Index roles = mlp.factors.size();
  (roles == 2 ? mlp_scores<2> : roles == 3 ? mlp_scores<3> : mlp_scores<4>)(mlp, share);
}

void run(const Features& features, Share share) {
  if (features.width > 1 || features.seen.values) return sum_rows_of_weights(features, share);
  const Index letters = features.terms.size();
  (letters == 2 ? sum_weights<2> : letters == 3 ? sum_weights<3> : sum_weights<4>)(features, share);
}

void run(const Squares& problem, Share share) {
  add_squares(problem, share.of_columns(problem.size), *problem.total);
}

void run(const Update& problem, Share share) {
  const auto by_rule = problem.moments[1] ? update<2> : problem.moments[0] ? update<1> : update<0>;
  by_rule(problem, share.of_columns(problem.size));
}

}  // namespace jaxparse::INSTRUCTION_SET
