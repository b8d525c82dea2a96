# Man pages and completions are written from the commands' own declarations, so they cannot drift.
if(NOT CMAKE_CROSSCOMPILING AND NOT WEFT_SANITIZE)
  add_executable(weft_manual main.cpp man_pages.cpp completions.cpp)
  target_include_directories(weft_manual PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(weft_manual PRIVATE weft_commands)
  set(written ${CMAKE_CURRENT_BINARY_DIR})
  add_custom_command(OUTPUT man1/weft.1 COMMAND weft_manual ${written} DEPENDS weft_manual)
  add_custom_target(weft_manual_files ALL DEPENDS man1/weft.1)

  install(DIRECTORY ${written}/man1 TYPE MAN)
  install(FILES ${written}/weft.bash RENAME weft
    DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
  # Debian's zsh looks in vendor-completions under /usr, and in site-functions under /usr/local.
  foreach(place vendor-completions site-functions)
    install(FILES ${written}/weft.zsh RENAME _weft DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/${place})
  endforeach()
endif()
# As in the checkout, so that the manual's links work.
install(FILES ../README.md ../CHANGELOG.md ../CONTRIBUTING.md TYPE DOC)
install(DIRECTORY ../docs ../examples TYPE DOC PATTERN __pycache__ EXCLUDE)
install(FILES ../tests/released/README.md DESTINATION ${CMAKE_INSTALL_DOCDIR}/tests/released)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The weft project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "tracer for programs, the kernel, guests and other hosts")
set(CPACK_PACKAGE_DESCRIPTION "weft records them on one timeline, and says where the time went.
It reads and writes CTF and trace.dat. This package also has libweft, its header and
its Python package.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libarchive13, libmicrohttpd12")  # loaded late, and so not found above
set(CPACK_DEBIAN_PACKAGE_SUGGESTS python3)
# weft.pc has to know where it will be.
set(CPACK_SET_DESTDIR ON)
set(CPACK_INSTALL_PREFIX /usr)
# CPack's own shlibs would offer other packages the stand-in for LTTng, under LTTng's sonames.
get_target_property(soversion weft SOVERSION)
file(CONFIGURE OUTPUT shlibs CONTENT "libweft @soversion@ weft (>= @PROJECT_VERSION@)\n")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_BINARY_DIR}/shlibs
  ${CMAKE_CURRENT_SOURCE_DIR}/debian/prerm)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_SOURCE_DIR}/debian/adapt.cmake)
include(CPack)
