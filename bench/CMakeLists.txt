# Programs that the benchmark scripts run. Those with an LTTng twin are built a second time.
find_package(PkgConfig REQUIRED)
pkg_check_modules(lttng IMPORTED_TARGET lttng-ust)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(bench_${name} ${source})
  target_link_libraries(bench_${name} PRIVATE weft::weft Threads::Threads)
endforeach()
target_link_libraries(bench_sync PRIVATE weft_remote)
target_link_libraries(bench_unwind PRIVATE weft_symbols)
target_compile_options(bench_unwind PRIVATE -O2 -g)  # it is its own subject too
target_compile_options(bench_causes PRIVATE -O2 -g)
pkg_check_modules(seccomp REQUIRED IMPORTED_TARGET libseccomp)
target_link_libraries(bench_without_perf PRIVATE PkgConfig::seccomp)

if(lttng_FOUND AND NOT WEFT_SANITIZE)
  add_executable(bench_write_lttng write.cpp)
  target_compile_definitions(bench_write_lttng PRIVATE WITH_LTTNG)
  target_include_directories(bench_write_lttng PRIVATE . ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(bench_write_lttng PRIVATE PkgConfig::lttng Threads::Threads)
endif()

find_package(Tracy CONFIG QUIET)
if(Tracy_FOUND AND NOT WEFT_SANITIZE)
  add_executable(bench_write_tracy write.cpp)
  target_compile_definitions(bench_write_tracy PRIVATE WITH_TRACY)
  target_link_libraries(bench_write_tracy PRIVATE Tracy::TracyClient Threads::Threads)
endif()

# One tracepoint, linked four ways, for the cost of starting.
foreach(way shared static none empty)
  add_executable(bench_start_${way} start.c)
endforeach()
target_link_libraries(bench_start_shared PRIVATE weft::weft)
target_link_libraries(bench_start_static PRIVATE weft::static)
# What loading any shared library costs: this one has nothing that runs.
add_library(bench_empty SHARED start.c)
target_link_libraries(bench_start_empty PRIVATE -Wl,--no-as-needed bench_empty)
foreach(target bench_start_none bench_start_empty bench_empty)
  target_compile_definitions(${target} PRIVATE WEFT_DISABLE)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/include)
endforeach()
