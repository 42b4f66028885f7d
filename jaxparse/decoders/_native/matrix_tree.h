// Sums over non-projective trees, by the matrix-tree theorem in O(n^3).
//
// As in _scan/matrix_tree.py, words are eliminated from the last to the first with sums and
// products only, so that peaked scores cancel nothing. With w the weights among positions 0..k,
//
//   pivot[k] = sum over h < k of w[h, k]
//   w[h, d] += w[h, k] / pivot[k] * w[k, d]     for h, d < k
//
// and the partition function is the product of the pivots. For one root, the root drops out of
// every pivot but the last. The same code runs on vectors of doubles, and on `Wide` numbers for the
// rare sentence whose partition function is too small for those.
#pragma once

#include <type_traits>

#include "sentence.h"
#include "wide.h"

namespace jaxparse::INSTRUCTION_SET {

template <class Number>
class MatrixTree {
  static constexpr bool kIsDouble = std::is_same_v<Number, double>;
  using Pack = std::conditional_t<kIsDouble, Doubles, Number>;
  static constexpr Index kPack = sizeof(Pack) / sizeof(Number);

 public:
  // `last` is a child of the root in some tree. Eliminating it last keeps every pivot above 0.
  MatrixTree(Sentence& sentence, Index last)
      : sentence_(sentence), n_(sentence.n), stride_(sentence.stride), last_(last) {
    const double cells = double(n_ + 1) * stride_;
    arcs_ = sentence.memory.array<Number>(3 * cells + 4 * stride_);
    weights_ = arcs_ + Index(cells), gradient_ = weights_ + Index(cells);
    pivots_ = gradient_ + Index(cells), row_ = pivots_ + stride_, column_ = row_ + stride_;
    best_ = sentence.memory.filled<double>(stride_, 0);
    exponentiate();
  }

  // Gives the sentence its results, unless a double could not hold them.
  bool solve() {
    const double log_total = eliminate();
    // Weights are at most 1, so what underflowed is negligible unless the total is as small.
    if (kIsDouble && !(std::abs(log_total) < 500)) return false;
    double offset = root_offset_;
    for (Index d = 1; d <= n_; ++d) offset += best_[d];
    sentence_.total = float(log_total + offset);
    if (!sentence_.marginals[kArcs] && !sentence_.entropy) return true;

    differentiate();
    const auto probability = [&](Index h, Index d) {
      const Index at = swapped(h) * stride_ + swapped(d);
      return larger(double(arcs_[at] * gradient_[at]), 0.0);
    };
    if (sentence_.marginals[kArcs]) sentence_.give_arc_marginals(probability);
    if (sentence_.entropy) {
      double entropy = log_total;
      for (Index h = 0; h <= n_; ++h) {
        for (Index d = 1; d <= n_; ++d) {
          if (const double p = probability(h, d); p > 0) entropy -= p * (score(h, d) - best_[d]);
        }
      }
      *sentence_.entropy = float(larger(entropy, 0.0));
    }
    return true;
  }

 private:
  Index swapped(Index word) const { return word == 1 ? last_ : word == last_ ? 1 : word; }
  bool in_pivot(Index h, Index k) const { return h > 0 || k == 1 || !sentence_.single_root; }
  double score(Index h, Index d) const { return sentence_.arc(h, d) - (h ? 0 : root_offset_); }
  static Pack* packs(Number* row) { return reinterpret_cast<Pack*>(row); }

