pkg_check_modules(tracefs REQUIRED IMPORTED_TARGET libtracefs)
weft_module(ftrace USES base LIBRARIES PkgConfig::tracefs)
