#pragma once

#include <string>
#include <vector>

#include "dat/container.h"
#include "dat/writer.h"
#include "kevent/subbuffer.h"

// The texts in a file's metadata sections. Each function gives what is intact, and reports the
// rest.
namespace weft::dat {

struct HeaderTexts {
  std::string page;
  std::string event;
};

// Unlike the others, it throws an Error at damage.
Guest decode_guest(const Container& file, const StoredOption& option);

HeaderTexts load_headers(const Container& file);
kevent::SubbufferLayout load_layout(const Container& file);
std::vector<EventSystem> load_systems(const Container& file);
// For kallsyms, printk and cmdlines.
std::string load_text(const Container& file, OptionId id);
std::string load_latency_text(const Container& file, const Buffer& buffer);

}  // namespace weft::dat
