"""Files and folders of every kind, whole and damaged."""

import functools
import http.server
import json
import shutil
import threading

import numpy as np
import pytest
from PIL import Image

from scenes import (
    GREEN,
    RED,
    boxes_by_label,
    crossing,
    encode,
    ffmpeg,
    frames_of,
    picture,
    records,
    run,
    square_finder,
)


def test_no_frame_is_lost_and_boxes_are_where_the_squares_are(finder, clip):
    frames = frames_of(finder, clip)
    assert [frame["frame"] for frame in frames] == list(range(1, 51))
    for i, frame in enumerate(frames):
        assert frame["time"] == pytest.approx(i / 25)
        assert boxes_by_label(frame) == {
            "red": [8 + 4 * i, 20, 40 + 4 * i, 52],
            "green": [216 - 4 * i, 120, 248 - 4 * i, 152],
        }


def test_mixed_streams_give_the_same_bytes_however_they_are_run(finder, namer, clip, tmp_path):
    large = [picture((RED, 8 * i, 200, 64), size=(512, 288)) for i in range(20)]
    sources = [clip, encode(tmp_path / "slow.mkv", large, rate=10), clip]
    common = [*sources, "--track", "--stage", namer, "--line", "128,0,128,192", "--jsonl", "-"]
    expected = run(finder, *common).stdout
    assert [len(records(expected, name)) for name in ("clip", "slow", "clip-2")] == [50, 20, 50]
    times = [frame["time"] for frame in records(expected)]
    assert times == sorted(times)
    for options in [], ["--workers", 5], ["--batch", 4], ["--device", "cpu,cpu", "--queue", 1]:
        assert run(finder, *common, *options).stdout == expected
    assert run(square_finder(tmp_path / "three.onnx", batch=3), *common).stdout == expected


def test_an_accelerator_finds_the_same(finder, namer, clip):
    common = [finder, clip, clip, "--every", 10, "--stage", namer]
    for ours, theirs in zip(
        frames_of(*common), frames_of(*common, "--device", "opencl"), strict=True
    ):
        assert boxes_by_label(ours) == boxes_by_label(theirs)
        assert [found["attributes"][0]["label"] for found in theirs["objects"]] == [
            found["attributes"][0]["label"] for found in ours["objects"]
        ]


@pytest.mark.parametrize("layout", ["yuv420p", "yuv444p", "yuv420p10le", "yuv422p"])
@pytest.mark.parametrize("levels", ["tv", "pc"])
@pytest.mark.parametrize("matrix", ["bt470bg", "bt709", "bt2020nc"])
def test_range_and_matrix_are_obeyed(finder, tmp_path, matrix, levels, layout):
    scale = f"scale=out_color_matrix={matrix.removesuffix('nc')}:out_range={levels}"
    options = ["-vf", scale, "-colorspace", matrix, "-color_range", levels, "-pix_fmt", layout]
    video = encode(
        tmp_path / "v.mkv", [picture((GREEN, 64, 64, 96), level=200)], *options, "-c:v", "ffv1"
    )
    [found] = frames_of(finder, video)[0]["objects"]
    assert found["score"] * 255 == pytest.approx(200, abs=3)


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_rotation_is_obeyed_as_ffmpeg_does(finder, clip, tmp_path, degrees):
    turned, still, raw = tmp_path / "turned.mp4", tmp_path / "still.png", tmp_path / "pixels"
    try:
        ffmpeg("-display_rotation", degrees, "-i", clip, "-c", "copy", turned)
    except AssertionError:  # Before FFmpeg 6.
        ffmpeg("-i", clip, "-c", "copy", "-metadata:s:v", f"rotate={degrees}", turned)
    ffmpeg("-i", turned, "-frames", 1, still)
    first = frames_of(finder, turned, "--every", 100, "--pixels", raw)[0]
    assert boxes_by_label(first) == boxes_by_label(frames_of(finder, still)[0])
    assert boxes_by_label(first) != boxes_by_label(frames_of(finder, clip)[0])
    upright = np.asarray(Image.open(still), int)
    assert np.abs(np.fromfile(raw, np.uint8).reshape(upright.shape) - upright).max() <= 3


def test_4k(finder, tmp_path):
    frames = [picture((RED, 1500, 600, 900), size=(3840, 2160))] * 2
    found = frames_of(finder, encode(tmp_path / "4k.mp4", frames, "-preset", "ultrafast"))
    assert boxes_by_label(found[1])["red"] == pytest.approx([1500, 600, 2400, 1500], abs=15)


def test_a_folder_is_read_in_order_and_a_bad_picture_is_named(finder, tmp_path):
    folder = tmp_path / "belt"
    folder.mkdir()
    for number, pixels in enumerate(crossing(11), 1):
        Image.fromarray(pixels).save(folder / f"{number}.png")
    (folder / "5.png").write_bytes((folder / "5.png").read_bytes()[:100])
    done = run(finder, folder, "--jsonl", "-", "--fps", 2)
    assert [(f["frame"], f["time"], boxes_by_label(f)["red"][0]) for f in records(done.stdout)] == [
        (i + 1, i / 2, 8 + 4 * i) for i in range(11) if i != 4
    ]
    assert "stream 'belt'" in done.stderr
    assert "5.png" in done.stderr


