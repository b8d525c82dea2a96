# The helper library of --preload: all of libweft, and stand-ins for the calls of libc that wait.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
file(GLOB probe_sources CONFIGURE_DEPENDS ../probe/*.cpp)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  list(APPEND sources functions/calls.cpp functions/patching.cpp functions/stubs.cpp
    functions/ways_out.cpp)
  # It runs between a caller and its function, with only the general registers saved.
  set_source_files_properties(functions/calls.cpp PROPERTIES COMPILE_OPTIONS "-mno-sse;-mno-mmx")
endif()
add_library(weft_preload MODULE ${sources})
if(WEFT_SANITIZE)
  # It goes only into programs without a sanitizer.
  target_sources(weft_preload PRIVATE ${probe_sources})
  target_link_options(weft_preload PRIVATE -fno-sanitize=all)
else()
  target_sources(weft_preload PRIVATE $<TARGET_OBJECTS:weft_probe>)
endif()
target_compile_options(weft_preload PRIVATE $<TARGET_PROPERTY:weft_probe,COMPILE_OPTIONS>
  -fno-sanitize=all)
target_link_libraries(weft_preload PRIVATE weft_ring ${CMAKE_DL_LIBS})
# With libweft's soname, it is also the libweft of a program that has tracepoints. ldconfig must not
# find it under that name, so it has a directory of its own.
target_link_options(weft_preload PRIVATE $<TARGET_PROPERTY:weft,LINK_OPTIONS>
  LINKER:-soname,$<TARGET_SONAME_FILE_NAME:weft>,-Bsymbolic-functions,-z,defs)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  target_link_options(weft_preload PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/x86_64.map)
endif()
set_target_properties(weft_preload PROPERTIES OUTPUT_NAME weft-preload LINKER_LANGUAGE C
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/weft)
install(TARGETS weft_preload DESTINATION lib/weft)
