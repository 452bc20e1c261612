# The `norn` command. It sees only the public API.
find_package(CLI11 REQUIRED)

add_executable(norn_command arguments.cpp commands.cpp files.cpp json.cpp main.cpp npy.cpp progress.cpp results.cpp)
set_target_properties(norn_command PROPERTIES OUTPUT_NAME norn)
target_link_libraries(norn_command PRIVATE norn::norn CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json
                                           Threads::Threads ${CMAKE_DL_LIBS})
# Optimising the headers of CLI11 and of the JSON library would take longer than all the rest.
set_source_files_properties(json.cpp main.cpp PROPERTIES COMPILE_OPTIONS -O0)
