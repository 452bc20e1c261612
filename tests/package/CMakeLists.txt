# Norn from the outside. A sanitized library links only into sanitized programs, so those builds skip these.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize" OR NOT PROJECT_IS_TOP_LEVEL)
  message(STATUS "The package tests need a top-level build without sanitizers, and are left out")
  return()
endif()

foreach(case archive git)
  add_test(NAME package_${case}
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run ${case} ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
  set_property(TEST package_${case} PROPERTY ENVIRONMENT CC=${CMAKE_C_COMPILER} CXX=${CMAKE_CXX_COMPILER}
               CMAKE_GENERATOR=${CMAKE_GENERATOR} NORN_CACHE_DIR=)
endforeach()
