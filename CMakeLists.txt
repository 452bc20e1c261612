cmake_minimum_required(VERSION 3.22)
project(norn VERSION 0.1.0 LANGUAGES C CXX DESCRIPTION "A fusion compiler with reproducible bits")

option(NORN_BUILD_TESTS "Build the tests and the stand-in CUDA driver" ${PROJECT_IS_TOP_LEVEL})
option(NORN_BUILD_BENCHMARKS "Build the benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(NORN_WERROR "Treat compiler warnings as errors" OFF)
set(NORN_CUDA AUTO CACHE STRING "Build the CUDA back end: ON, OFF, or AUTO to follow the toolkit")

include(cmake/settings.cmake)
include(cmake/dependencies.cmake)
add_subdirectory(csrc)

if(NORN_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(NORN_BUILD_BENCHMARKS AND EXISTS ${PROJECT_SOURCE_DIR}/benchmarks/CMakeLists.txt)
  add_subdirectory(benchmarks)
endif()
