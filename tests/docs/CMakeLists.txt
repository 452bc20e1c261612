# The manual's examples check their own results, and its samples are excerpts of them.
file(GLOB examples CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/examples/*.cpp)
foreach(source ${examples})
  get_filename_component(name ${source} NAME_WE)
  add_executable(norn_example_${name} ${source})
  target_link_libraries(norn_example_${name} PRIVATE norn)
  add_test(NAME example_${name} COMMAND norn_example_${name})
endforeach()

norn_python_test(docs_samples check_samples.py ${PROJECT_SOURCE_DIR} $<TARGET_FILE:norn_command>)

# For `./dev battery`.
find_library(NORN_TESTU01 testu01)
find_path(NORN_TESTU01_INCLUDE bbattery.h PATH_SUFFIXES testu01)
if(NORN_TESTU01 AND NORN_TESTU01_INCLUDE)
  add_executable(norn_battery EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/tools/battery.cpp)
  target_include_directories(norn_battery SYSTEM PRIVATE ${NORN_TESTU01_INCLUDE})
  target_link_libraries(norn_battery PRIVATE norn ${NORN_TESTU01})
endif()
