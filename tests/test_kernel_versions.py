"""What newer kernels do differently."""

import pytest
from recordings import compile_program, named
from support import events, needs, not_sanitized, weft
from vm.marks import every_kernel

pytest_plugins = ["vm.fixtures"]
pytestmark = [pytest.mark.vm, needs("trace-cmd"), not_sanitized]

NAMING = """#include <pthread.h>
#include <unistd.h>
static pthread_barrier_t named;
static void* work(void* number) {
  if ((long)number == 3) pthread_setname_np(pthread_self(), "by-itself");
  pthread_barrier_wait(&named);
  lseek(-1, (long)number, SEEK_SET);
  return NULL;
}
int main(void) {
  pthread_t threads[3];
  pthread_barrier_init(&named, NULL, 4);
  for (long n = 0; n < 3; ++n) pthread_create(threads + n, NULL, work, (void*)(n + 1));
  pthread_setname_np(threads[1], "by-main");
  work(0);
  for (int n = 0; n < 3; ++n) pthread_join(threads[n], NULL);
}
"""


@every_kernel
def test_a_thread_that_names_another_keeps_its_own_name(vm, tmp_path):
    """Linux 6.18 does not say who is renamed: WEFT_KERNEL=6.18 runs this there."""
    compile_program("gcc", NAMING, "-D_GNU_SOURCE", output="naming")
    vm.guest.put(tmp_path / "naming")
    vm.sh("weft record -e sys_enter_lseek -f 'fd > 1000000' -- ./naming")
    seeks = sorted((line["fields"]["offset"], line["comm"]) for line in vm.read())
    assert [comm for _, comm in seeks] == ["naming", "naming", "by-main", "by-itself"]


@every_kernel
def test_the_bytes_of_a_write_are_whole(vm, tmp_path):
    if "__buf_val" not in vm.sh("cat $T/events/syscalls/sys_enter_write/format").stdout:
        pytest.skip("this kernel does not record them")
    vm.sh(r"weft record -F -e sys_enter_write -- printf 'a\0b\n'")
    trace = vm.guest.fetch("trace.weft", tmp_path)
    (line,) = named(events(trace), "syscalls:sys_enter_write")
    assert line["fields"]["__buf_val"] == "6100620a"
    assert "(97 0 98 10), count" in weft("report", trace).stdout