def test_saving_work(finder, clip):
    frames = frames_of(finder, clip, "--interval", 2, "--track")
    assert [frame["detected"] for frame in frames] == [i % 3 == 0 for i in range(50)]
    for i, frame in list(enumerate(frames))[15:]:
        assert boxes_by_label(frame)["red"][0] == pytest.approx(8 + 4 * i, abs=2)
        assert [found.get("predicted", False) for found in frame["objects"]] == [i % 3 > 0] * 2
    for option in ["--key-frames"], ["--every", 10]:
        frames = frames_of(finder, clip, *option)
        assert [(f["frame"], boxes_by_label(f)["red"][0]) for f in frames] == [
            (i + 1, 8 + 4 * i) for i in range(0, 50, 10)
        ]


@pytest.mark.parametrize(("padded", "box"), [(0, [16, 20, 80, 52]), (1, [8, 20, 40, 52])])
def test_canvas(finder, clip, padded, box):
    first = frames_of(finder, clip, "--canvas", "512x192", "--set", f"pad-canvas={padded}")[0]
    assert (first["width"], first["height"]) == (512, 192)
    assert boxes_by_label(first)["red"] == pytest.approx(box, abs=2)


@pytest.mark.parametrize("name", ["clip.mp4", "no-suffix", "bare.h264"])
def test_a_file_over_http_ends_and_loses_nothing(finder, clip, tmp_path, name):
    kind = "h264" if name.endswith("h264") else "mp4"
    ffmpeg("-i", clip, "-c", "copy", "-movflags", "faststart", "-f", kind, tmp_path / name)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        frames = frames_of(finder, f"clip=http://127.0.0.1:{server.server_port}/{name}")
        server.shutdown()
    assert frames == frames_of(finder, clip)


def test_odd_file_names(finder, clip, tmp_path):
    for name in "12:30.mp4", "a=b.mp4", "路口 1.mp4":
        shutil.copy(clip, tmp_path / name)
    done = run(finder, "12:30.mp4", "a=b.mp4", "路口 1.mp4", "--json", cwd=tmp_path)
    assert {s["name"]: s["frames"] for s in json.loads(done.stdout)["streams"]} == {
        "12-30": 50,
        "a-b": 50,
        "路口-1": 50,
    }


def beside_a_good_one(finder, clip, bad, message, status):
    done = run(finder, f"bad={bad}", clip, "--jsonl", "-", "--track", status=status)
    assert len(records(done.stdout, "clip")) == 50
    assert any("stream 'bad'" in line and message in line for line in done.stderr.splitlines())
    assert "stream 'clip'" not in done.stderr
    return records(done.stdout, "bad")


def test_what_is_no_video_fails_alone(finder, clip, tmp_path):
    (tmp_path / "words.mp4").write_text("no video\n" * 100)
    (tmp_path / "empty").mkdir()
    ffmpeg("-f", "lavfi", "-i", "sine=d=1", tmp_path / "sound.wav")
    for name, message in [
        ("missing.mp4", "No such file"),
        ("words.mp4", "not a video"),
        ("empty", "no .jpg or .png"),
        ("sound.wav", "has no video"),
    ]:
        assert beside_a_good_one(finder, clip, tmp_path / name, message, 1) == []


def with_sound(video, path, seconds, *options):
    ffmpeg("-i", video, "-f", "lavfi", "-i", f"sine=d={seconds}", *options, path)
    return path


def test_whole_files_raise_no_alarm(finder, clip, tmp_path):
    files = [
        with_sound(clip, tmp_path / f"longer-sound.{suffix}", 4)
        for suffix in ("mp4", "mkv", "webm", "flv", "avi", "wmv", "ts")
    ]
    files.append(with_sound(clip, tmp_path / "late.mkv", 4, "-output_ts_offset", 100))
    for kind in "avi", "matroska", "flv", "h264":
        files.append(tmp_path / f"piped.{kind}")
        files[-1].write_bytes(ffmpeg("-i", clip, "-f", kind, "-"))
    done = run(finder, *files, "--json")
    assert "stream '" not in done.stderr
    assert [s["frames"] for s in json.loads(done.stdout)["streams"]] == [50] * len(files)


@pytest.mark.parametrize("kind", ["open-gop", "no-timestamps", "edit-list"])
def test_key_frames_have_the_numbers_that_they_have_among_all(finder, clip, tmp_path, kind):
    path, wanted = tmp_path / "v.mp4", [1, 11, 21, 31, 41]
    if kind == "open-gop":
        encode(path, crossing(), "-x264-params", "open-gop=1:b-adapt=0")
    elif kind == "no-timestamps":
        path = encode(tmp_path / "v.h264", crossing())
    else:
        ffmpeg("-ss", 0.2, "-i", clip, "-c", "copy", path)
        wanted = [6, 16, 26, 36]
    every = frames_of(finder, path)
    assert frames_of(finder, path, "--key-frames") == [every[number - 1] for number in wanted]


