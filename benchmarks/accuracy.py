"""Repeat both papers' experiments on a corpus: python -m benchmarks.accuracy --corpus FOLDER"""

import argparse
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks import phrases, query_accuracy, segments


def main() -> None:
    parts = {
        "segments": segments.run,
        "atoms": segments.run_atoms,
        "phrases": phrases.run,
        "queries": query_accuracy.run,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, required=True)
    parser.add_argument("--output", type=Path, default=Path("docs/images"), help="the folder for the plots")
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    with threadpool_limits(1):
        for part in [arguments.only] if arguments.only else parts:
            parts[part](arguments.corpus, arguments.output)


if __name__ == "__main__":
    main()
