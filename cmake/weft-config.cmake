# weft::weft is the shared library, and weft::static the static one.
include(${CMAKE_CURRENT_LIST_DIR}/weft-targets.cmake)
