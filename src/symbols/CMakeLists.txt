pkg_check_modules(libdw REQUIRED IMPORTED_TARGET libdw libelf liblzma zlib)
weft_module(symbols USES base LIBRARIES PkgConfig::libdw ${CMAKE_DL_LIBS})
