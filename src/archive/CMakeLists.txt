weft_module(archive USES formats LIBRARIES ${CMAKE_DL_LIBS})
# Only its header: see libarchive.h.
pkg_check_modules(libarchive REQUIRED libarchive>=3.4)
target_include_directories(weft_archive SYSTEM PRIVATE ${libarchive_INCLUDE_DIRS})
