#pragma once

#include <cstdint>

// What kind of thing each descriptor is, asked of the kernel once and then remembered.
namespace weft::preload {

struct DescriptorKind {
  bool is_known : 1;
  bool is_stream : 1;  // a socket, pipe, terminal or the like: something that input arrives on
  bool is_socket : 1;
  bool blocks : 1;
  bool is_outgoing : 1;  // this process connected it
  bool is_program : 1;
};

DescriptorKind kind_of(int fd);
// Makes no system call.
bool is_outgoing(int fd);

// They are about to be closed or replaced.
void forget(unsigned first, unsigned last);
// Its flags may have changed.
void doubt(int fd);

}  // namespace weft::preload
