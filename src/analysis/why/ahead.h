#pragma once

#include "analysis/why/inquirer.h"
#include "analysis/why/stretches.h"

namespace weft::why {

// What the pool was serving while the subject waited, from `begin` until `next` took it up. Nothing
// if it served no other request.
std::optional<Ahead> find_ahead(Inquirer& inquirer, const Subject& subject, std::int64_t begin,
                                const Stretch& next);

}  // namespace weft::why
