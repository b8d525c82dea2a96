# Each file in targets/ is a libFuzzer program, fuzz_NAME. `python3 -m fuzz` runs them.
add_library(fuzz_harness STATIC harness.cpp)
target_include_directories(fuzz_harness PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(fuzz_harness PUBLIC weft_view weft_remote weft_symbols)
file(GLOB targets CONFIGURE_DEPENDS targets/*.cpp)

if(NOT WEFT_FUZZ)
  # They are still compiled, so that they keep up with the code and are linted.
  target_sources(fuzz_harness PRIVATE ${targets})
  target_compile_options(fuzz_harness PRIVATE -O0)
  return()
endif()

add_custom_target(fuzzers)
foreach(source IN LISTS targets)
  cmake_path(GET source STEM name)
  add_executable(fuzz_${name} ${source})
  target_link_libraries(fuzz_${name} PRIVATE fuzz_harness -fsanitize=fuzzer)
  add_dependencies(fuzzers fuzz_${name})
endforeach()
