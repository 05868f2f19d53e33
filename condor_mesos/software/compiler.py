"""Debian 13's C++ compiler, run from a folder.

The g++ driver would start each stage on the host's libc, so the stages are called one by one instead.
"""

from dataclasses import dataclass
from pathlib import Path

from .sysroot import Sysroot

TARGET = "x86_64-linux-gnu"
GCC = f"gcc/{TARGET}/14"
HEADERS = ["include/c++/14", f"include/{TARGET}/c++/14", f"lib/{GCC}/include", f"include/{TARGET}", "include"]


@dataclass(frozen=True)
class Compiler:
    tools: Sysroot

    def compile(self, source: Path) -> Path:
        """Returns the object file."""
        assembly, result = (self.tools.root / f"{source.stem}.{suffix}" for suffix in "so")
        headers = [f"-isystem{self.tools.root}/usr/{folder}" for folder in HEADERS]
        options = ["-quiet", "-nostdinc", "-D_GNU_SOURCE", "-std=c++20", "-fPIC"]
        self.tools.run(f"usr/libexec/{GCC}/cc1plus", *options, *headers, source, "-o", assembly)
        self._binutil("as", assembly, "-o", result)
        return result

    def link_library(self, output: Path, *arguments: str | Path) -> None:
        self._binutil("ld.bfd", "-shared", "-o", output, *arguments)

    def link_program(self, output: Path, runtime: Sysroot, *arguments: str | Path) -> None:
        """The program runs on the loader and libraries of `runtime`, and binds each function at its first call."""
        libc, gcc = self.tools.libraries, self.tools.root / "usr/lib" / GCC
        self._binutil(
            "ld.bfd",
            *("-pie", "--eh-frame-hdr", "-z", "lazy", "-o", output, "--dynamic-linker", runtime.loader),
            *("--disable-new-dtags", "-rpath", runtime.libraries, "-L", runtime.libraries),
            *(libc / "Scrt1.o", libc / "crti.o", gcc / "crtbeginS.o"),
            *arguments,
            *("-l:libstdc++.so.6", "-l:libgcc_s.so.1", "-l:libc.so.6"),
            *(libc / "libc_nonshared.a", gcc / "crtendS.o", libc / "crtn.o"),
        )

    def undefined_symbols(self, library: Path) -> list[str]:
        """Each is NAME or NAME@VERSION."""
        return self._binutil("nm", "--dynamic", "--undefined-only", "--just-symbols", library).split()

    def _binutil(self, name: str, *arguments: str | Path) -> str:
        return self.tools.run(f"usr/bin/{TARGET}-{name}", *arguments)
