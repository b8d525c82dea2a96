add_executable(kv_server kv_server.cpp)
target_link_libraries(kv_server PRIVATE weft::weft Threads::Threads)
target_compile_options(kv_server PRIVATE -g)

add_executable(shop shop.cpp)
target_link_libraries(shop PRIVATE Threads::Threads)

foreach(name bank coroutines pages tiers)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE weft::weft Threads::Threads)
  target_compile_options(${name} PRIVATE -g)
endforeach()
