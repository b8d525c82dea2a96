#include <weft/trace.h>

int main(int argc, char** argv) {
  WEFT_EVENT("bench:start", (argc, argc), (name, argv[0]));
  return 0;
}
