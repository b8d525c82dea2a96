# The stand-in of --lttng: all of libweft, behind the interface of LTTng-UST 2.13.
file(GLOB probe_sources CONFIGURE_DEPENDS ../probe/*.cpp)
add_library(weft_lttng SHARED channels.cpp event.cpp readers.cpp refusals.cpp registry.cpp
  tracef.cpp unneeded.cpp)
if(WEFT_SANITIZE)
  # It goes into programs without a sanitizer.
  target_sources(weft_lttng PRIVATE ${probe_sources})
else()
  target_sources(weft_lttng PRIVATE $<TARGET_OBJECTS:weft_probe>)
endif()
target_link_libraries(weft_lttng PRIVATE weft_ring ${CMAKE_DL_LIBS})

# Programs open this one by name, and find the stand-in's functions through it.
add_library(weft_lttng_tracepoint SHARED tracepoint_library.cpp)
target_link_libraries(weft_lttng_tracepoint PRIVATE -Wl,--no-as-needed weft_lttng -Wl,--as-needed)

foreach(target weft_lttng weft_lttng_tracepoint)
  target_compile_options(${target} PRIVATE $<TARGET_PROPERTY:weft_probe,COMPILE_OPTIONS>
    -fno-sanitize=all)
  target_link_options(${target} PRIVATE $<TARGET_PROPERTY:weft,LINK_OPTIONS> -fno-sanitize=all
    LINKER:-z,defs)
  # They have LTTng's sonames, so they lie where neither ldconfig nor the loader looks unasked.
  set_target_properties(${target} PROPERTIES SUFFIX .so.1 LINKER_LANGUAGE C
    CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/weft/lttng)
  install(TARGETS ${target} DESTINATION lib/weft/lttng)
endforeach()
set_target_properties(weft_lttng PROPERTIES OUTPUT_NAME lttng-ust)
set_target_properties(weft_lttng_tracepoint PROPERTIES OUTPUT_NAME lttng-ust-tracepoint
  BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)
