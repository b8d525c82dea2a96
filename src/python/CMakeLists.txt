# The Python package, complete in python/weft of the build. It has its own libweft, under the usual
# soname, so a process that also has C++ tracepoints or the helper library gets one and not two.
if(NOT WEFT_PYTHON AND (NOT WEFT_TOOL OR WEFT_SANITIZE OR CMAKE_CROSSCOMPILING))
  return()
endif()
if(NOT WEFT_PYTHON)
  # The tests and the .deb use the system's interpreter, which need not be the first in PATH.
  find_program(Python_EXECUTABLE python3 HINTS /usr/bin)
endif()
if(WEFT_PYTHON OR WEFT_TESTS)
  set(required REQUIRED)
endif()
find_package(Python 3.11 ${required} COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  message(STATUS "Without the headers of Python 3.11 or later, weft's Python package is left out")
  return()
endif()

# Debian's interpreter looks here under both /usr and /usr/local.
cmake_path(GET Python_SITEARCH FILENAME site)
set(place lib/python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR}/${site}/weft)
# Installed, it uses the prefix's libweft.
file(RELATIVE_PATH to_libweft ${CMAKE_INSTALL_PREFIX}/${place} ${CMAKE_INSTALL_FULL_LIBDIR})

set(package ${PROJECT_BINARY_DIR}/python/weft)
file(GLOB sources CONFIGURE_DEPENDS *.c)
Python_add_library(weft_python MODULE WITH_SOABI ${sources})
target_link_libraries(weft_python PRIVATE weft weft_ring)
target_compile_options(weft_python PRIVATE -O2 -Wno-unused-parameter)
target_compile_definitions(weft_python PRIVATE WEFT_VERSION="${PROJECT_VERSION}")
set_target_properties(weft_python PROPERTIES OUTPUT_NAME _weft LIBRARY_OUTPUT_DIRECTORY ${package}
  C_VISIBILITY_PRESET hidden BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)
if(WEFT_TOOL)
  set_property(TARGET weft_python APPEND PROPERTY INSTALL_RPATH $ORIGIN/${to_libweft})
endif()

file(GLOB files CONFIGURE_DEPENDS weft/*.py weft/*.pyi weft/py.typed)
add_custom_target(weft_python_package ALL
  COMMAND ${CMAKE_COMMAND} -E copy_if_different ${files} $<TARGET_SONAME_FILE:weft> ${package})
add_dependencies(weft_python_package weft_python)

install(TARGETS weft_python DESTINATION ${place})
install(FILES ${files} DESTINATION ${place})
