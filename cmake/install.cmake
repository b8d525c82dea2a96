include(CMakePackageConfigHelpers)

set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/weft)
install(TARGETS weft weft_static EXPORT weft)
install(DIRECTORY include/weft TYPE INCLUDE)
install(EXPORT weft NAMESPACE weft:: FILE weft-targets.cmake DESTINATION ${package_directory})
write_basic_package_version_file(weft-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/weft-config.cmake ${PROJECT_BINARY_DIR}/weft-config-version.cmake
  DESTINATION ${package_directory})
install(FILES LICENSE TYPE DOC)

file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
install(CODE "
  get_filename_component(pc_prefix \"\${CMAKE_INSTALL_PREFIX}/\" ABSOLUTE)
  set(pc_libdir [[${CMAKE_INSTALL_LIBDIR}]])
  set(pc_to_include [[${pc_to_include}]])
  set(PROJECT_VERSION ${PROJECT_VERSION})
  include([[${CMAKE_CURRENT_LIST_DIR}/install_pc.cmake]])")
