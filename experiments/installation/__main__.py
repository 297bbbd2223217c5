"""Installs jvo into clean environments outside the checkout, and does the main job in each.

    python -m experiments.installation [ENVIRONMENT ...] [--sources wheel git] [--fast-tests]

An environment is a Python version such as 3.12 with the newest dependencies, `newest` for the newest Python
that is installed, or `lowest` for the oldest Python with every direct dependency at its lower bound. uv finds
each Python, or downloads it. The wheel is built from the working tree, and the git URL gives the last commit.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
MATRIX = ("3.11", "3.12", "3.13", "lowest")
# PyTorch and the accelerators' libraries are left out: each is a download of gigabytes.
EXTRAS = ("rosbags", "rerun", "comet", "hub", "tfds", "onnx")
DESCRIBE = """
import importlib.metadata as metadata, json, platform
versions = {each.name.lower(): each.version for each in metadata.distributions()}
files = {str(file): file.hash.value for file in metadata.files("jvo") if file.parts[0] == "jvo" and file.hash}
print(json.dumps({"python": platform.python_version(), **versions, "files": files}))
"""


def uv(*arguments: object) -> str:
    command = [sys.executable, "-m", "uv", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def python_version(environment: str) -> str:
    if environment == "lowest":
        return PROJECT["requires-python"].removeprefix(">=")
    if environment != "newest":
        return environment
    found = json.loads(uv("python", "list", "--only-installed", "--output-format", "json", "cpython"))
    releases = [each["version"].split(".") for each in found if each["version"].replace(".", "").isdigit()]
    return f"3.{max(int(minor) for _, minor, *_ in [*releases, MATRIX[-2].split('.')])}"


def lower_bounds() -> list[str]:
    optional = [line for extra in EXTRAS for line in PROJECT["optional-dependencies"][extra]]
    return [line.replace(">=", "==") for line in [*PROJECT["dependencies"], *optional]]


def install(environment: str, address: str, folder: Path) -> Path:
    """Makes a virtual environment with jvo in it, and gives its Python."""
    uv("venv", "--quiet", "--no-project", "--python", python_version(environment), folder / "venv")
    python = folder / "venv/bin/python"
    # Only the bag's extra, so that no other supplies a package that jvo forgot to ask for.
    extras, pins = (EXTRAS, lower_bounds()) if environment == "lowest" else (["rosbags"], [])
    uv("pip", "install", "--quiet", "--python", python, f"jvo[{','.join(extras)}] @ {address}", *pins)
    uv("pip", "check", "--quiet", "--python", python)
    return python


def run_fast_tests(environment: str, python: Path) -> None:
    wanted = ["--requirements", ROOT / "pyproject.toml", "--group", f"{ROOT}/pyproject.toml:dev"]
    wanted += [f"--extra={extra}" for extra in EXTRAS] + (lower_bounds() if environment == "lowest" else [])
    uv("pip", "install", "--quiet", "--python", python, *wanted)
    subprocess.run(
        [python, "-m", "pytest", "-q", "-m", "not slow", "-pno:cacheprovider"], cwd=ROOT, check=True
    )


def try_environment(environment: str, addresses: dict[str, str], work: Path, fast_tests: bool) -> None:
    tried = []
    for source, address in addresses.items():
        folder = Path(tempfile.mkdtemp(dir=work))
        python = install(environment, address, folder)
        installed = json.loads(subprocess.check_output([python, "-I", "-c", DESCRIBE]))
        shown = ", ".join(
            f"{name} {installed[name]}" for name in ("python", "jax", "tensorflow", "numpy", "av")
        )
        print(f"== {environment}, from {source}: {shown}", flush=True)
        if installed in tried:
            print("Every version, and every file of jvo, is as in the environment that has just passed.")
            continue
        subprocess.run([python, "-I", Path(__file__).with_name("job.py")], cwd=folder, check=True)
        if fast_tests and not tried:
            run_fast_tests(environment, python)
        tried.append(installed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("environments", nargs="*", default=MATRIX, help=f"default: {' '.join(MATRIX)}")
    parser.add_argument("--sources", nargs="+", choices=("wheel", "git"), default=("wheel", "git"))
    parser.add_argument("--fast-tests", action="store_true", help="also run the tests that are not slow")
    arguments = parser.parse_args()
    if shutil.which("pyenv"):  # It puts only the selected versions on the PATH, where uv looks.
        versions = Path(subprocess.check_output(["pyenv", "root"], text=True).strip(), "versions")
        os.environ["PATH"] += "".join(f"{os.pathsep}{folder}" for folder in versions.glob("3.*/bin"))
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Or every command would compile JAX's source again.
    os.environ.pop("PYTHONPATH", None)
    failed = []
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        # Each environment traces for itself, but those with the same JAX share the machine code.
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(work / "compiled"))
        uv("build", "--quiet", "--wheel", "--out-dir", work, ROOT)
        addresses = {"wheel": next(work.glob("*.whl")).as_uri(), "git": f"git+{ROOT.as_uri()}"}
        addresses = {source: addresses[source] for source in arguments.sources}
        for environment in arguments.environments:
            try:
                try_environment(environment, addresses, work, arguments.fast_tests)
            except subprocess.CalledProcessError:  # Its own message is on the terminal already.
                failed.append(environment)
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}.")
    print(f"Passed: {', '.join(arguments.environments)}.")


if __name__ == "__main__":
    main()
