# The manual's examples check their own results, and its samples are excerpts of them.
file(GLOB examples CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/examples/*.cpp)
foreach(source ${examples})
  get_filename_component(name ${source} NAME_WE)
  add_executable(norn_example_${name} ${source})
  target_link_libraries(norn_example_${name} PRIVATE norn)
  add_test(NAME example_${name} COMMAND norn_example_${name})
endforeach()

find_package(Python3 3.9 COMPONENTS Interpreter)
if(Python3_FOUND)
  add_test(NAME docs_samples COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/check_samples.py
                                     ${PROJECT_SOURCE_DIR} $<TARGET_FILE:norn_command>)
else()
  add_test(NAME docs_samples COMMAND ${CMAKE_COMMAND} -E echo "Skipped: checking the samples needs Python 3.9 or later")
  set_tests_properties(docs_samples PROPERTIES SKIP_REGULAR_EXPRESSION Skipped)
endif()

add_executable(norn_dieharder_feed EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/tools/dieharder_feed.cpp)
target_link_libraries(norn_dieharder_feed PRIVATE norn)
