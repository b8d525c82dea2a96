pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)
find_package(ZLIB REQUIRED)
weft_module(dat USES kevent clock LIBRARIES PkgConfig::zstd ZLIB::ZLIB)
