# The `norn` command. It sees only the public API.
find_package(CLI11 REQUIRED)
find_package(ZLIB REQUIRED)

# The self-test's files become part of the command, as pairs of a name and a text.
file(GLOB corpus CONFIGURE_DEPENDS corpus/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${corpus})
set(corpus_files)
foreach(file ${corpus})
  get_filename_component(name ${file} NAME)
  file(READ ${file} text)
  string(APPEND corpus_files "{\"${name}\", R\"norn(${text})norn\"},\n")
endforeach()
file(CONFIGURE OUTPUT corpus_files.inc CONTENT "@corpus_files@" @ONLY)

add_library(norn_cli OBJECT arguments.cpp corpus.cpp files.cpp npy.cpp progress.cpp selftest.cpp)
target_include_directories(norn_cli PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(norn_cli PUBLIC norn::norn ${NORN_FMT} ZLIB::ZLIB Threads::Threads ${CMAKE_DL_LIBS})

add_executable(norn_command commands.cpp json.cpp main.cpp results.cpp)
# In the Python package it lies beside the library.
set_target_properties(norn_command PROPERTIES OUTPUT_NAME norn BUILD_RPATH $ORIGIN INSTALL_RPATH $ORIGIN)
target_link_libraries(norn_command PRIVATE norn_cli CLI11::CLI11 nlohmann_json::nlohmann_json)
norn_stand_alone(norn_command)
# Optimising the headers of CLI11 and of the JSON library would take longer than all the rest.
set_source_files_properties(json.cpp main.cpp PROPERTIES COMPILE_OPTIONS -O0)
