"""weft as others get it: installed, from its .deb, from a clone, and in their CMake projects."""

import os
import re
import shutil
from pathlib import Path

import pytest
from fields import C_EVENTS, EVALUATED_ONCE, content
from support import BUILD, ROOT, WEFT, events, needs, needs_root, not_sanitized, run, weft

SOURCE = ROOT / "tests/programs/fields_c.c"
WRITTEN = BUILD / "packaging"
COMMANDS = re.findall(r"^  (\w+) ", weft("--help").stdout, re.MULTILINE)

pytestmark = not_sanitized


def options_of(command):
    names = re.findall(r"^  (-\S+)", weft(command, "--help").stdout, re.MULTILINE)
    return {name for spellings in names for name in spellings.split(",")} - {"-h"}


def check_main_job(tool, *programs):
    for program in programs:
        run(tool, "record", program, status=EVALUATED_ONCE)
        assert "c:scope" in run(tool, "why", "--span", "c:scope").stdout
        assert content(events()) == C_EVENTS


def build_project(finding, *options):
    """A separate project, with a program on each kind of libweft."""
    lines = ["cmake_minimum_required(VERSION 3.25)", "project(user C)", finding]
    for kind in ("weft", "static"):
        lines += [f"add_executable(by_{kind} {SOURCE})"]
        lines += [f"target_link_libraries(by_{kind} weft::{kind})"]
    Path("CMakeLists.txt").write_text("\n".join(lines))
    run("cmake", "-B", "out", "-G", "Ninja", *options)
    run("cmake", "--build", "out", timeout=900)
    return "out/by_weft", "out/by_static"


def test_version_and_examples():
    version = re.search(r"project\(weft VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
    assert weft("--version").stdout == f"weft {version}\n"
    assert {"record", "report", "why", "view", "agent"} <= set(COMMANDS)
    for command in COMMANDS:
        example = weft(command, "--help").stdout.split("Example:\n")[1]
        assert f"weft {command}" in example


@needs("man")
def test_man_pages_have_every_option():
    for command in COMMANDS:
        shown = run("man", "--warnings", "-l", WRITTEN / f"man1/weft-{command}.1")
        assert shown.stderr == ""
        assert options_of(command) - {"--help"} <= set(re.findall(r"-[\w-]+", shown.stdout))
    overview = run("man", "--warnings", "-l", WRITTEN / "man1/weft.1")
    assert re.findall(r"weft-(\w+)\(1\)", overview.stdout) == COMMANDS and overview.stderr == ""


def test_bash_completes():
    def complete(*words):
        script = '. "$0"; COMP_WORDS=(weft "$@"); COMP_CWORD=$#; _weft; echo - "${COMPREPLY[@]}"'
        return run("bash", "-c", script, WRITTEN / "weft.bash", *words).stdout.split()[1:]

    assert complete("rec") == ["record", "recover"]
    assert complete("record", "--when-full", "") == ["discard", "block", "overwrite"]
    assert complete("report", "--format", "j") == ["json"]
    assert complete("report", "tra") == []  # left to bash's file names
    for command in COMMANDS:
        assert set(complete(command, "-")) == options_of(command)


ZSH_TYPING = r"""
zmodload zsh/zpty
zpty shell zsh -fi
zpty -w shell 'fpath=($PWD $fpath); autoload compinit; compinit -uD; weft() { echo "<$*>" }'
for line in "$@"; do
  zpty -w shell "weft $line"
  zpty -r shell shown "*<${line[1,3]}*>*"
  echo "${${shown##*<}%%>*}"
done
"""


@needs("zsh")
def test_zsh_completes():
    shutil.copy(WRITTEN / "weft.zsh", "_weft")
    Path("spike.dat").touch()
    typed = [
        "recov\t",
        "record --when-f\tov\t",
        "report --form\tj\tspi\t",
        "stream --buffers per-t\t",
    ]
    assert run("zsh", "-fc", ZSH_TYPING, "-", *typed).stdout.splitlines() == [
        "recover",
        "record --when-full overwrite",
        "report --format json spike.dat",
        "stream --buffers per-thread",
    ]


@pytest.mark.slow
def test_installed_files_serve_pkg_config_and_find_package():
    prefix = Path("prefix").resolve()
    run("cmake", "--install", BUILD, "--prefix", prefix)
    libraries = next(prefix.rglob("libweft.a")).parent
    paths = os.environ | {"PKG_CONFIG_PATH": f"{libraries}/pkgconfig"}
    flags = run("pkg-config", "--cflags", "--libs", "weft", env=paths).stdout.split()
    run("gcc", SOURCE, *flags, "-o", "by_pkg_config")
    programs = build_project("find_package(weft REQUIRED)", f"-DCMAKE_PREFIX_PATH={prefix}")
    check_main_job(prefix / "bin/weft", "./by_pkg_config", *programs)

    (python,) = prefix.glob("lib/python3*/*-packages")
    script = ["/usr/bin/python3", "-c", "import weft; weft.event('py:hello')"]
    run(prefix / "bin/weft", "record", *script, env=os.environ | {"PYTHONPATH": str(python)})
    assert [line["name"] for line in events()] == ["py:hello"]
    for page in (prefix / "share/doc/weft").rglob("*.md"):
        for link in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text()):
            assert (page.parent / link).exists(), f"{page.name} links to {link}"


