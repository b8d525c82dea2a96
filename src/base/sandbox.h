#pragma once

#include <string_view>

// What the sandbox that weft runs in lets it do. A seccomp filter may kill for a system call, so
// under one, each call that services are often denied is first tried in a child.
namespace weft {

// Whether a child outlives `calls`, which may only make system calls.
bool survives(void (*calls)());

// False if a filter kills for this system call. One that only makes it fail is the caller's to see.
bool may_call(long number);
// Throws if it does. `purpose` is what needs the call, such as "--user".
void require_call(long number, std::string_view name, std::string_view purpose);

bool has_capability(int capability);
// As access(2), but with the capabilities that a service may have without being root.
bool may_access(const char* path, int mode);

// Whether /proc shows processes, and nothing about the machine.
bool proc_has_only_pids();

}  // namespace weft
