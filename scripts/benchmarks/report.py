"""Several runs of one race, as a table of medians and ranges."""

import numpy as np
from routes import is_peer
from turns import Entry


def print_table(runs: list[dict[str, Entry]]) -> dict[str, float]:
    """Gives each route's median in seconds."""
    medians = {}
    for name, last in runs[-1].items():
        times = np.array([run[name].seconds for run in runs])
        if np.isnan(times).any():
            print(f"    {name:27}does not run: {last.check}")
            continue
        medians[name] = float(np.median(times))
        checks = "; ".join(dict.fromkeys(run[name].check for run in runs))
        peak = max(run[name].peak_bytes for run in runs)
        ratios = _against_ours(times, runs)
        print(
            f"    {name:27}{medians[name] * 1000:9.2f} ms  {ratios} {peak / 1e6:6.0f} MB  {checks}"
        )
    if peers := [name for name in medians if is_peer(name)]:
        fastest = np.array([min(run[name].seconds for name in peers) for run in runs])
        print(f"    {'the fastest peer':39}  {_against_ours(fastest, runs)}", flush=True)
    return medians


def _against_ours(times: np.ndarray, runs: list[dict[str, Entry]]) -> str:
    ratios = times / [run["deploy"].seconds for run in runs]
    return f"{np.median(ratios):5.2f}× ({ratios.min():.2f} to {ratios.max():.2f})"
