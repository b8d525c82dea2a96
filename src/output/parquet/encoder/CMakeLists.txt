# weft-parquet is built where Apache Arrow is found. Nothing else may see Arrow's prefix, which has
# its own builds of libraries that weft uses.
set(cache "$ENV{XDG_CACHE_HOME}")
if(NOT cache)
  set(cache "$ENV{HOME}/.cache")
endif()
set(WEFT_ARROW "${cache}/weft/parquet" CACHE PATH "Where Apache Arrow is, if not in a system directory")

find_path(headers parquet/size_statistics.h HINTS ${WEFT_ARROW}/include NO_CACHE)
find_library(parquet parquet HINTS ${WEFT_ARROW}/lib NO_CACHE)
find_library(arrow arrow HINTS ${WEFT_ARROW}/lib NO_CACHE)
if(NOT headers OR NOT parquet OR NOT arrow)
  message(STATUS "No Apache Arrow 19 or later in ${WEFT_ARROW}: weft will not export Parquet")
  return()
endif()
find_file(runtime libstdc++.so.6 PATHS ${WEFT_ARROW}/lib NO_DEFAULT_PATH NO_CACHE)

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
