# static/weft: the `agent` command alone, with every library linked in. It reuses the objects of the
# full command.
pkg_check_modules(agent_needs REQUIRED libtracefs libtraceevent libdw libelf liblzma libzstd zlib
  libseccomp)

add_executable(weft_static_agent ${PROJECT_SOURCE_DIR}/cmake/static_fmt.cpp
  ${PROJECT_SOURCE_DIR}/cmake/static_formats.cpp)
target_include_directories(weft_static_agent PRIVATE ${PROJECT_SOURCE_DIR}/src)
set_target_properties(weft_static_agent PROPERTIES OUTPUT_NAME weft
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/static)
target_compile_options(weft_static_agent PRIVATE -O0)
target_link_options(weft_static_agent PRIVATE -static -s)
target_link_directories(weft_static_agent PRIVATE ${agent_needs_STATIC_LIBRARY_DIRS})
target_sources(weft_static_agent PRIVATE
  $<TARGET_OBJECTS:weft_cli> $<TARGET_OBJECTS:weft_agent_command>)
add_dependencies(weft_static_agent weft_cli)

# By file, since the targets would bring their shared libraries along.
foreach(folder remote capture timeline formats symbols ftrace ctf dat kevent recording event clock
    base)
  target_link_libraries(weft_static_agent PRIVATE $<TARGET_FILE:weft_${folder}>)
endforeach()
target_link_libraries(weft_static_agent PRIVATE
  ${agent_needs_STATIC_LIBRARIES} fmt::fmt-header-only Threads::Threads)
