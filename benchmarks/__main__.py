"""Run tensorbn beside its peers, check that the answers agree, and print Markdown tables."""

import argparse
import importlib.metadata
import platform

from benchmarks import interfaces, one_case, processes, reading, tables, workloads
from tensorbn.engine.resources import cores

SUITES = {
    "posterior": one_case.posterior,
    "marginals": one_case.marginals,
    "tables": tables.run,
    "first-call": processes.first_call,
    "interfaces": interfaces.run,
    "command-line": processes.command_line,
    "reading": reading.run,
}


def main():
    files = workloads.network_files()
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=SUITES)
    parser.add_argument("--networks", nargs="+", choices=files, default=files, metavar="NAME")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if not files:
        parser.error(f"{workloads.NETWORKS} has no *.bif.gz. Set TENSORBN_NETWORKS to a folder that has.")
    for suite in arguments.suites:
        SUITES[suite]({name: files[name] for name in arguments.networks}, arguments.seed)

    import jax  # only now, so that the first compilation above paid for it as a user's does

    packages = ("numpy", "jax", "pandas", "pyarrow", "pyagrum", "pgmpy")
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in packages)
    device = jax.devices()[0].device_kind
    print(f"\nPython {platform.python_version()}, {versions}; {cores()} cores; JAX on {device}.")


if __name__ == "__main__":
    main()
