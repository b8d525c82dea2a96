# Runs when installing, because only then is the prefix known.
get_filename_component(pc_libdir "${pc_libdir}" ABSOLUTE BASE_DIR "${pc_prefix}")
# The loader needs no help with the system's own directories.
set(pc_rpath "")
if(NOT pc_libdir MATCHES "^(/usr)?/lib(64|/[^/]+-linux-gnu)?$")
  string(REPLACE " " "\\ " pc_rpath "${pc_libdir}")
  set(pc_rpath " -Wl,-rpath,${pc_rpath}")
endif()
message(STATUS "Installing: $ENV{DESTDIR}${pc_libdir}/pkgconfig/weft.pc")
configure_file("${CMAKE_CURRENT_LIST_DIR}/weft.pc.in" "$ENV{DESTDIR}${pc_libdir}/pkgconfig/weft.pc"
  @ONLY NO_SOURCE_PERMISSIONS)
list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${pc_libdir}/pkgconfig/weft.pc")
