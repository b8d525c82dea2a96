find_package(CLI11 REQUIRED)

# Commands register themselves, so their objects are linked whole and not through an archive.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
file(GLOB folders RELATIVE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/src/*/CMakeLists.txt)
list(TRANSFORM folders REPLACE "(.*)/CMakeLists.txt" "weft_\\1")
list(REMOVE_ITEM folders weft_cli weft_probe)

add_executable(weft_cli ${sources})
set_target_properties(weft_cli PROPERTIES OUTPUT_NAME weft)
target_compile_definitions(weft_cli PRIVATE WEFT_VERSION="${PROJECT_VERSION}")
target_link_libraries(weft_cli PRIVATE ${folders} CLI11::CLI11)
install(TARGETS weft_cli)
