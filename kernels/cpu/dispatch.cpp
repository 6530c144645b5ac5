#include "cpu/dispatch.h"

namespace probserve {

namespace baseline {
extern const InstructionSet instruction_set;
}

#if defined(__x86_64__)
namespace avx2 {
extern const InstructionSet instruction_set;
}
namespace avx512 {
extern const InstructionSet instruction_set;
}
#endif

const std::vector<std::pair<std::string, const InstructionSet*>>& usable_instruction_sets() {
  static const auto usable = [] {
    std::vector<std::pair<std::string, const InstructionSet*>> found;
#if defined(__x86_64__)
    // These mirror the flags in kernels.cmake. Every processor with AVX2 and FMA has F16C.
    const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#if !defined(PS_SKIP_AVX512)
    if (has_avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")) {
      found.emplace_back("avx512", &avx512::instruction_set);
    }
#endif
    if (has_avx2) found.emplace_back("avx2", &avx2::instruction_set);
#endif
    found.emplace_back("baseline", &baseline::instruction_set);
    return found;
  }();
  return usable;
}

}  // namespace probserve
