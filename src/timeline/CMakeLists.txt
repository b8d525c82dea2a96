pkg_check_modules(seccomp REQUIRED IMPORTED_TARGET libseccomp)
weft_module(timeline USES event ctf dat recording LIBRARIES PkgConfig::seccomp)
