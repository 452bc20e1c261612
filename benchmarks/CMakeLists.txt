# The benchmarks. They see only the public API.
find_package(benchmark REQUIRED)

add_executable(norn_bench awkward.cpp by_hand.cpp gpu.cpp latency.cpp main.cpp measure.cpp suite.cpp throughput.cpp)
target_link_libraries(norn_bench PRIVATE norn::norn benchmark::benchmark Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(norn_bench PRIVATE NORN_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                                              NORN_BENCH_HAS_CUDA=$<BOOL:${NORN_HAS_CUDA}>)
# The limit that Norn is held to is optimised in all build types.
set_source_files_properties(by_hand.cpp PROPERTIES COMPILE_OPTIONS -O3)

add_executable(norn_stages stages.cpp)
target_link_libraries(norn_stages PRIVATE norn::norn benchmark::benchmark)

if(NORN_BUILD_TESTS)
  # Times nothing that matters: it shows that the suite runs, and that the hand-written kernels give Norn's values.
  add_test(NAME benchmarks COMMAND norn_bench --shrink=64 --benchmark_min_time=0.001
           "--benchmark_filter=^(workload|by_hand|call)/|/dropout/|/tiny/|/1000/")
endif()
