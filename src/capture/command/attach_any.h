#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

// What an agent needs to attach to whatever runs on its machine, now or later.
namespace weft {

// Rings are never shared between users. This is `preferred`, unless weft is root and only other
// users run programs with weft in them: then it is the one who runs the most. Says in `left_out`
// whose programs that leaves.
uid_t choose_user_to_attach(uid_t preferred, std::vector<std::string>& left_out);

}  // namespace weft
