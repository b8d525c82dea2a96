pkg_check_modules(libdw REQUIRED IMPORTED_TARGET libdw libelf liblzma zlib)
weft_module(symbols USES base ring LIBRARIES PkgConfig::libdw ${CMAKE_DL_LIBS})

if(NOT WEFT_TESTS)
  return()
endif()

# The library that the tests unwind, built in several ways. They build more themselves.
function(weft_symbols_subject name)
  add_library(symbols_${name} MODULE ${PROJECT_SOURCE_DIR}/tests/symbols/subject.cpp)
  target_compile_options(symbols_${name} PRIVATE -O2 -g -fno-sanitize=all -fomit-frame-pointer ${ARGN})
  target_link_options(symbols_${name} PRIVATE -fno-sanitize=all -Wl,--build-id,-z,now)
  set_target_properties(symbols_${name} PROPERTIES PREFIX "" OUTPUT_NAME ${name}
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/subjects)
  add_dependencies(symbols_test symbols_${name})
endfunction()

weft_symbols_subject(optimised)
weft_symbols_subject(renamed -DCache=Stash)
weft_symbols_subject(frame_pointers -fno-omit-frame-pointer)
weft_symbols_subject(unoptimised -O0 -fno-omit-frame-pointer)
weft_symbols_subject(debug_frame -fno-exceptions -fno-asynchronous-unwind-tables -fno-unwind-tables)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  weft_symbols_subject(protected -mbranch-protection=standard)
else()
  weft_symbols_subject(protected -fcf-protection -fstack-clash-protection -fno-omit-frame-pointer)
endif()
target_compile_definitions(symbols_test PRIVATE
  WEFT_SUBJECTS="${CMAKE_CURRENT_BINARY_DIR}/subjects"
  WEFT_SUBJECT_SOURCE="${PROJECT_SOURCE_DIR}/tests/symbols/subject.cpp")
