weft_module(view USES render LIBRARIES ${CMAKE_DL_LIBS})
# Only its header: see microhttpd.h.
pkg_check_modules(microhttpd REQUIRED libmicrohttpd>=0.9.71)
target_include_directories(weft_view SYSTEM PRIVATE ${microhttpd_INCLUDE_DIRS})

file(GLOB page CONFIGURE_DEPENDS page/*.html page/*.css page/*.js page/*.svg)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/page_files.cpp)
add_custom_command(OUTPUT ${embedded} DEPENDS embed.cmake ${page} VERBATIM
  COMMAND ${CMAKE_COMMAND} "-DFILES=${page}" -DOUTPUT=${embedded}
    -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake)
target_sources(weft_view PRIVATE ${embedded})
