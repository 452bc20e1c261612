# The manual's examples check their own results, and its samples are excerpts of them.
file(GLOB examples CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/examples/*.cpp)
foreach(source ${examples})
  get_filename_component(name ${source} NAME_WE)
  add_executable(norn_example_${name} ${source})
  target_link_libraries(norn_example_${name} PRIVATE norn)
  add_test(NAME example_${name} COMMAND norn_example_${name})
endforeach()

norn_python_test(docs_samples check_samples.py ${PROJECT_SOURCE_DIR} $<TARGET_FILE:norn_command>)

add_executable(norn_dieharder_feed EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/tools/dieharder_feed.cpp)
target_link_libraries(norn_dieharder_feed PRIVATE norn)
