"""The default estimator's speed beside eq. 7's: `python -m benchmarks.defaults`."""

from functools import partial

from benchmarks.timing import best_times, heading, kind, noise, row, use_cores

SAMPLES, SETTINGS = 1 << 22, (0.002, 32, 0.1)


def main():
    use_cores(1)
    import renyiflow as rf
    from benchmarks.peers import PEERS
    from renyiflow.blocks import ArraySource, Entropy, Scaler

    columns = "Defaults", "Of eq. 7", "Over JAX", "Behind a Scaler", "Of eq. 7"
    heading("One core, in million samples/s", "Samples", "Channels", *columns)
    for iq in False, True:
        for channels in 1, 64, 4096:
            x = noise((channels, SAMPLES // channels), iq)
            calls = {
                "defaults": partial(rf.ForgettingEntropy().update, x),
                "paper": partial(rf.ForgettingEntropy.paper(*SETTINGS).update, x),
                "scaled": lambda x=x: (ArraySource(x) | Scaler() | Entropy()).run(),
                "jax": partial(PEERS["JAX, unrolled"], x, *SETTINGS),
            }
            ours, paper, scaled, jax = (x.size / took / 1e6 for took in best_times(calls).values())
            shares = f"{ours / paper:.0%}", f"{ours / jax:.1f}×", scaled, f"{scaled / paper:.0%}"
            row(kind(iq), channels, ours, *shares)


if __name__ == "__main__":
    main()
