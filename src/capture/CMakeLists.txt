pkg_check_modules(libelf REQUIRED IMPORTED_TARGET libelf)
weft_module(capture USES ring recording ftrace ctf dat timeline LIBRARIES PkgConfig::libelf)
