# End-to-end tests are pytest files. Plain `ctest` runs the quick ones; `ctest -C full` adds those
# marked slow or vm, unless they are also marked extended.

file(GLOB programs CONFIGURE_DEPENDS programs/*.c programs/*.cpp)
list(FILTER programs EXCLUDE REGEX "/plugin\\.cpp$")
foreach(source IN LISTS programs)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE weft::weft Threads::Threads ${CMAKE_DL_LIBS})
endforeach()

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

# A boot is costly, so one process runs all the tests of a kernel. These take longest, and start first.
function(weft_guest_tests name selection)
  add_test(NAME e2e.${name} COMMAND ${pytest} ${CMAKE_CURRENT_SOURCE_DIR} -m "vm and not extended"
    -k ${selection} --durations 20 CONFIGURATIONS full)
  set_tests_properties(e2e.${name} PROPERTIES LABELS vm TIMEOUT 3000 COST 1000)
endfunction()
weft_guest_tests(linux-6.12 6.12)
weft_guest_tests(other-guests "not 6.12")
