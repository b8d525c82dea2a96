# Debian has no static Zydis, so the static agent must not need this folder.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  find_library(WEFT_ZYDIS Zydis REQUIRED)
endif()
weft_module(functions USES capture LIBRARIES ${WEFT_ZYDIS})
