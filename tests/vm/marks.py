"""Which kernels a test runs in. Without a mark, it is the usual one."""

import pytest

# For the main paths, and for what depends on the kernel's version. The runs in other kernels
# are extended tests.
every_kernel = pytest.mark.vm(every_kernel=True)
