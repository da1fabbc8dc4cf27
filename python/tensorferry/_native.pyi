from collections.abc import Sequence
from os import PathLike

VERSION: str

def main(arguments: Sequence[str]) -> int: ...
def convert(model: str | PathLike[str], folder: str | PathLike[str], request: dict[str, object]) -> str: ...
