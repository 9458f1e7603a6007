"""Look for misses of the accuracy contract in random formulas: make fuzz ARGS="several --formulas 50"."""

import argparse
import sys
import traceback
from importlib import import_module

from tqdm import tqdm

# Each kind is a module with `trial(seed)`, which gives one formula's misses and how many results it judged.
FORMULAS = {"one": 1000, "several": 500}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(FORMULAS), help=" ".join(FORMULAS))
    parser.add_argument("--formulas", type=int)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    args = parser.parse_args()
    failed = False
    for kind in args.kinds:
        trial, count = import_module(f"fuzz.{kind}").trial, args.formulas or FORMULAS[kind]
        missing = judged = 0
        for seed in tqdm(range(args.first, args.first + count), kind, disable=None):
            try:
                misses, results = trial(seed)
            except Exception:
                misses, results = [f"seed {seed}: {traceback.format_exc(-3)}"], 0
            missing, judged = missing + bool(misses), judged + results
            for miss in misses[:3]:
                tqdm.write(miss)
        print(f"{kind}: {missing} of {count} formulas miss, on {judged:,} judged results")
        failed |= bool(missing) or not judged
    sys.exit(failed)


main()
