"""The text of kernel events: print fmts, trace_printk, and what trace-cmd's plugins reformat."""

import random
import re

import pytest
from dat_builder import Dat, Format
from dat_support import bodies, report, their_report
from support import events, needs

BASE = 0xFFFFFFFF81000000
KALLSYMS = (
    "".join(f"{BASE + 256 * i:x} T fn{i}\n" for i in range(8)) + f"{BASE + 256:x} t alias\t[m]\n"
)
FIELDS = [
    ("int a", 4),
    ("u64 b", 8),
    ("char s[16]", 16),
    ("u8 raw[28]", 28),
    ("__data_loc char[] t", 4),
    ("__data_loc u8[] m", 4),
]
RAW = bytes([10, 0, 0, 80, 0, 0, 0, 0, 0xFE, 0x80] + [0] * 13 + [1])


def printing(print_fmts, **settings):
    formats = [Format(f"test:e{id}", id, FIELDS, text) for id, text in enumerate(print_fmts, 1)]
    trace = Dat(formats, kallsyms=KALLSYMS, printk='0x5 : "five"\n', **settings)
    for event in formats:
        trace.add(
            10**9,
            event,
            -3,
            BASE + 0x210,
            b"abc",
            RAW,
            b"text\0",
            bytes([0x8F, 1, 0, 0, 0, 0, 0, 0]),
        )
    return trace.write()


AS_TRACE_CMD = [
    '"%d %u %x %X %o %hd %hhu %lld", ' + ", ".join(["REC->a"] * 8),
    '"%5d|%-5d|%05d|%03d|%.3d|%#x|%#010llx|%016llx|%020llu", '
    + ", ".join(["REC->a"] * 6 + ["REC->b"] * 3),
    r'"%s|%8s|%-8s|%.2s|%.*s|%*d\t100%%\n", '
    "REC->s, REC->s, __get_str(t), REC->s, 1, REC->s, 6, REC->a",
    '"%p %p %ps %pS %pf %pK", REC->b, 0, (void *)REC->b, REC->b, REC->a, REC->b',
    '"%pISpc %pISc %pIS", REC->raw, REC->raw, REC->raw',
    '"%pI6 %pI6c %pi6 %pU %pUL", REC->s, REC->s, REC->s, REC->s, REC->s',
    '"%pI4 %pi4 %pI4h", REC->a, REC->a, REC->a',
    '"%s", __print_flags(REC->a & 15, "|", {1, "A"}, {(1 << 1), "B"}, {4, "C"})',
    '"%s %s", __print_symbolic(REC->a & 3, {1, "one"}), __print_symbolic(REC->a, {1, "one"})',
    '"%s", __print_symbolic(REC->a & 1, {HI_SOFTIRQ, "HI"}, {TIMER_SOFTIRQ, "TIMER"})',
    '"%s|%s|%s", __print_hex(REC->raw, 4), __print_hex_str(REC->raw, 4), '
    "__print_array(REC->raw, 2, 2)",
    '"%s|%*phD|%d", __get_bitmask(m), 2, __get_dynamic_array(m), __get_dynamic_array_len(m)',
    '"%d %u %d %s", (u8)REC->a, REC->raw[3], (REC->a >> 4) & 0xff, REC->a ? "yes" " sir" : "no"',
    '"%s %s %lu", jbd2_dev_to_name(REC->a), xen_hypercall_name(10), sizeof(unsigned long)',
    '"%llx", fn3 + REC->raw[0]',
]


@needs("trace-cmd")
@pytest.mark.parametrize("endian", ["little", "big"])
def test_print_fmts_give_trace_cmds_bytes(endian):
    # trace-cmd reads these in its own byte order.
    chosen = [
        text
        for text in AS_TRACE_CMD
        if endian == "little" or not re.search("%pIS|_array[(]REC", text)
    ]
    path = printing(chosen, endian=endian)
    for style in [[], ["-R"]]:
        assert report(path, *style).split("\n") == their_report(path, *style).split("\n")


RIGHT = {
    "\"%c%c %d\", REC->s[0], REC->a ? 'y' : 'n', REC->a": "ay -3",
    '"%+d|% d|%jd", 4, 4, 4': "+4| 4|4",
    '"%d", REC->raw[0] - 1 - 1': "8",
    '"%d", REC->raw[0] & (1 | 2 | 4)': "2",
    '"%d", REC->raw[0] ^ 3': "9",
    '"%s", REC->a ? "first" : REC->b ? "second" : "third"': "first",
    '"%d", REC->a / REC->raw[1]': "0",
    '"%s", __print_flags_u64(REC->b >> 60, "+", {3, "low"}, {12, "high"})': "low+high",
    '"%s %d", __get_cpumask(m), sizeof(u16)': "0-3,7-8 2",
    '"%*ph %pM %pMR", 2, REC->raw, REC->raw, REC->s': "0a 00 0a:00:00:50:00:00 00:00:00:63:62:61",
    '"%s %x", (char *)REC->s, __fswab16(0x1234)': "abc 3412",
    '"%d|%s", REC->raw[4000], __print_hex(REC->s, -1)': "0|",
}


