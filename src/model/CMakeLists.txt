pkg_check_modules(seccomp REQUIRED IMPORTED_TARGET libseccomp)
weft_module(model USES timeline LIBRARIES PkgConfig::seccomp)
