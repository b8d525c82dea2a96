# cmake -DFILES=FILE;... -DOUTPUT=SOURCE -P embed.cmake
# Writes the C++ source of page_files().
set(entries "")
foreach(path IN LISTS FILES)
  cmake_path(GET path FILENAME name)
  file(SIZE ${path} size)
  file(READ ${path} bytes HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
  string(APPEND entries "      {\"${name}\", {\"${bytes}\", ${size}}},\n")
endforeach()
file(WRITE ${OUTPUT} "#include <vector>

#include \"view/page_files.h\"

std::span<const weft::view::PageFile> weft::view::page_files() {
  static const std::vector<PageFile> files = {
${entries}  };
  return files;
}
")
