// The decoders' XLA call, and the entry points that choose the instruction set.

#include <numeric>
#include <string>
#include <vector>

#include "dispatch.h"

#ifdef JAXPARSE_HAS_AMX
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace jaxparse {
namespace {

[[maybe_unused]] InstructionSet best_with_avx512() {
#ifdef JAXPARSE_HAS_AMX
  if (!__builtin_cpu_supports("avx512bf16")) return kAvx512;
  constexpr unsigned kWanted = bit_AMX_TILE | bit_AMX_INT8 | bit_AMX_BF16;
  constexpr int kRequestPermission = 0x1023, kTileData = 18;
  unsigned unused, features;
  const bool has_amx = __get_cpuid_count(7, 0, &unused, &unused, &unused, &features) &&
                       (features & kWanted) == kWanted;
  // Linux lets a process use AMX once it has asked.
  return has_amx && syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0 ? kAmx
                                                                                : kAvx512Bf16;
#else
  return kAvx512;
#endif
}

InstructionSet best_instruction_set() {
#ifdef JAXPARSE_X86
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    const bool wide = __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    return wide ? best_with_avx512() : kAvx2;
  }
#endif
  return kBaseline;
}

// The longest first, so that no thread is left with a long one at the end.
std::vector<Index> sentences_in_order(const Problem& problem, Index count) {
  std::vector<Index> order(count);
  std::iota(order.begin(), order.end(), 0);
  const auto longer = [&](Index a, Index b) { return problem.lengths[a] > problem.lengths[b]; };
  if (!std::is_sorted(order.begin(), order.end(), longer)) {
    std::sort(order.begin(), order.end(), longer);
  }
  return order;
}

// How many threads the work repays. Waking one costs about as much as 10^5 splits.
double useful_threads(const Problem& problem, Index count) {
  const bool higher_order = problem.tables[kSiblings].data || problem.tables[kGrandparents].data ||
                            problem.tables[kGrandSiblings].data;
  double splits = 0;
  for (Index sentence = 0; sentence < count; ++sentence) {
    const double n = std::clamp<Index>(problem.lengths[sentence], 0, problem.size);
    splits += n * n * (n + 40) * (higher_order ? 4 : 0.5) * (problem.maximise ? 1 : 4);
  }
  return std::min(1 + splits / 4e5, double(count));
}

ffi::Error solve_sentence(InstructionSet set, const Problem& problem, Index sentence) try {
  JAXPARSE_CALL(set, solve(problem, sentence));
  return ffi::Error::Success();
} catch (const std::bad_alloc&) {
  const std::string words = std::to_string(problem.lengths[sentence]);
  return {ffi::ErrorCode::kResourceExhausted,
          "Out of memory for the chart of a sentence of " + words + " words"};
}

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
  const Index count = lengths.element_count();
  return Tasks::run(pool, Tasks::threads(pool, useful_threads(problem, count)), count,
                    [problem, order = sentences_in_order(problem, count), set = chosen_set.load()](
                        Index task) { return solve_sentence(set, problem, order[task]); });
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

// The names of this processor's instruction sets, the best last.
JAXPARSE_EXPORT const char* jaxparse_instruction_sets() {
  constexpr const char* kUpTo[] = {"baseline", "baseline avx2", "baseline avx2 avx512",
                                   "baseline avx2 avx512 avx512bf16",
                                   "baseline avx2 avx512 avx512bf16 amx"};
  return kUpTo[best_instruction_set()];
}

JAXPARSE_EXPORT void jaxparse_use_instruction_set(size_t index) {
  chosen_set = InstructionSet(std::min<size_t>(index, best_instruction_set()));
}

}  // namespace jaxparse
