# End-to-end tests are pytest files. Plain `ctest` runs the quick ones; `ctest -C full` adds those
# marked slow or vm, unless they are also marked extended.

file(GLOB programs CONFIGURE_DEPENDS programs/*.c programs/*.cpp)
list(FILTER programs EXCLUDE REGEX "/plugin\\.cpp$")
foreach(source IN LISTS programs)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE weft::weft Threads::Threads ${CMAKE_DL_LIBS})
endforeach()
# Tests name its lines, also in a build that has none for the rest.
target_compile_options(slow PRIVATE -g1)

# The helper library goes only into programs without a sanitizer.
pkg_check_modules(seccomp REQUIRED IMPORTED_TARGET libseccomp)
add_executable(unmodified unmodified/unmodified.cpp)
target_compile_options(unmodified PRIVATE -O1 -g -fno-sanitize=all)
target_link_options(unmodified PRIVATE -fno-sanitize=all)
target_link_libraries(unmodified PRIVATE Threads::Threads PkgConfig::seccomp)

add_executable(confine confine/confine.c)
target_link_libraries(confine PRIVATE PkgConfig::seccomp)

add_executable(called functions/called.cpp)
add_library(called_plugin MODULE functions/plugin.cpp)
set_target_properties(called_plugin PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
foreach(target called called_plugin)
  target_compile_options(${target} PRIVATE -O2 -g -fomit-frame-pointer -fno-sanitize=all)
  target_link_options(${target} PRIVATE -fno-sanitize=all)
endforeach()
target_link_options(called PRIVATE LINKER:-rpath,${PROJECT_BINARY_DIR}/bin,--enable-new-dtags)
target_link_libraries(called PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

# Programs for --lttng. One of each kind has LTTng's RCU inlined, and a DT_RPATH to the real library.
pkg_check_modules(lttng IMPORTED_TARGET lttng-ust)
if(lttng_FOUND AND NOT CMAKE_CROSSCOMPILING)
  add_library(lttng_provider MODULE lttng/shop_provider.c)
  set_target_properties(lttng_provider PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  target_compile_definitions(lttng_provider PRIVATE PLUGGED)
  foreach(variant "" _inlined)
    add_executable(lttng_shop${variant} lttng/shop.c lttng/shop_provider.c)
    add_executable(lttng_host${variant} lttng/shop.c)
    target_compile_definitions(lttng_host${variant} PRIVATE PLUGGED)
  endforeach()
  foreach(target lttng_provider lttng_shop lttng_shop_inlined lttng_host lttng_host_inlined)
    target_include_directories(${target} PRIVATE lttng)
    target_compile_options(${target} PRIVATE -fno-sanitize=all)
    target_link_options(${target} PRIVATE -fno-sanitize=all LINKER:--as-needed)
    target_link_libraries(${target} PRIVATE PkgConfig::lttng Threads::Threads)
    if(target MATCHES inlined)
      target_compile_definitions(${target} PRIVATE _LGPL_SOURCE)
      target_link_options(${target} PRIVATE LINKER:-rpath,${lttng_LIBDIR},--disable-new-dtags)
    endif()
  endforeach()
endif()

foreach(library weft static)
  add_library(plugin_${library} MODULE programs/plugin.cpp)
  target_link_libraries(plugin_${library} PRIVATE weft::${library})
  set_target_properties(plugin_${library} PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endforeach()
# Its own copy of the library must not be overridden by the program's.
target_link_options(plugin_static PRIVATE LINKER:--exclude-libs,ALL)

find_program(WEFT_PYTEST NAMES pytest-3 pytest REQUIRED)
set(pytest ${CMAKE_COMMAND} -E env WEFT_BUILD=${PROJECT_BINARY_DIR} PYTHONDONTWRITEBYTECODE=1
  PYTHONHASHSEED=0 ${WEFT_PYTEST} -q)
file(GLOB suites CONFIGURE_DEPENDS test_*.py)
foreach(suite IN LISTS suites)
  cmake_path(GET suite STEM name)
  string(REPLACE test_ e2e. name ${name})
  add_test(NAME ${name} COMMAND ${pytest} ${suite} -m "not slow and not vm")
  set_tests_properties(${name} PROPERTIES LABELS quick TIMEOUT 600 SKIP_RETURN_CODE 5)
  file(STRINGS ${suite} marked REGEX "pytest\\.mark\\.slow")
  if(marked)
    add_test(NAME ${name}.slow COMMAND ${pytest} ${suite} -m "slow and not extended" CONFIGURATIONS full)
    set_tests_properties(${name}.slow PROPERTIES LABELS slow TIMEOUT 1800 SKIP_RETURN_CODE 5)
  endif()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${suite})
endforeach()

# What the watcher can see depends on its getting a CPU.
set_tests_properties(e2e.watcher e2e.sockets e2e.preload e2e.python PROPERTIES RUN_SERIAL ON)

# A boot is costly, so one process runs all the tests of a kernel. These take longest, and start first.
function(weft_guest_tests name selection)
  add_test(NAME e2e.${name} COMMAND ${pytest} ${CMAKE_CURRENT_SOURCE_DIR} -m "vm and not extended"
    -k ${selection} --durations 20 CONFIGURATIONS full)
  set_tests_properties(e2e.${name} PROPERTIES LABELS vm TIMEOUT 3000 COST 1000)
endfunction()
weft_guest_tests(linux-6.12 6.12)
weft_guest_tests(other-guests "not 6.12")
