# Highway's names for the instruction sets that ops/common/simd.h dispatches to.
set(simd_avx512 HWY_AVX3)
set(simd_avx2 HWY_AVX2)
set(simd_all HWY_AVX3|HWY_AVX2|HWY_SSE4|HWY_NEON)
if(NOT DEFINED simd_${OPPERF_SIMD_TARGETS})
  message(FATAL_ERROR "OPPERF_SIMD_TARGETS is \"${OPPERF_SIMD_TARGETS}\", not one of all, avx2, avx512")
endif()

# opperf_take_simd(VARIABLE LIST) moves the sources that use Highway from the list into the variable, and gives them
# their options. They cannot join a unity build: Highway includes each again for every instruction set.
function(opperf_take_simd variable list)
  set(taken "")
  foreach(source IN LISTS ${list})
    file(STRINGS ${source} includes REGEX "^#include (<hwy/|\"ops/common/map_cpu.h)")
    if(includes)
      list(APPEND taken ${source})
      list(REMOVE_ITEM ${list} ${source})
    endif()
  endforeach()
  set_property(SOURCE ${taken} APPEND PROPERTY COMPILE_DEFINITIONS
    "HWY_DISABLED_TARGETS=(~(${simd_${OPPERF_SIMD_TARGETS}}|HWY_EMU128|HWY_SCALAR))")
  if(NOT OPPERF_SIMD_TARGETS STREQUAL all)
    # Nothing then names the portable loops, so no code is made for them.
    set_property(SOURCE ${taken} APPEND PROPERTY COMPILE_OPTIONS -DOPPERF_ONE_SIMD_TARGET -Wno-unused-function)
  endif()
  set(${variable} ${taken} PARENT_SCOPE)
  set(${list} ${${list}} PARENT_SCOPE)
endfunction()
