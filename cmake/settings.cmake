# Compiler settings for all of Norn's own targets.
if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Release, Quick or Debug" FORCE)
  endif()
  set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
  set(CMAKE_CXX_FLAGS_QUICK "-O1")
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  find_program(NORN_CCACHE ccache)
  if(NORN_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
    # Without these two settings, ccache keeps no file that uses a precompiled header.
    set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_SLOPPINESS=pch_defines,time_macros ${NORN_CCACHE})
  endif()
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

# The interpreter defines every result, so a parent project's floating-point flags must not reach it.
add_compile_options(-fno-fast-math -ffp-contract=off -fno-math-errno)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  add_compile_options(-fsigned-char) # As on x86-64.
endif()
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -Wno-sign-compare)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  add_compile_options(-Wno-restrict -Wno-maybe-uninitialized) # GCC 12 reports both falsely inside libstdc++.
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  add_compile_options(-Wno-deprecated-declarations) # It reports one inside the std::stable_sort of libstdc++ 12.
endif()
if(NORN_WERROR)
  add_compile_options(-Werror)
endif()
