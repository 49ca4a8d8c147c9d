"""Packs what the GPU checks need and a host without a network may lack: the built programs and
their libraries, ONNX's node cases, a trained ResNet-18, clips, and files of INGOT_TEST_DATA."""

import os
import re
import stat
import subprocess
import tarfile
from pathlib import Path

import onnx
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

BUILD_DIR = Path(__file__).resolve().parents[1] / "build"
FOOTAGE = "/usr/share/doc/opencv-doc/examples/data/vtest.avi"
PROGRAMS = [
    "libingot.so",
    "libsample_plugin.so",
    "ingot",
    "ingot-serve",
    "ingot-video",
    "test_accelerator",
    "python/ingot/_native.abi3.so",
]
DATA = ["imagenet", "models", "coco"]
CLIPS = {
    "1080p30.h264": f"-r 30 -i {FOOTAGE} -s 1920x1080 -frames 30 -preset veryfast -bf 0 -b:v 3M",
    "2160p60.h264": f"-r 60 -i {FOOTAGE} -s 3840x2160 -frames 15 -preset veryfast -bf 0 -b:v 16M",
    "frame.jpg": f"-i {FOOTAGE} -s 640x360 -frames 1",
}
MOST_BYTES = 56 << 20  # With the checkout, it then fits in 64 MiB.
# Every host has these, and PyTorch must not be given older ones.
UNIVERSAL = tuple(
    f"lib{name}." for name in ("c", "m", "z", "dl", "pthread", "rt", "gcc_s", "ssl", "crypto")
)


def trained_weights() -> Path:
    path = BUILD_DIR / "models/resnet18.trained.pt"
    if not path.exists():
        weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
        path.parent.mkdir(parents=True, exist_ok=True)
        torch.save({name: x.half() if x.ndim > 1 else x for name, x in weights.items()}, path)
    return path


def clips() -> Path:
    """Without B-frames, as from a camera. bench/gpu_cameras.py plays them."""
    folder = BUILD_DIR / "clips"
    folder.mkdir(exist_ok=True)
    for name, recipe in CLIPS.items():
        if not (folder / name).exists():
            subprocess.run(["ffmpeg", "-v", "error", *recipe.split(), folder / name], check=True)
    return folder


def small_ffmpeg() -> Path:
    folder = BUILD_DIR / "small-ffmpeg"
    if not (folder / "lib").exists():
        subprocess.run([Path(__file__).with_name("small-ffmpeg.sh"), folder], check=True)
    return folder / "lib"


def shared_libraries() -> dict[str, Path]:
    settings = os.environ | {"LD_LIBRARY_PATH": str(small_ffmpeg())}
    listing = subprocess.check_output(["ldd", *PROGRAMS], cwd=BUILD_DIR, env=settings, text=True)
    found = re.findall(r"(\S+) => (/\S+)", listing)
    return {f"lib/{name}": Path(path) for name, path in found if not name.startswith(UNIVERSAL)}


def writable(member: tarfile.TarInfo) -> tarfile.TarInfo:
    """So that the kit can be unpacked over itself, and cleaned away."""
    member.mode |= stat.S_IWUSR
    return member


def main() -> None:
    package = [str(x.relative_to(BUILD_DIR)) for x in BUILD_DIR.glob("python/ingot/*.py")]
    package.append("python/ingot/include")
    contents = {name: BUILD_DIR / name for name in PROGRAMS + package} | shared_libraries()
    contents["models/resnet18.trained.pt"] = trained_weights()
    contents["clips"] = clips()
    contents["onnx-cases/node"] = Path(onnx.__file__).parent / "backend/test/data/node"
    if data := os.environ.get("INGOT_TEST_DATA"):
        contents |= {f"data/{name}": Path(data, name) for name in DATA}
    else:
        print("INGOT_TEST_DATA is not set, so the checks on photos will be skipped")
    path = BUILD_DIR / "gpu-kit.tar.gz"
    with tarfile.open(path, "w:gz", dereference=True, compresslevel=9) as kit:
        for name, source in contents.items():
            kit.add(source, name, filter=writable)
    print(f"Wrote {path} ({path.stat().st_size / 2**20:.0f} MiB); give it to the GPU host as KIT")
    if path.stat().st_size > MOST_BYTES:
        raise SystemExit(f"That is over {MOST_BYTES >> 20} MiB; leave something out")


if __name__ == "__main__":
    main()
