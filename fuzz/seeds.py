#!/usr/bin/env python3
"""Writes a starting corpus for each fuzz target. Usage: seeds.py REGCERT FOLDER"""

import os
import socket
import struct
import subprocess
import sys
import zlib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SOURCE = ROOT / "tests/cli/spills.c"
END = 5


def transcript(plugin: Path, triple: str) -> bytes:
    """What the plugin says of one module, heard in regcert's place."""
    name = f"regcert-seeds-{os.getpid()}"
    flags = [f"-fplugin={plugin}", f"--target={triple}", "-O2", "-S", "-o", os.devnull]
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"\0{name}")
        listener.listen()
        listener.settimeout(60)
        environment = os.environ | {"REGCERT_SOCKET": name}
        with subprocess.Popen(["clang-22", *flags, SOURCE], env=environment):
            heard = b""
            while True:
                with listener.accept()[0] as connection, connection.makefile("rb") as stream:
                    while header := stream.read(8):
                        kind, size = struct.unpack("II", header)
                        heard += header + stream.read(size)
                        if kind == END:
                            connection.sendall(struct.pack("I", 0))
                            return heard


def main(regcert: str, folder: Path) -> None:
    """Seeds come from the examples, the known faults and one C file."""
    for target in ["text", "json", "certificate", "plugin"]:
        (folder / target).mkdir(parents=True, exist_ok=True)
    for pattern in ["examples/*.ra", "spec/tests/*.ra", "tests/faults/*.ra"]:
        for file in ROOT.glob(pattern):
            (folder / "text" / file.name).write_bytes(file.read_bytes())
            twin = folder / "json" / f"{file.stem}.json"
            subprocess.run([regcert, "capture", file, "-o", twin], check=True)

    made = folder / "made"
    options = ["--quiet", "--certificates", str(made)]
    subprocess.run([regcert, "allocate", *options, ROOT / "examples", "-o", os.devnull], check=True)
    compile_it = [regcert, "compile", *options, "clang-22", "-O2", "-c", str(SOURCE), "-o"]
    cache = os.environ | {"XDG_CACHE_HOME": str(made)}
    subprocess.run([*compile_it, made / "spills.o"], check=True, env=cache)
    for file in made.glob("*.cert"):
        content = zlib.decompress(file.read_bytes().split(b"\n", 2)[2], wbits=-15)
        (folder / "certificate" / file.stem).write_bytes(content)

    plugin = max(made.glob("regcert/plugin/*.so"), key=lambda path: path.stat().st_mtime)
    for triple in ["x86_64-linux-gnu", "riscv64-linux-gnu", "thumbv7em-none-eabihf"]:
        (folder / "plugin" / triple).write_bytes(transcript(plugin, triple))


main(sys.argv[1], Path(sys.argv[2]).resolve())
