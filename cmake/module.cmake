# weft_join(VARIABLE NAME SOURCE...)
#
# Sets VARIABLE to one file that includes the sources. Compiled together, they instantiate each
# template once, which is most of the cost. So the files of a folder must not reuse a private name.
# CMake's own unity files have absolute paths, and miss the compiler cache of another checkout.
function(weft_join variable name)
  set(${variable} ${ARGN} PARENT_SCOPE)
  if(NOT WEFT_JOIN_SOURCES)
    return()
  endif()
  list(TRANSFORM ARGN REPLACE "^.*/src/(.*)$" "#include \"\\1\"  // NOLINT(*-suspicious-include)\n"
    OUTPUT_VARIABLE lines)
  list(JOIN lines "" text)
  set(joined ${CMAKE_CURRENT_BINARY_DIR}/all_${name}.cpp)
  file(CONFIGURE OUTPUT ${joined} CONTENT "${text}")
  set(${variable} ${joined} PARENT_SCOPE)
endfunction()

# weft_module(NAME [USES folder...] [LIBRARIES library...])
#
# Makes the current folder the static library weft_NAME, and its *_test.cpp files the test
# program NAME_test. Files named *_testing.cpp are helpers that only tests link.
function(weft_module name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;LIBRARIES")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  set(tests ${sources})
  set(not_in_library "(_test|_testing|/main)\\.cpp$")
  list(FILTER sources EXCLUDE REGEX ${not_in_library})
  list(FILTER tests INCLUDE REGEX "_test(ing)?\\.cpp$")
  list(TRANSFORM arg_USES PREPEND weft_)

  add_library(weft_${name} STATIC)
  list(TRANSFORM sources REPLACE "/[^/]*$" "" OUTPUT_VARIABLE folders)
  list(REMOVE_DUPLICATES folders)
  foreach(folder IN LISTS folders)
    file(GLOB here ${folder}/*.cpp)
    list(FILTER here EXCLUDE REGEX ${not_in_library})
    cmake_path(GET folder FILENAME unit)
    weft_join(joined ${unit} ${here})
    target_sources(weft_${name} PRIVATE ${joined})
  endforeach()
  target_include_directories(weft_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(weft_${name} PUBLIC ${arg_USES} ${arg_LIBRARIES})
  target_precompile_headers(weft_${name} REUSE_FROM weft_headers)
  target_compile_options(weft_${name} PRIVATE ${module_options})
  weft_unit_tests(${name} weft_${name} ${tests})
endfunction()

function(weft_unit_tests name library)
  if(NOT WEFT_TESTS OR NOT ARGN)
    return()
  endif()
  add_executable(${name}_test ${ARGN})
  # Optimising the tests' own code costs more time than it saves.
  target_compile_options(${name}_test PRIVATE -O0)
  target_link_libraries(${name}_test PRIVATE ${library} GTest::gmock_main rapidcheck fmt::fmt)
  target_precompile_headers(${name}_test REUSE_FROM weft_test_headers)
  gtest_discover_tests(${name}_test TEST_PREFIX ${name}. DISCOVERY_MODE PRE_TEST
    DISCOVERY_TIMEOUT 60 PROPERTIES LABELS unit TIMEOUT 300 ENVIRONMENT RC_PARAMS=seed=1)
endfunction()
