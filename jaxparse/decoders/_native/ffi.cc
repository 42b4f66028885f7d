// The library's entry points: the XLA custom call, and the choice of instruction set.

#include "xla/ffi/api/ffi.h"

#include <algorithm>
#include <atomic>
#include <memory>
#include <numeric>
#include <string>
#include <vector>

#include "problem.h"

#define JAXPARSE_EXPORT extern "C" __attribute__((visibility("default")))

namespace jaxparse {
namespace {

namespace ffi = xla::ffi;

struct InstructionSet {
  const char* name;
  void (*solve)(const Problem&, Index);
};

// Those that this processor has, the best last.
const std::vector<InstructionSet>& instruction_sets() {
  static const auto sets = [] {
    std::vector<InstructionSet> found = {{"baseline", baseline::solve}};
#ifdef JAXPARSE_X86
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
      found.push_back({"avx2", avx2::solve});
      if (__builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
        found.push_back({"avx512", avx512::solve});
      }
    }
#endif
    return found;
  }();
  return sets;
}

std::atomic<size_t> chosen_set = 0;

// A batch, from which threads take one sentence at a time. The last to finish one ends the call,
// so nothing waits on the pool from inside it, nor for a thread that woke too late to help.
class Batch {
 public:
  Batch(const Problem& problem, Index count) : problem_(problem), order_(count), done_(count) {
    std::iota(order_.begin(), order_.end(), 0);
    // The longest first, so that no thread is left with a long one at the end.
    const auto longer = [&](Index a, Index b) { return problem.lengths[a] > problem.lengths[b]; };
    if (!std::is_sorted(order_.begin(), order_.end(), longer)) {
      std::sort(order_.begin(), order_.end(), longer);
    }
  }

  ffi::Future future() const { return ffi::Future(done_); }

  // How many threads the work repays. Waking one costs about as much as 10^5 splits.
  Index useful_threads() const {
    const bool higher_order = problem_.tables[kSiblings].data ||
                              problem_.tables[kGrandparents].data ||
                              problem_.tables[kGrandSiblings].data;
    double splits = 0;
    for (Index sentence : order_) {
      const double n = std::clamp<Index>(problem_.lengths[sentence], 0, problem_.size);
      splits += n * n * (n + 40) * (higher_order ? 4 : 0.5) * (problem_.maximise ? 1 : 4);
    }
    return Index(std::min(1 + splits / 4e5, double(order_.size())));
  }

  void work() {
    for (size_t next; (next = taken_++) < order_.size();) {
      try {
        solve_(problem_, order_[next]);
        done_.CountDown();
      } catch (const std::bad_alloc&) {
        done_.CountDown(out_of_memory(problem_.lengths[order_[next]]));
      }
    }
  }

 private:
  static ffi::Error out_of_memory(Index words) {
    return {ffi::ErrorCode::kResourceExhausted,
            "Out of memory for the chart of a sentence of " + std::to_string(words) + " words"};
  }

  const Problem problem_;
  void (*const solve_)(const Problem&, Index) = instruction_sets()[chosen_set].solve;
  std::vector<Index> order_;
  std::atomic<size_t> taken_ = 0;
  ffi::CountDownPromise done_;
};

using Floats = ffi::Buffer<ffi::F32>;
using Ints = ffi::Buffer<ffi::S32>;

// What is absent comes as an empty array.
template <class T, class Buffer>
Batched<T> batched(const Buffer& buffer) {
  const Index count = buffer.element_count();
  return count ? Batched<T>{buffer.typed_data(), count / Index(buffer.dimensions()[0])}
               : Batched<T>{};
}

ffi::Future solve(ffi::ThreadPool pool, bool projective, bool single_root, bool maximise,
                  Ints lengths, Ints candidates, Floats noise, Floats arcs, Floats siblings,
                  Floats grandparents, Floats grand_siblings, ffi::Result<Floats> total,
                  ffi::Result<Ints> heads, ffi::Result<Floats> tree_scores,
                  ffi::Result<Floats> entropy, ffi::Result<Floats> of_arcs,
                  ffi::Result<Floats> of_siblings, ffi::Result<Floats> of_grandparents,
                  ffi::Result<Floats> of_grand_siblings) {
  const auto in = batched<const float, Floats>;
  const auto out = batched<float, Floats>;
  const Problem problem = {
      projective,
      single_root,
      maximise,
      Index(arcs.dimensions()[1]),
      lengths.typed_data(),
      batched<const int32_t>(candidates),
      {in(arcs), in(siblings), in(grandparents), in(grand_siblings)},
      in(noise),
      total->typed_data(),
      batched<int32_t>(*heads),
      out(*tree_scores),
      {out(*of_arcs), out(*of_siblings), out(*of_grandparents), out(*of_grand_siblings)},
      out(*entropy),
  };
  ffi::Promise at_once;
  if (lengths.element_count() == 0) {
    ffi::Future future(at_once);
    at_once.SetAvailable();
    return future;
  }
  const auto batch = std::make_shared<Batch>(problem, lengths.element_count());
  ffi::Future future = batch->future();
  const Index threads = std::min<Index>(batch->useful_threads(), pool.num_threads());
  for (Index helper = 1; helper < threads; ++helper) pool.Schedule([batch] { batch->work(); });
  batch->work();
  return future;
}

XLA_FFI_DEFINE_HANDLER(kSolve, solve,
                       ffi::Ffi::Bind()
                           .Ctx<ffi::ThreadPool>()
                           .Attr<bool>("projective")
                           .Attr<bool>("single_root")
                           .Attr<bool>("maximise")
                           .Arg<Ints>()    // lengths
                           .Arg<Ints>()    // candidates
                           .Arg<Floats>()  // noise
                           .Arg<Floats>()  // the four tables
                           .Arg<Floats>()
                           .Arg<Floats>()
                           .Arg<Floats>()
                           .Ret<Floats>()  // total
                           .Ret<Ints>()    // heads
                           .Ret<Floats>()  // their scores
                           .Ret<Floats>()  // entropy
                           .Ret<Floats>()  // the four tables' marginals
                           .Ret<Floats>()
                           .Ret<Floats>()
                           .Ret<Floats>());

}  // namespace

// The number goes up when the arguments change, so that a library from other sources is refused.
JAXPARSE_EXPORT XLA_FFI_Error* jaxparse_solve_1(XLA_FFI_CallFrame* frame) { return kSolve(frame); }

// The names of this processor's instruction sets, each with a space after it.
JAXPARSE_EXPORT const char* jaxparse_instruction_sets() {
  static const std::string names = [] {
    std::string joined;
    for (const InstructionSet& set : instruction_sets()) joined += set.name + std::string(" ");
    return joined;
  }();
  return names.c_str();
}

JAXPARSE_EXPORT void jaxparse_use_instruction_set(size_t index) {
  chosen_set = std::min(index, instruction_sets().size() - 1);
}

}  // namespace jaxparse
