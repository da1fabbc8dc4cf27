from collections.abc import Sequence

VERSION: str

def main(arguments: Sequence[str]) -> int: ...
