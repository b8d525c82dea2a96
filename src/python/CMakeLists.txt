# The Python package, complete in python/weft of the build. It has its own libweft, under the usual
# soname, so a process that also has C++ tracepoints or the helper library gets one and not two.
if(NOT WEFT_PYTHON AND (NOT WEFT_TESTS OR WEFT_SANITIZE OR CMAKE_CROSSCOMPILING))
  return()
endif()
if(NOT WEFT_PYTHON)
  # The tests run under the system's interpreter, which need not be the first in PATH.
  find_program(Python_EXECUTABLE python3 HINTS /usr/bin)
endif()
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

set(package ${PROJECT_BINARY_DIR}/python/weft)
file(GLOB sources CONFIGURE_DEPENDS *.c)
Python_add_library(weft_python MODULE WITH_SOABI ${sources})
target_link_libraries(weft_python PRIVATE weft weft_ring)
target_compile_options(weft_python PRIVATE -O2 -Wno-unused-parameter)
target_compile_definitions(weft_python PRIVATE WEFT_VERSION="${PROJECT_VERSION}")
set_target_properties(weft_python PROPERTIES OUTPUT_NAME _weft LIBRARY_OUTPUT_DIRECTORY ${package}
  C_VISIBILITY_PRESET hidden BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)

file(GLOB files CONFIGURE_DEPENDS weft/*.py weft/*.pyi weft/py.typed)
add_custom_target(weft_python_package ALL
  COMMAND ${CMAKE_COMMAND} -E copy_if_different ${files} $<TARGET_SONAME_FILE:weft> ${package})
add_dependencies(weft_python_package weft_python)
