add_executable(kv_server kv_server.cpp)
target_link_libraries(kv_server PRIVATE weft::weft Threads::Threads)
