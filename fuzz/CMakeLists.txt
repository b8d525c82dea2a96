# Each file in targets/ is a libFuzzer program, fuzz_NAME. scripts/fuzz runs them.
add_library(fuzz_harness STATIC harness.cpp)
target_include_directories(fuzz_harness PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(fuzz_harness PUBLIC weft_analysis weft_output weft_capture)
target_link_options(fuzz_harness INTERFACE -fsanitize=fuzzer)

file(GLOB targets CONFIGURE_DEPENDS targets/*.cpp)
foreach(source IN LISTS targets)
  cmake_path(GET source STEM name)
  add_executable(fuzz_${name} ${source})
  target_link_libraries(fuzz_${name} PRIVATE fuzz_harness)
endforeach()
