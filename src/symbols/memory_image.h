#pragma once

#include "symbols/elf_file.h"

// ELF files that are made from memory, for code that has no file to open.
namespace weft::symbols {

// The vDSO, which is the same in every 64-bit process.
Fd copy_vdso();

// The unwind information and exported symbols of a library that was deleted or replaced while in
// use, as by an upgrade. `read` reads the process, which has the file's first byte at `start`.
Fd copy_loaded_file(const ReadBytes& read, std::uint64_t start, const ElfHead& head);

}  // namespace weft::symbols
