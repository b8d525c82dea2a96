weft_module(view USES render)

file(GLOB page CONFIGURE_DEPENDS page/*.html page/*.css page/*.js page/*.svg)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/page_files.cpp)
add_custom_command(OUTPUT ${embedded} DEPENDS embed.cmake ${page} VERBATIM
  COMMAND ${CMAKE_COMMAND} "-DFILES=${page}" -DOUTPUT=${embedded}
    -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake)
target_sources(weft_view PRIVATE ${embedded})