  // Every tree has one arc into each word and, for one root, one arc out of the root. So those
  // can be lowered by their best, to the weight 1.
  void exponentiate() {
    if (sentence_.single_root)
      root_offset_ = *std::max_element(sentence_.arcs, sentence_.arcs + n_ + 1);
    for (Index d = 1; d <= n_; ++d) best_[d] = score(0, d);
    for (Index h = 1; h <= n_; ++h) {
      const float* const scores = sentence_.arcs + h * stride_;
      for (Index d = 0; d < stride_; ++d) best_[d] = larger<double>(scores[d], best_[d]);
    }
    for (Index h = 0; h <= n_; ++h) {
      Number* const row = arcs_ + swapped(h) * stride_;
      const float* const scores = sentence_.arcs + h * stride_;
      const double offset = h ? 0 : root_offset_;
      if constexpr (kIsDouble) {
        for (Index d = 0; d < stride_; ++d) row[d] = scores[d] - offset - best_[d];
        for (Index d = 0; d < stride_ / kPack; ++d) packs(row)[d] = exp(packs(row)[d]);
      } else {
        for (Index d = 0; d < stride_; ++d) {
          row[d] = Wide::exp(scores[d]) / Wide::exp(offset) / Wide::exp(best_[d]);
        }
      }
      std::swap(row[1], row[last_]);
    }
  }

  // Copies out word k's arcs among the positions that remain: w[k, d] and w[h, k] / pivot[k].
  // The row ends in zeros, so that whole packs can be used. Returns their number.
  Index isolate(Index k) {
    const Index count = (k + kPack - 1) / kPack;
    const Number inverse = Number(1) / pivots_[k];
    for (Index d = 0; d < count * kPack; ++d)
      row_[d] = d < k ? weights_[k * stride_ + d] : Number(0);
    for (Index h = 0; h < k; ++h) column_[h] = weights_[h * stride_ + k] * inverse;
    return count;
  }

  // The log of the partition function.
  double eliminate() {
    std::copy_n(arcs_, (n_ + 1) * stride_, weights_);
    Wide total = 1;
    for (Index k = n_; k >= 1; --k) {
      Number pivot = 0;
      for (Index h = !in_pivot(0, k); h < k; ++h) pivot += weights_[h * stride_ + k];
      pivots_[k] = pivot;
      // A pivot this small has lost digits. It can hide in the total beside a huge last one.
      if constexpr (kIsDouble) {
        if (!(pivot > 1e-100 && pivot < 1e100)) return -kInfinity;
      }
      total = total * pivot;
      const Index count = isolate(k);
      const Pack* const out_of = packs(row_);
      for (Index h = 0; h < k; ++h) {
        const Number into = column_[h];
        Pack* const weights = packs(weights_ + h * stride_);
        for (Index d = 0; d < count; ++d) weights[d] += into * out_of[d];
      }
    }
    return log(total);
  }

  // The gradient of that log with respect to each weight, by undoing the elimination word by word.
  // Times its weight, every term here is a probability, so the one subtraction does no harm.
  void differentiate() {
    std::fill_n(gradient_, (n_ + 1) * stride_, Number(0));
    for (Index k = 1; k <= n_; ++k) {
      const Index count = isolate(k);
      const Pack* const out_of = packs(row_);
      Pack* const of_row = packs(gradient_ + k * stride_);
      Number children = 0;
      for (Index h = 0; h < k; ++h) {
        const Number into = column_[h];
        const Pack* const gradient = packs(gradient_ + h * stride_);
        Pack by_way_of_k = {};
        for (Index d = 0; d < count; ++d) {
          of_row[d] += into * gradient[d];
          by_way_of_k += gradient[d] * out_of[d];
        }
        column_[h] = lane_sum(by_way_of_k);
        children += into * column_[h];
      }
      const Number inverse = Number(1) / pivots_[k], of_pivot = Number(1) - children;
      for (Index h = 0; h < k; ++h) {
        gradient_[h * stride_ + k] =
            (in_pivot(h, k) ? column_[h] + of_pivot : column_[h]) * inverse;
      }
    }
  }

  Sentence& sentence_;
  const Index n_, stride_, last_;
  Number *arcs_, *weights_, *gradient_;  // [h, d], with the words 1 and `last_` swapped
  Number *pivots_, *row_, *column_;
  double* best_;
  double root_offset_ = 0;
};

}  // namespace jaxparse::INSTRUCTION_SET