@pytest.mark.parametrize("sound", [False, True])
@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi", "flv"])
def test_a_cut_file_gives_what_it_has(finder, clip, tmp_path, suffix, sound):
    noisy = [f | np.random.default_rng(0).integers(0, 64, f.shape, np.uint8) for f in crossing()]
    path = encode(tmp_path / f"cut.{suffix}", noisy, "-movflags", "faststart", "-bf", 0)
    if sound:
        copying = ["-c:v", "copy", "-movflags", "faststart"]
        with_sound(path.rename(path.with_stem("silent")), path, 2, *copying)
    assert "stream 'cut'" not in run(finder, path).stderr
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert 10 < len(beside_a_good_one(finder, clip, path, "cut short", 1)) < 40


def test_a_damaged_packet(finder, clip, tmp_path):
    ffmpeg(
        "-i", clip, "-c", "copy", "-bsf:v", "h264_mp4toannexb,noise=amount=200", tmp_path / "hit.ts"
    )
    assert beside_a_good_one(finder, clip, tmp_path / "hit.ts", "damaged", 0)


@pytest.mark.parametrize(
    ("codec", "suffix"), [("mpeg2video", "ts"), ("mpeg4", "avi"), ("mjpeg", "avi"), ("ffv1", "mkv")]
)
def test_no_damage_takes_other_streams_down(finder, clip, tmp_path, codec, suffix):
    """Decoders complain in many ways. MPEG-2's may do so from a context that has no class."""
    whole = tmp_path / f"whole.{suffix}"
    ffmpeg("-f", "lavfi", "-i", "testsrc=s=176x144:d=0.6", "-c:v", codec, whole)
    random = np.random.default_rng(0)
    paths = [whole.with_stem(f"hit{i}") for i in range(40)]
    for path in paths:
        data = np.fromfile(whole, np.uint8)
        places = random.integers(len(data) // 5, len(data), len(data) // 200)
        data[places] = random.integers(0, 256, len(places))
        data.tofile(path)
    paths[0].write_text("no video")  # Others may fail too, so the status is 1 in any case.
    done = run(finder, *paths, clip, "--jsonl", "-", status=1)
    assert len(records(done.stdout, "clip")) == 50


def test_a_bad_frame_near_the_end_takes_no_other_with_it(finder, tmp_path):
    """Threads hold the last frames back, so the decoder reports it while it is drained."""
    frames = [picture((RED, 40 * i, 0, 300), size=(1920, 1080)) for i in range(6)]
    path = encode(tmp_path / "v.mkv", frames, "-c:v", "png", "-pix_fmt", "gray")
    parts = path.read_bytes().split(b"IHDR")
    path.write_bytes(b"IHDR".join(parts[:4]) + b"IHDR" + bytes(8) + b"IHDR".join(parts[4:])[8:])
    done = run(finder, path, "--threads", 8, "--workers", 1, "--jsonl", "-")
    assert len(records(done.stdout)) == 5
    assert "damaged" in done.stderr


def test_an_empty_packet_is_no_damage(finder, tmp_path):
    """Theora writes one for a frame that repeats the last."""
    path = encode(tmp_path / "still.ogv", [picture()] * 5 + crossing(5), "-c:v", "libtheora")
    done = run(finder, path, "--jsonl", "-")
    assert "stream '" not in done.stderr
    assert records(done.stdout)[-1]["time"] == pytest.approx(9 / 25)


def joined(folder, *parts):
    data = [encode(folder / "part.ts", frames, *options).read_bytes() for frames, *options in parts]
    (folder / "joined.ts").write_bytes(b"".join(data))
    return folder / "joined.ts"


def test_a_change_of_size_scales_the_rules(finder, clip, tmp_path):
    doubled = [frame.repeat(2, 0).repeat(2, 1) for frame in crossing()]
    path = joined(tmp_path, [crossing()], [doubled, "-output_ts_offset", 2])
    frames = beside_a_good_one(finder, clip, path, "from 256x192 to 512x384", 0)
    assert [frame["width"] for frame in frames] == [256] * 50 + [512] * 50
    assert boxes_by_label(frames[50])["red"] == pytest.approx([16, 40, 80, 104], abs=2)
    counted = frames_of(finder, path, "--line", "gate=100,0,100,60")[-1]["lines"]["gate"]
    assert (counted["forward"], counted["backward"]) == (0, 2)


@pytest.mark.parametrize("offset", [0, 3600])
def test_timestamps_that_jump(finder, clip, tmp_path, offset):
    path = joined(tmp_path, [crossing()], [crossing(), "-output_ts_offset", offset])
    frames = beside_a_good_one(finder, clip, path, "timestamps jump", 0)
    assert [frame["time"] for frame in frames] == pytest.approx(np.arange(100) / 25)


def test_labels_of_the_wrong_length_give_way_to_numbers(namer, clip, tmp_path):
    (tmp_path / "two.txt").write_text("cat\ndog\n")
    done = run(namer, clip, "--labels", tmp_path / "two.txt", "--jsonl", "-")
    assert "has 2 labels" in done.stderr
    assert len(records(done.stdout)) == 50
    assert "cat" not in done.stdout
