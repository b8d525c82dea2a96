find_package(CLI11 REQUIRED)

# Commands register themselves, so their objects are linked whole and not through an archive.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
file(GLOB folders RELATIVE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/src/*/CMakeLists.txt)
list(TRANSFORM folders REPLACE "(.*)/CMakeLists.txt" "weft_\\1")
list(REMOVE_ITEM folders weft_cli weft_probe weft_preload weft_lttng weft_python)

list(FILTER sources EXCLUDE REGEX "/(main|parser)\\.cpp$")

# The static agent has only these.
set(agent_sources ${sources})
list(FILTER agent_sources INCLUDE REGEX "/(command|agent|kernel_options|tracecmd_[a-z_]+)\\.cpp$")
list(REMOVE_ITEM sources ${agent_sources})
weft_join(agent_sources agent ${agent_sources})
weft_join(sources commands ${sources})
add_library(weft_agent_command OBJECT ${agent_sources} parser.cpp)
add_library(weft_commands OBJECT ${sources})
target_sources(weft_commands INTERFACE $<TARGET_OBJECTS:weft_agent_command>)
foreach(target weft_agent_command weft_commands)
  target_link_libraries(${target} PUBLIC ${folders} PRIVATE CLI11::CLI11)
  target_precompile_headers(${target} REUSE_FROM weft_headers)
  target_compile_options(${target} PRIVATE ${module_options})
  target_compile_definitions(${target} PUBLIC WEFT_VERSION="${PROJECT_VERSION}")
endforeach()

add_executable(weft_cli main.cpp)
set_target_properties(weft_cli PROPERTIES OUTPUT_NAME weft)
target_link_libraries(weft_cli PRIVATE weft_commands)
add_dependencies(weft_cli weft_preload weft_lttng_tracepoint)
install(TARGETS weft_cli)

if(WEFT_STATIC_AGENT)
  include(${PROJECT_SOURCE_DIR}/cmake/static_agent.cmake)
endif()
