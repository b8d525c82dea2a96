# libweft. It is C++ inside, but uses nothing that needs the C++ runtime.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(weft_probe OBJECT ${sources})
target_link_libraries(weft_probe PRIVATE weft_ring)
set_target_properties(weft_probe PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
# The thread sanitizer sees neither restartable sequences nor the other processes.
# The checks of vptr and function need the C++ runtime.
target_compile_options(weft_probe PRIVATE -O2 -fno-exceptions -fno-rtti -fno-threadsafe-statics
  -ftls-model=initial-exec -fno-sanitize=thread,vptr -U_GLIBCXX_ASSERTIONS
  $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)

add_library(weft SHARED $<TARGET_OBJECTS:weft_probe>)
target_link_libraries(weft PRIVATE ${CMAKE_DL_LIBS})
add_library(weft_static STATIC "$<FILTER:$<TARGET_OBJECTS:weft_probe>,EXCLUDE,/(setuid|pthread_create)\\.cpp>")
add_library(weft::weft ALIAS weft)
add_library(weft::static ALIAS weft_static)
set_target_properties(weft PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
set_target_properties(weft_static PROPERTIES EXPORT_NAME static)
# nodelete: a plug-in may come and go, but the process stays in its recording.
# now: lazy binding in a signal handler could overflow a small stack.
# noseparate-code: two mappings fewer at every program's start.
target_link_options(weft PRIVATE LINKER:-z,nodelete,-z,now,-z,noseparate-code,--as-needed)
foreach(library weft weft_static)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME weft LINKER_LANGUAGE C
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
endforeach()
