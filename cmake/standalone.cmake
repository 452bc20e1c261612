# Links fmt, zlib and zstd into the library or the command, which then needs only the C and C++ run-time libraries.

# Distributions ship no archive of fmt. Its header-only mode compiles it again in every file that formats, so for the
# release whose templates fmt.cpp lists, that one file serves them all.
if(fmt_VERSION_MAJOR EQUAL 9)
  set(NORN_FMT fmt::fmt)
  set(norn_fmt_source ${CMAKE_CURRENT_LIST_DIR}/fmt.cpp)
else()
  set(NORN_FMT fmt::fmt-header-only)
  set(norn_fmt_source)
endif()

find_library(NORN_ARCHIVE_z libz.a)
find_library(NORN_ARCHIVE_zstd libzstd.a)

function(norn_stand_alone target)
  # --as-needed drops the shared libraries that these definitions replace.
  target_link_options(${target} PRIVATE LINKER:--as-needed LINKER:--gc-sections)
  target_sources(${target} PRIVATE ${norn_fmt_source})
  foreach(name z zstd)
    if(NORN_ARCHIVE_${name})
      # Whole, because it comes before LLVM, which calls it. --gc-sections drops what is not used.
      target_link_options(${target} PRIVATE LINKER:--push-state,--whole-archive,${NORN_ARCHIVE_${name}},--pop-state)
    else()
      message(STATUS "There is no lib${name}.a, so ${target} will need the system's lib${name}.so")
    endif()
  endforeach()
endfunction()
