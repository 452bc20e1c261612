# Puts libnorn into the package: the file that NORN_LIBRARY names, or else one built from the checkout.
cmake_minimum_required(VERSION 3.22)
project(norn_package LANGUAGES NONE)

function(run_cmake)
  execute_process(COMMAND ${CMAKE_COMMAND} ${ARGN} RESULT_VARIABLE failure)
  if(failure)
    message(FATAL_ERROR "could not build libnorn; `./dev build` in the checkout installs what that needs")
  endif()
endfunction()

function(build_library result)
  cmake_path(GET PROJECT_SOURCE_DIR PARENT_PATH root)
  if(NOT EXISTS ${root}/include/norn/c_api.h)
    message(FATAL_ERROR "building libnorn takes Norn's checkout; or set NORN_LIBRARY to a libnorn.so")
  endif()
  set(build "$ENV{NORN_BUILD_DIR}")
  if(NOT build)
    set(build ${root}/build)
  endif()
  cmake_path(ABSOLUTE_PATH build)
  if(NOT EXISTS ${build}/CMakeCache.txt)
    # A folder of its own, so that a later build of the checkout still has its tests. It outlasts the Ninja that pip
    # may have installed for this build alone.
    set(build ${PROJECT_SOURCE_DIR}/build/native)
    unset(ENV{CMAKE_GENERATOR})
    run_cmake(-S ${root} -B ${build} -DNORN_BUILD_TESTS=OFF -DNORN_BUILD_BENCHMARKS=OFF)
  endif()
  set(jobs "$ENV{CMAKE_BUILD_PARALLEL_LEVEL}")
  if(NOT jobs)
    cmake_host_system_information(RESULT jobs QUERY NUMBER_OF_LOGICAL_CORES)
  endif()
  run_cmake(--build ${build} --target norn --parallel ${jobs})
  set(${result} ${build}/lib/libnorn.so PARENT_SCOPE)
endfunction()

set(library "$ENV{NORN_LIBRARY}")
if(NOT library)
  build_library(library)
endif()
file(REAL_PATH ${library} library)
if(NOT EXISTS ${library})
  message(FATAL_ERROR "NORN_LIBRARY is ${library}, but there is no such file")
endif()

# LLVM's archives bring debugging information that is larger than all the code.
find_program(STRIP strip)
if(STRIP)
  execute_process(COMMAND ${STRIP} --strip-debug -o ${PROJECT_BINARY_DIR}/libnorn.so ${library}
                  COMMAND_ERROR_IS_FATAL ANY)
  set(library ${PROJECT_BINARY_DIR}/libnorn.so)
endif()

# The package looks for the library beside its modules, which an editable install leaves in the checkout.
set(destination norn)
if(SKBUILD_STATE STREQUAL "editable")
  set(destination ${PROJECT_SOURCE_DIR}/norn)
endif()
install(PROGRAMS ${library} DESTINATION ${destination} RENAME libnorn.so.0)
