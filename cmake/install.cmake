# What `cmake --install` and CPack ship. Nothing installed holds an absolute path, so the tree may be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

install(TARGETS norn EXPORT norn
        LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT norn
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/norn DESTINATION ${CMAKE_INSTALL_INCLUDEDIR} COMPONENT norn)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/norn COMPONENT norn)

if(TARGET norn_command)
  file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_property(TARGET norn_command APPEND PROPERTY INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
  install(TARGETS norn_command RUNTIME DESTINATION ${CMAKE_INSTALL_BINDIR} COMPONENT norn)
endif()

# The library's dependencies are all private, so its export is the whole package file.
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/norn)
install(EXPORT norn NAMESPACE norn:: FILE norn-config.cmake DESTINATION ${package_folder} COMPONENT norn)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/package/norn-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/package/norn-config-version.cmake DESTINATION ${package_folder} COMPONENT norn)

file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(${CMAKE_CURRENT_LIST_DIR}/norn.pc.in ${PROJECT_BINARY_DIR}/package/norn.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/package/norn.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT norn)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_VENDOR Norn)
  set(CPACK_PACKAGE_FILE_NAME norn-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR})
  set(CPACK_STRIP_FILES ON)
  set(CPACK_SOURCE_GENERATOR TGZ)
  set(CPACK_SOURCE_IGNORE_FILES "/\\\\.git/" "/build[^/]*/" "/__pycache__/")
  include(CPack)
endif()
