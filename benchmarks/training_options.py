"""What augmentation does for 500 digits, and half precision for all of them, at equal iterations.

python benchmarks/training_options.py [augment] [precision] [--iterations 4000]
"""

import argparse

import numpy as np

from tfmcgan.cli.startup import start_tensorflow

start_tensorflow()

from tfmcgan import ChainGAN, load_data  # noqa: E402
from tfmcgan.callbacks import Anneal  # noqa: E402
from tfmcgan.evaluation.yardstick import Yardstick  # noqa: E402
from tfmcgan.metrics import nearest  # noqa: E402

STUDIES = {
    "augment": (500, [False, True]),
    "precision": (60_000, ["float32", "mixed_bfloat16", "mixed_float16"]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", nargs="*", default=[*STUDIES])
    parser.add_argument("--iterations", type=int, default=4000)
    parser.add_argument("--arch", default="mlp")
    given, yardstick = parser.parse_args(), Yardstick(load_data("mnist"))
    print("| images | setting | distance to all of MNIST | novelty |\n|---|---|---|---|")
    for setting in given.settings:
        count, values = STUDIES[setting]
        data = load_data(yardstick.data.values[:count])
        seen, unseen = map(yardstick.plain, (data.take(slice(None)), yardstick.data.test.take(slice(1000))))
        for value in values:
            model = ChainGAN.for_data(data, arch=given.arch, **{setting: value})
            model.compile()
            batches = data.stream(model.batch_size)
            model.fit(batches, steps_per_epoch=given.iterations, callbacks=[Anneal()], verbose=0)
            samples = model.operator.sample(5000, 20)
            # How far samples lie from the nearest training image, as a share of how far new digits do.
            ours, theirs = (np.mean(nearest(x, seen)[0]) for x in (yardstick.plain(samples[:1000]), unseen))
            distance = yardstick.distance(yardstick.look(samples).features)
            print(f"| {count:,} | {setting} {value} | {distance:.2f} | {ours / theirs:.2f} |", flush=True)


if __name__ == "__main__":
    main()
