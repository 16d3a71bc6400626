"""What pretraining a tiny NEZHA on raw posts adds on Weibo, as in docs/raw-text.md.

Every run is the plain command on one thread, and finished runs are kept. One seed takes about an
hour of CPU. The second row has the starting weights of `pretrain` and none of its learning.
"""

import argparse
import json
from pathlib import Path

from benchmarks import accuracy
from benchmarks.measure import input_path

TUNING = "--set freeze=false --set backbone_rate=3e-4 --set rate=2e-3"  # as `pretrain` prints it


def pretrained(data: Path, output: Path, *options: object) -> str:
    """The options of `train` that fine-tune the backbone."""
    _, seconds = accuracy.lattice("pretrain", data, "-o", output, "--resume", *options)
    last = json.loads((output / "metrics.jsonl").read_text().splitlines()[-1])
    print(f"{output.name}: {seconds / 60:.1f} CPU minutes in this call; last epoch {last}")
    return f"--backbone {output} {TUNING}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=accuracy.WORK)
    parser.add_argument("--epochs", type=int, default=2, help="of pretraining")
    parser.add_argument("--seeds", type=int, default=1, help="of fine-tuning")
    args = parser.parse_args()
    work = accuracy.current(args.work)

    posts = input_path("LATTICE_DATA") / "raw" / "weibo.txt.gz"
    raw, weibo = accuracy.dataset(work, "raw", files=(posts,)), accuracy.dataset(work, "weibo")
    starts = {
        "from scratch": "--size tiny",
        "not yet pretrained": pretrained(weibo, work / "start", "--epochs=1", "--set=rate=0"),
        f"pretrained for {args.epochs} epochs": pretrained(
            raw, work / f"pretrained-{args.epochs}", f"--epochs={args.epochs}"
        ),
    }
    print("\n| Model | Seeds | Dev F1 | Test F1 | CPU minutes |\n|---|---|---|---|---|")
    for name, options in starts.items():
        row = accuracy.Row(f"nezha, {name}", f"--recipe nezha --epochs 8 {options}")
        results = [accuracy.result(work, row, "weibo", seed) for seed in range(args.seeds)]
        print(f"| {row.name} | {accuracy.summary(results)} |", flush=True)


if __name__ == "__main__":
    main()
