# weft-parquet is built where Apache Arrow is found. Nothing else may see Arrow's prefix, which has
# its own builds of libraries that weft uses.
set(WEFT_ARROW "" CACHE PATH "Where Apache Arrow is, if not in weft's cache or a system directory")
# Where scripts/test puts it, and where `weft export` advises to.
set(prefixes ${WEFT_ARROW} $ENV{XDG_CACHE_HOME}/weft/parquet $ENV{HOME}/.cache/weft/parquet)

find_path(headers parquet/size_statistics.h HINTS ${prefixes} PATH_SUFFIXES include NO_CACHE)
if(headers)
  get_filename_component(prefix ${headers} DIRECTORY)
  find_library(parquet parquet HINTS ${prefix} PATH_SUFFIXES lib lib64 NO_CACHE)
  find_library(arrow arrow HINTS ${prefix} PATH_SUFFIXES lib lib64 NO_CACHE)
endif()
if(NOT parquet OR NOT arrow)
  message(STATUS "No Apache Arrow 19 or later: no export to Parquet (see docs/guides/install.md)")
  return()
endif()
cmake_path(GET arrow PARENT_PATH libraries)
message(STATUS "Parquet export uses the Apache Arrow in ${libraries}")
find_file(runtime libstdc++.so.6 PATHS ${libraries} NO_DEFAULT_PATH NO_CACHE)

# Arrow is not instrumented, and the sanitizers' libraries belong to another libstdc++.
foreach(property COMPILE_OPTIONS LINK_OPTIONS)
  get_directory_property(options ${property})
  list(FILTER options EXCLUDE REGEX sanitize)
  set_directory_properties(PROPERTIES ${property} "${options}")
endforeach()

add_executable(weft-parquet main.cpp)
target_include_directories(weft-parquet PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_include_directories(weft-parquet SYSTEM PRIVATE ${headers})
target_link_libraries(weft-parquet PRIVATE Threads::Threads ${parquet} ${arrow}
  $<$<BOOL:${runtime}>:${runtime}>)
set_target_properties(weft-parquet PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS weft-parquet)
