# The stand-in CUDA driver and its own tests. See docs/stand-in.md.
file(GLOB sim_sources CONFIGURE_DEPENDS ptx/*.cpp driver/*.cpp)
add_library(norn_sim_objects OBJECT ${sim_sources})
target_include_directories(norn_sim_objects PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(norn_sim_objects SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
# Every CUDA test runs through the instruction loops, so they are optimised in all build types.
target_compile_options(norn_sim_objects PRIVATE -O2 -ftree-vectorize -fno-trapping-math)

function(norn_stand_in target folder release)
  add_library(${target} SHARED release.cpp)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME cuda SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
  target_compile_definitions(${target} PRIVATE NORN_SIM_RELEASE=${release})
  target_link_libraries(${target} PRIVATE norn_sim_objects Threads::Threads)
  # Like the real driver, it outlives static destructors that still free memory, and calls only its own entry points.
  target_link_options(${target} PRIVATE LINKER:-z,nodelete LINKER:-Bsymbolic)
endfunction()

norn_stand_in(norn_sim sim CUDA_VERSION)

# An older installation: a driver for CUDA 12.0, and beside it an NVRTC that passes for that release's.
norn_stand_in(norn_sim_12 sim/12.0 12000)
target_link_options(norn_sim_12 PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/cuda_12_0.map)
set_target_properties(norn_sim_12 PROPERTIES LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/cuda_12_0.map)
add_library(norn_sim_nvrtc_12 MODULE nvrtc_12_0.cpp)
set_target_properties(norn_sim_nvrtc_12 PROPERTIES
  OUTPUT_NAME nvrtc SUFFIX .so.12 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/sim/12.0)
target_include_directories(norn_sim_nvrtc_12 SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_compile_definitions(norn_sim_nvrtc_12 PRIVATE TOOLKIT_NVRTC="$<TARGET_FILE:CUDA::nvrtc>")
target_link_libraries(norn_sim_nvrtc_12 PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(norn_sim norn_sim_12 norn_sim_nvrtc_12)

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
