"""Times the ckpt commands on 10,000 and 100,000 variables: python scripts/ckpt_scaling.py [TENSORFERRY].

Ten times the variables should cost about ten times the time.
"""

import json
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

COUNTS = (10_000, 100_000)
ROUNDS = 3
COMMANDS = {
    "import": "import weights.safetensors old --force",
    "ls": "ls old",
    "export": "export old out.npz --force",
    "rename --regex": "rename old new --regex weights$ kernel --force",
    "rename --map": "rename old mapped --map map.json --force",
    "rename --like": "rename old paired --like new --force",
    "diff": "diff new paired --exit-code",
}


def write_inputs(folder: Path, count: int) -> None:
    """Half of the tensors are optimizer slots, which have to follow their variables."""
    weights = [f"tower_{i % 7}/block_{i}/weights" for i in range(count // 2)]
    names = weights + [f"{name}/Adam" for name in weights]
    table = {
        name: {"dtype": "F32", "shape": [4], "data_offsets": [16 * i, 16 * i + 16]} for i, name in enumerate(names)
    }
    header = json.dumps(table).encode()
    (folder / "weights.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + bytes(16 * count))
    (folder / "map.json").write_text(json.dumps({name: f"model/{name}" for name in weights}))


def seconds(program: str, arguments: str, folder: Path) -> float:
    start = time.perf_counter()
    subprocess.run([program, "ckpt", *arguments.split()], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def main() -> None:
    program = str(Path(sys.argv[1]).resolve()) if sys.argv[1:] else "tensorferry"
    with tempfile.TemporaryDirectory() as few, tempfile.TemporaryDirectory() as many:
        folders = [Path(few), Path(many)]
        for folder, count in zip(folders, COUNTS, strict=True):
            write_inputs(folder, count)
        print(f"{'':16}{COUNTS[0]:>10,}{COUNTS[1]:>10,}{'ratio':>8}")
        for name, arguments in COMMANDS.items():
            small, large = (min(seconds(program, arguments, folder) for _ in range(ROUNDS)) for folder in folders)
            print(f"{name:16}{small:>9.3f}s{large:>9.3f}s{large / small:>8.1f}", flush=True)


if __name__ == "__main__":
    main()
