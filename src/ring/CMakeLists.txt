# All headers: the traced program and the recorder compile the same definitions.
add_library(weft_ring INTERFACE)
target_include_directories(weft_ring INTERFACE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)

file(GLOB tests CONFIGURE_DEPENDS *_test.cpp)
weft_unit_tests(ring weft_ring ${tests})
