pkg_check_modules(libelf REQUIRED IMPORTED_TARGET libelf)
pkg_check_modules(seccomp REQUIRED IMPORTED_TARGET libseccomp)
weft_module(capture USES ring recording ftrace ctf dat timeline symbols
  LIBRARIES PkgConfig::libelf PkgConfig::seccomp)
