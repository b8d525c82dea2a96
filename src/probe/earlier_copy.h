#pragma once

#include "probe/process.h"

namespace weft::probe {

// For a copy of the library that is linked into a plug-in: the Process of a copy that was loaded
// before it, even one since unloaded. Nothing can be unmapped safely when a plug-in goes, so
// without this each load would cost the program more addresses.
Process* find_earlier_copy(std::uint64_t magic);

// Whether this copy is linked into the program itself.
bool is_in_program();

}  // namespace weft::probe
