"""The fields of the kernel events that tests dictate."""

COMM = "char {}comm[16]"
WAKE = [(COMM.format(""), 16), ("int pid", 4)]
FIELDS = {
    "sched:sched_switch": [
        (COMM.format("prev_"), 16),
        ("int prev_pid", 4),
        ("long prev_state", 8),
        (COMM.format("next_"), 16),
        ("int next_pid", 4),
    ],
    "sched:sched_waking": WAKE,
    "sched:sched_wakeup": WAKE,
    "sched:sched_wakeup_new": WAKE,
    "raw_syscalls:sys_enter": [("long id", 8)],
    "raw_syscalls:sys_exit": [("long id", 8)],
    "syscalls:sys_enter_read": [],
    "syscalls:sys_exit_read": [],
    "irq:irq_handler_entry": [("int irq", 4), ("char name[16]", 16)],
    "irq:irq_handler_exit": [("int irq", 4)],
    "irq:softirq_raise": [("unsigned int vec", 4)],
    "irq:softirq_entry": [("unsigned int vec", 4)],
    "irq:softirq_exit": [("unsigned int vec", 4)],
    "irq_vectors:local_timer_entry": [],
    "irq_vectors:local_timer_exit": [],
    "ftrace:funcgraph_entry": [("unsigned long func", 8), ("int depth", 4)],
    "ftrace:funcgraph_exit": [("unsigned long func", 8), ("int depth", 4)],
    "ftrace:user_stack": [("unsigned int tgid", 8), ("unsigned long caller[8]", 64)],
    "ftrace:kernel_stack": [("int size", 8), ("unsigned long caller[8]", 64)],
    "disk:issue": [("long sector", 8), ("int owner", 4)],
    "disk:done": [("int sector", 4)],
}
