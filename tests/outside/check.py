"""Uses graphrun from outside the checkout, in each way that it ships, to run SameDiff's LeNet.

GRAPHRUN_TEST_DATA names the folder of outside cases. The git checks see the last commit. The Python and Java
builds wrap the library in BUILD unless --from-source is given; fetch-content always builds the engine.
"""

import argparse
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]


def call(*words: str | Path, **variables: str) -> str:
    done = subprocess.run(words, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"failed: {' '.join(map(str, words))}\n{done.stdout}{done.stderr}")
    return done.stdout


class Checks:
    """Works in the current folder, which is empty and outside the checkout."""

    def __init__(self, build: Path, case: Path) -> None:
        self.build = build
        self.case = case
        self.model = Path(shutil.copy(case / json.loads((case / "case.json").read_text())["model"], "."))
        self.commit = call("git", "-C", CHECKOUT, "rev-parse", "HEAD").strip()
        shutil.copytree(CHECKOUT / "examples", "consumer")
        shutil.copytree(CHECKOUT / "tests/outside/consumer", "consumer", dirs_exist_ok=True)

        # The examples feed 0.5s, and are held to a command that has given the case's recorded output.
        self.expect_recorded_output(build / "bin/graphrun")
        halves = json.dumps([[0.5] * 784])
        results = json.loads(call(build / "bin/graphrun", self.model, "--json", f"--input=in={halves}"))
        self.answers: list[float] = results["outputs"]["out"]["data"]

    def expect_recorded_output(self, command: Path) -> None:
        shutil.make_archive("expected", "zip", self.case / "expected")  # an npz is a zip of npy files
        call(command, self.model, f"--input=in={self.case / 'inputs/in.npy'}", "--expect=expected.zip")

    def expect_answers(self, *example: str | Path, **variables: str) -> None:
        printed = [float(line) for line in call(*example, self.model, **variables).split()]
        if not all(math.isclose(a, b, abs_tol=1e-4) for a, b in zip(printed, self.answers, strict=True)):
            sys.exit(f"{example[-1]} printed {printed}, not {self.answers}")

    def install(self) -> Path:
        """Moves the installed tree, since nothing in it may depend on where it is."""
        moved = Path("moved").resolve()
        if not moved.exists():
            call("cmake", "--install", self.build, "--prefix", Path("installed").resolve())
            Path("installed").rename(moved)
        return moved

    def build_consumer(self, folder: str, *settings: str) -> None:
        call("cmake", "-GNinja", "-Sconsumer", f"-B{folder}", *settings)
        call("cmake", "--build", folder, "--target", "from_c", "from_cpp")
        self.expect_answers(f"{folder}/from_c")
        self.expect_answers(f"{folder}/from_cpp")

    def find_package(self) -> None:
        self.expect_recorded_output(self.install() / "bin/graphrun")
        self.build_consumer("found", f"-DCMAKE_PREFIX_PATH={self.install()}")

    def pkg_config(self) -> None:
        folder = next(self.install().glob("**/pkgconfig"))
        flags = call("pkg-config", "--cflags", "--libs", "graphrun", PKG_CONFIG_PATH=str(folder)).split()
        call("cc", "consumer/run.c", "-o", "configured", *flags)
        self.expect_answers("./configured", LD_LIBRARY_PATH=str(folder.parent))

    def fetch_content(self) -> None:
        self.build_consumer("fetched", f"-DGIT_URL={CHECKOUT.as_uri()}", f"-DGIT_COMMIT={self.commit}")

    def pip_install(self, name: str, *requirements: str | Path) -> Path:
        call(sys.executable, "-m", "venv", name)
        programs = Path(name, "bin").resolve()
        call(programs / "pip", "install", *requirements)
        self.expect_answers(programs / "python", "consumer/run.py")
        self.expect_recorded_output(programs / "graphrun")
        if "--max-batch" not in call(programs / "graphrun", "serve", "--help"):
            sys.exit("the package's command has no server")
        return programs / "python"

    def build_wheel(self) -> Path:
        if not Path("wheels").exists():
            call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir=wheels", CHECKOUT)
        return next(Path("wheels").glob("*.whl"))

    def pip_checkout(self) -> None:
        self.pip_install("from-checkout", CHECKOUT)

    def pip_git(self) -> None:
        self.pip_install("from-git", f"git+{CHECKOUT.as_uri()}@{self.commit}")

    def wheel(self) -> None:
        self.pip_install("from-wheel", self.build_wheel())

    def neighbours(self) -> None:
        python = self.pip_install("crowded", self.build_wheel(), "torch", "onnx", "onnxruntime", "llvmlite")
        call(python, CHECKOUT / "tests/outside/neighbours.py")

    def jar(self) -> None:
        """With the profile nd4j, Maven's tests also run graphrun and ND4J in one JVM."""
        call("mvn", "--batch-mode", "--file", CHECKOUT / "bindings/java", "-Pnd4j", "verify")
        jar = shutil.copy(next((CHECKOUT / "build/java").glob("graphrun-*.jar")), ".")
        self.expect_answers("java", "-cp", jar, "consumer/Run.java")


CHECKS = {
    "find-package": Checks.find_package,
    "pkg-config": Checks.pkg_config,
    "wheel": Checks.wheel,
    "pip-checkout": Checks.pip_checkout,
    "pip-git": Checks.pip_git,
    "jar": Checks.jar,
    "neighbours": Checks.neighbours,
    "fetch-content": Checks.fetch_content,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", metavar="BUILD", type=Path, help="a finished build, such as build/release")
    parser.add_argument("--only", nargs="+", choices=CHECKS, default=list(CHECKS))
    parser.add_argument("--from-source", action="store_true")
    arguments = parser.parse_args()
    if "GRAPHRUN_TEST_DATA" not in os.environ:
        parser.error("set GRAPHRUN_TEST_DATA")

    build = arguments.build.resolve()
    case = Path(os.environ["GRAPHRUN_TEST_DATA"]).resolve() / "samediff/upstream/lenet_mnist"
    os.environ["GRAPHRUN_LIBRARY"] = "" if arguments.from_source else str(build / "lib/libgraphrun.so")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        checks = Checks(build, case)
        for name in arguments.only:
            CHECKS[name](checks)
            print(f"{name}: passed", flush=True)


if __name__ == "__main__":
    main()