def test_where_trace_cmd_is_wrong():
    assert bodies(printing(RIGHT)) == list(RIGHT.values())


def test_a_print_fmt_that_cannot_be_followed_shows_the_fields():
    hopeless = [
        '"%s", decode(REC->a)',
        '"%d %d", REC->a',
        '"%d", REC->nothing',
        '"%d", ({ 1; })',
        '"open',
        "",
        '"%y"',
    ]
    hopeless += [
        '"%d", ' + "(" * 50000,
        '"%d", REC->a' + " + REC->a" * 5000,
        '"%d", ' + "-" * 50000 + "1",
    ]
    texts = bodies(printing(hopeless + ['"fine"']))
    assert texts.pop() == "fine"
    assert len(texts) == len(hopeless)
    assert all(text.startswith(f"a=-3 b={BASE + 0x210} s=abc raw=") for text in texts)


def switch_format(print_fmt):
    fields = [
        ("char prev_comm[16]", 16),
        ("int prev_pid", 4),
        ("int prev_prio", 4),
        ("long prev_state", 8),
    ]
    fields += [("char next_comm[16]", 16), ("int next_pid", 4), ("int next_prio", 4)]
    return Format("sched:sched_switch", 1, fields, print_fmt)


@pytest.mark.parametrize(
    "print_fmt,letters",
    [
        (
            '"%s", __print_flags(REC->prev_state, "|", {1, "S"}, {2, "D"}, {16, "Z"}, {128, "K"})',
            ["R", "S", "Z", "D|K", "R"],
        ),
        ('"no letters"', ["R", "S", "X", "D|I", "R"]),
    ],
)
def test_task_states_have_their_kernels_letters(print_fmt, letters):
    event = switch_format(print_fmt)
    trace = Dat([event])
    for state in [0, 1, 16, 130, 4096]:
        trace.add(1, event, b"0123456789abcdef", 7, 120, state, b"b", 8, -1)
    assert bodies(trace.write()) == [
        f"0123456789abcdef:7 [120] {letter} ==> b:8 [-1]" for letter in letters
    ]


@pytest.mark.parametrize("endian,size", [("little", 8), ("big", 4)])
def test_trace_printk(endian, size):
    fields = [("unsigned long ip", size), ("const char * fmt", size), ("u32 buf[]", 0)]
    bprint = Format("ftrace:bprint", 6, fields, '"%ps: %s", (void *)REC->ip, REC->fmt')
    printk = r'0x10 : "%s=%-3d|%c%hd|%lu %llx %pI4 %ps %.*s\n"' + "\n"
    trace = Dat(
        [bprint], endian=endian, long_size=size, printk=printk, kallsyms="100 T caller\n200 T end\n"
    )
    packed = (
        b"ab\0\0"
        + trace.pack("icxh", -1, b"x", -2)
        + trace.integer(7, size)
        + trace.pack("Q", 2**40)
    )
    packed += b"1.2.3.4\0" + trace.integer(0x101, size) + trace.pack("i", 2) + b"xyz\0"
    trace.add(1, bprint, 0x100, 0x10, packed)
    trace.add(2, bprint, 0x100, 0x20, b"")
    message = "ab=-1 |x-2|7 10000000000 1.2.3.4 caller xy"
    assert bodies(trace.write()) == [f"caller: {message}", "caller: (NO FORMAT FOUND at 20)"]
    assert events("trace.dat")[0]["fields"]["buf"] == message


LONG = "unsigned long "
FUNCTION = Format(
    "ftrace:function", 1, [(LONG + "ip", 8), (LONG + "parent_ip", 8)], '"%ps", REC->ip'
)
ENTRY = Format(
    "ftrace:funcgraph_entry", 11, [(LONG + "func", 8), ("int depth", 4)], '"--> %ps", REC->func'
)
EXIT = Format(
    "ftrace:funcgraph_exit",
    10,
    [(LONG + "func", 8), ("int depth", 4), ("u64 calltime", 8), ("u64 rettime", 8)],
    '"<-- %ps", REC->func',
)


