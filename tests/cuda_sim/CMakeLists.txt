# The stand-in CUDA driver and its own tests. See docs/stand-in.md.
file(GLOB sim_sources CONFIGURE_DEPENDS ptx/*.cpp driver/*.cpp)
add_library(norn_sim SHARED ${sim_sources})
set_target_properties(norn_sim PROPERTIES
  OUTPUT_NAME cuda SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/sim)
target_include_directories(norn_sim PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(norn_sim SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
# Every CUDA test runs through the instruction loops, so they are optimised in all build types.
target_compile_options(norn_sim PRIVATE -O2 -ftree-vectorize -fno-trapping-math)
target_link_libraries(norn_sim PRIVATE Threads::Threads)
# Like the real driver, it outlives static destructors that still free memory, and calls only its own entry points.
target_link_options(norn_sim PRIVATE LINKER:-z,nodelete LINKER:-Bsymbolic)

file(GLOB sim_tests CONFIGURE_DEPENDS *_test.cpp)
if(sim_tests)
  add_executable(norn_test_sim ${sim_tests})
  # NVRTC by its file: its CMake target would bring in the toolkit's stub of the driver.
  target_include_directories(norn_test_sim SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  target_link_libraries(norn_test_sim PRIVATE norn_sim $<TARGET_FILE:CUDA::nvrtc> GTest::gtest_main)
  list(GET CUDAToolkit_INCLUDE_DIRS 0 toolkit_headers)
  target_compile_definitions(norn_test_sim PRIVATE TOOLKIT_HEADERS="${toolkit_headers}")
  add_test(NAME sim COMMAND norn_test_sim)
endif()
