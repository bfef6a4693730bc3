"""Compare every function in the library's table with the real one, on random calls."""

import argparse
import re
import sys
from collections import Counter

from library_calls import ENTRIES, call_of
from library_checks import Fault, check_slopes, check_value


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="try only the entries that match")
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100, help="calls of each entry")
    parser.add_argument("--slopes", type=int, default=10, help="calls that are differentiated")
    parser.add_argument("--backend", default="reference")
    parser.add_argument("--complex", action="store_true", help="draw complex numbers")
    options = parser.parse_args()
    verdicts = Counter()
    for entry in (each for each in ENTRIES if re.search(options.pattern, each)):
        faults = {}
        for check, count in ((check_value, options.count), (check_slopes, options.slopes)):
            for seed in range(options.seed, options.seed + count):
                try:
                    call = call_of(entry, seed, check is check_slopes, options.complex)
                    verdicts[check(call, options.backend)] += 1
                except Fault as fault:
                    verdicts["faults"] += 1
                    faults.setdefault(fault.kind, []).append(f"seed {seed}, {fault}")
        for found in faults.values():
            print(f"{len(found)} like {min(found, key=len)}\n", flush=True)
    print(", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common()))
    return bool(verdicts["faults"])


if __name__ == "__main__":
    sys.exit(main())
