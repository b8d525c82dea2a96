add_executable(kv_server kv_server.cpp)
target_link_libraries(kv_server PRIVATE weft::weft Threads::Threads)

add_executable(shop shop.cpp)
target_link_libraries(shop PRIVATE Threads::Threads)