@needs("trace-cmd")
@pytest.mark.parametrize("compression", ["none", "zstd"])
def test_calls_fold_and_indent_across_sub_buffers_chunks_and_batches(compression):
    generator = random.Random(1)
    trace = Dat(
        [FUNCTION, ENTRY, EXIT], kallsyms=KALLSYMS, compression=compression, pages_in_chunk=16
    )
    for time in range(10**9, 10**9 + 20000):
        function, other = (BASE + 128 * generator.choice([0, 1, 2, 5, 40]) for _ in range(2))
        depth, cpu = generator.randrange(4), int(generator.random() < 0.1)
        if generator.random() < 0.2:
            trace.add(time, FUNCTION, function, other, cpu=cpu)
            continue
        trace.add(time, ENTRY, function, depth, cpu=cpu)
        duration = generator.randrange(10 ** generator.randrange(1, 12))
        returning = generator.choice([function] * 5 + [other])
        trace.add(
            time,
            EXIT,
            returning,
            depth,
            5,
            5 + duration,
            cpu=cpu,
            pid=generator.choice([7] * 9 + [8]),
        )
    path = trace.write()
    assert report(path).split("\n") == their_report(path).split("\n")


def u64s(names):
    return [(f"u64 {name}", 8) for name in names.split()]


@needs("trace-cmd")
def test_plugins_give_trace_cmds_bytes():
    generator = random.Random(1)
    trace = Dat([], kallsyms=KALLSYMS)

    def add(name, fields, rows, print_fmt='"plain"'):
        event = Format(name, len(trace.formats) + 1, fields, print_fmt)
        trace.formats.append(event)
        for row in rows:
            trace.add(10**9, event, *row)

    addresses = [BASE, BASE + 256, BASE + 0x123, 0x77]
    exits = [
        (isa, reason, BASE, 1, 2) for isa in (1, 2, 3) for reason in [*range(150), 0x400, 0x402]
    ]
    add("kvm:kvm_exit", u64s("isa exit_reason guest_rip info1 info2"), exits)
    add("kvm:kvm_entry", u64s("vcpu_id rip"), [(1, BASE)])
    nested = u64s("rip exit_code exit_info1 exit_info2 exit_int_info exit_int_info_err")
    add("kvm:kvm_nested_vmexit", nested, [range(9, 15)])
    add(
        "kvm:kvm_emulate_insn",
        u64s("rip csbase len flags failed") + [("u8 insn[15]", 15)],
        [(1, 2, 3, 0, 1, b"abc")],
    )
    roles = [(5, generator.getrandbits(25), 2, i % 2, i % 3) for i in range(20)]
    add("kvmmmu:kvm_mmu_get_page", u64s("gfn role root_count unsync created"), roles)
    futexes = [(1, op | flags, 2, 3, 4, 5) for op in range(13) for flags in (0, 128, 384)]
    add("syscalls:sys_enter_futex", u64s("uaddr op val utime uaddr2 val3"), futexes)
    add(
        "timer:hrtimer_start",
        u64s("hrtimer function expires softexpires"),
        [(1, a, 2, 3) for a in addresses],
    )
    add("timer:hrtimer_expire_entry", u64s("hrtimer now function"), [(1, 2, a) for a in addresses])
    add("kmem:kfree", u64s("call_site"), [(a,) for a in addresses])
    add("tlb:tlb_flush", u64s("reason pages"), [(reason, -1) for reason in range(6)])
    add(
        "sched:sched_wakeup",
        [("char comm[16]", 16)] + u64s("pid prio success target_cpu"),
        [(b"a", 1, 2, 1, 1234)],
    )
    add(
        "ftrace:kernel_stack",
        u64s("size") + [(LONG + "caller[8]", 0)],
        [(3, trace.pack("4Q", BASE, 5, 2**64 - 1, 6))],
    )
    add(
        "ftrace:func_repeats",
        u64s("ip parent_ip count top_delta_ts bottom_delta_ts"),
        [(BASE, 0, 3, 0, 2400)],
    )
    commands = [bytes([op, 0x30, *range(1, 7), 0, 13, *range(22)]) for op in range(256)]
    parse_cdb = '"%s", scsi_trace_parse_cdb(p, __get_dynamic_array(cmnd), 32)'
    add("scsi:start", [("__data_loc unsigned char[] cmnd", 4)], [(c,) for c in commands], parse_cdb)
    path = trace.write()
    assert report(path).split("\n") == their_report(path).split("\n")


def test_only_the_print_fmt_tells_bytes_from_text():
    """As the system calls of Linux 7.3 have them."""
    fields = [("__data_loc char[] __buf_val", 4), ("__data_loc char[] __name_val", 4)]
    text = '"(%s) %s", __print_dynamic_array(__buf_val, 1), __get_str(__name_val)'
    write = Format("syscalls:sys_enter_write", 1, fields, text)
    trace = Dat([write])
    trace.add(1000, write, b"a\n\0b", b"path\0")
    trace.add(2000, write, b"", b"\0")
    values = [list(line["fields"].values()) for line in events(trace.write())]
    assert values == [["610a0062", "path"], ["", ""]]
    assert bodies("trace.dat") == ["(97 10 0 98) path", "() "]
    assert bodies("trace.dat", "-R")[0] == "__buf_val=ARRAY[61, 0a, 00, 62] __name_val=path"
