pkg_check_modules(seccomp REQUIRED IMPORTED_TARGET libseccomp)
weft_module(analysis USES timeline LIBRARIES PkgConfig::seccomp)
