pkg_check_modules(seccomp REQUIRED IMPORTED_TARGET libseccomp)
weft_module(timeline USES formats recording LIBRARIES PkgConfig::seccomp)
