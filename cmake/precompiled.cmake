# Parsing the standard library's headers is half of what a typical file costs to compile, so they are
# compiled once for the command and once for the unit tests, which have other options.

set(common_headers algorithm array atomic bit charconv chrono cmath condition_variable cstdint
  cstdlib cstring deque filesystem functional map memory mutex numeric optional set span string
  string_view thread unordered_map unordered_set utility variant vector fmt/core.h)

# weft_header_set(NAME HEADERS header... LIBRARIES library... [OPTIONS option...])
function(weft_header_set name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "HEADERS;LIBRARIES;OPTIONS")
  list(TRANSFORM arg_HEADERS REPLACE ".+" "<\\0>")
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/empty.cpp CONTENT "")
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/empty.cpp)
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES})
  target_compile_options(${name} PRIVATE ${arg_OPTIONS})
  target_precompile_headers(${name} PRIVATE ${arg_HEADERS})
endfunction()

# What uses a set must have its options too, so they are passed on by this variable.
set(module_options "")
if(WEFT_FUZZ)
  set(module_options -fsanitize=fuzzer-no-link)
endif()
weft_header_set(weft_headers HEADERS ${common_headers} LIBRARIES fmt::fmt OPTIONS ${module_options})
if(WEFT_TESTS)
  weft_header_set(weft_test_headers HEADERS ${common_headers} gmock/gmock.h gtest/gtest.h
    rapidcheck.h rapidcheck/gtest.h LIBRARIES fmt::fmt GTest::gmock_main rapidcheck OPTIONS -O0)
endif()