@pytest.mark.slow
@needs_root
@needs("dpkg-shlibdeps")
def test_the_deb_works_without_the_checkout():
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", ".", timeout=900)
    (package,) = Path().glob("weft_*.deb")
    depends = run("dpkg-deb", "--field", package, "Depends").stdout
    assert "libtracefs1" in depends and "libmicrohttpd12" in depends and "libarchive13" in depends
    assert "lttng" not in depends
    assert re.fullmatch("libweft 0 weft .*\n", run("dpkg-deb", "--info", package, "shlibs").stdout)
    shutil.copy(SOURCE, "program.c")
    # The installation goes to overlays that only this mount namespace sees.
    script = f"""
        mkdir layers; mount -t tmpfs layers layers
        for place in usr var etc; do
          mkdir -p layers/$place/upper layers/$place/work
          mount -t overlay overlay /$place \
            -o lowerdir=/$place,upperdir=layers/$place/upper,workdir=layers/$place/work
        done
        mount -t tmpfs hidden {BUILD}; mount -t tmpfs hidden {ROOT}
        dpkg --no-triggers --install {package} >&2
        gcc program.c $(pkg-config --cflags --libs weft) -o program
        if readelf -d program | grep PATH; then exit 1; fi
        weft record -o python.weft /usr/bin/python3 -c 'import weft; weft.event("py:hello")'
        weft record -o preload.weft --preload sleep 0
        weft report python.weft
        weft record ./program || test $? = {EVALUATED_ONCE}
        weft why --span c:scope; dpkg --listfiles weft
        dpkg --no-triggers --remove weft >&2
        test -z "$(find /usr/lib/python3* -name weft)"
    """
    shown = run("unshare", "--mount", "sh", "-ec", script, timeout=600).stdout
    assert content(events()) == C_EVENTS and "c:scope" in shown
    parts = ["py:hello", "completions/weft", "vendor-completions/_weft", "lttng/liblttng-ust.so.1"]
    for part in parts + [f"man1/weft-{command}.1.gz" for command in COMMANDS]:
        assert part in shown


needs_history = pytest.mark.skipif(not (ROOT / ".git").exists(), reason="not a git checkout")


@pytest.mark.slow
@needs_history
def test_a_clone_builds_and_installs():
    run("git", "clone", "--quiet", ROOT.as_uri(), "clone")
    # With the flags of scripts/test, the compiler cache has it all.
    cached = os.environ | {"CCACHE_BASEDIR": str(Path("clone").resolve()), "CCACHE_NOHASHDIR": "1"}
    if "LANG" not in cached:
        cached.pop("LC_CTYPE", None)  # Python set it, and the cache tells locales apart.
    for step in (
        ["--preset", "release", "-DWEFT_TESTS=OFF", "-DWEFT_WERROR=ON"],
        ["--build", "--preset", "release"],
        ["--install", "build/release", "--prefix", Path("prefix").resolve()],
    ):
        run("cmake", *step, cwd="clone", env=cached, timeout=1500)
    shutil.rmtree("clone")
    run("gcc", SOURCE, "-Iprefix/include", next(Path("prefix").rglob("libweft.a")), "-o", "program")
    check_main_job("prefix/bin/weft", "./program")


@pytest.mark.slow
@needs_history
def test_fetch_content_builds_only_the_library():
    commit = run("git", "-C", ROOT, "rev-parse", "HEAD").stdout.strip()
    finding = f"""include(FetchContent)
        FetchContent_Declare(weft GIT_REPOSITORY {ROOT.as_uri()} GIT_TAG {commit})
        FetchContent_MakeAvailable(weft)"""
    # With this, no library, header or package of the machine can be found.
    hidden = [f"-DCMAKE_FIND_ROOT_PATH_MODE_{x}=ONLY" for x in ("LIBRARY", "INCLUDE", "PACKAGE")]
    programs = build_project(finding, "-DCMAKE_FIND_ROOT_PATH=/nowhere", *hidden)
    built = {path.parent.name for path in Path("out/_deps/weft-build").rglob("*.o")}
    assert built == {"weft_probe.dir"}
    assert "libstdc++" not in run("ldd", *programs).stdout
    check_main_job(WEFT, *programs)
