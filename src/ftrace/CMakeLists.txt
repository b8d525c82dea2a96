pkg_check_modules(tracefs REQUIRED IMPORTED_TARGET libtracefs)
weft_module(ftrace USES kevent LIBRARIES PkgConfig::tracefs)
