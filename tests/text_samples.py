"""A sample of each text format that Ingot reads, and the models and photos that go with them."""

import json

import numpy as np

from cli_support import classifier_model, noise_photo, planted_model

NAMES = ["tench", "crème brûlée", "猫", "bus", "van", "cab"]
BOXES = [[8, 8, 40, 40, 0.9, 0], [48, 16, 80, 48, 0.8, 1], [0, 40, 20, 60, 0.7, 1]]

SAMPLES = {
    "labels.txt": "\n".join(NAMES) + "\n",
    "labels.json": json.dumps(NAMES, indent=1, ensure_ascii=False) + "\n",
    "classes.csv": "file,class\n照片 1.png,猫\nb.png,tench\nc.png,3\n",
    "boxes.txt": "0 0.25 0.375 0.33 0.5\n1 0.66 0.5 0.3 0.5\n1 0.9 0.9 0.1 0.1\n",
    "coco.json": json.dumps(
        {
            "images": [{"id": 1, "file_name": "照片 1.png"}],
            "categories": [{"id": 1, "name": "猫"}, {"id": 2, "name": "bus"}],
            "annotations": [
                {"image_id": 1, "category_id": 1, "bbox": [8, 8, 32, 32]},
                {"image_id": 1, "category_id": 2, "bbox": [48, 16, 30.5, 32]},
                {"image_id": 1, "category_id": 2, "bbox": [80, 50, 10, 10]},
            ],
        },
        indent=1,
        ensure_ascii=False,
    ),
    "keep.json": '{\n  "conv": "fp32",\n  "MatMul": "fp32"\n}\n',
    "tensorrt.cache": (
        "TRT-8601-EntropyCalibration2\nimages: 3c010a14\nconv: 3d88edfc\nrelu: 3d88edfc\n"
        "mix: 3d88edfc\npool: 3c88edfc\nflat: 3c88edfc\nlogits: 3d88edfc\n"
    ),
    "aipp.cfg": (
        "# 预处理\naipp_op {\n  aipp_mode: static\n  input_format: RGB888_U8\n"
        "  rbuv_swap_switch: true\n  mean_chn_0: 104\n  var_reci_chn_1: 0.25\n}\n"
    ),
    "keep_dtype.cfg": "# 保持精度\nconv\nOpType::MatMulV2\n",
    "config.pbtxt": (
        '# 模型配置\nmax_batch_size: 4\ninput {\n  name: "输入"\n  data_type: TYPE_FP32\n'
        "  dims: [3, 8]\n}\ndynamic_batching { max_queue_delay_microseconds: 100 }\n"
    ),
    "site.ini": (
        "# 门口\n[video]\nmodel = planted.onnx\ntrack = true\ncodec = hevc\nthreshold = 0.5\n"
        "resize = stretch\n[tracker]\nmax-age = 12\n[source 大门]\nuri = 照片 1.png\nevery = 2\n"
        "[line Door]\npoints = 64, 0; 64, 96\nsource = 大门\n"
    ),
    "nvinfer.txt": (
        "# 检测\n[property]\nonnx-file=planted.onnx\nnet-scale-factor=0.5\ncluster-mode=4\n"
        "maintain-aspect-ratio=1\noffsets=1;2;3\n[class-attrs-all]\npre-cluster-threshold=0.3\n"
    ),
    "application.txt": (
        "[source0]\nenable=1\ntype=2\nuri=file://照片 1.png\n[streammux]\nwidth=512\nheight=384\n"
        "[primary-gie]\nenable=1\nconfig-file=nvinfer.txt\n[tracker]\nenable=true\n"
    ),
    "analytics.txt": (
        "[property]\nconfig-width=256\nconfig-height=192\n[line-crossing-stream-0]\nenable=1\n"
        "line-crossing-East=0;0;9;0;128;0;128;9\nmode=strict\n"
    ),
}


def furnish(folder):
    """Writes the samples, and the files that they name."""
    classifier_model(folder)
    planted_model(folder, np.array([BOXES], np.float32), metadata={"names": "['猫', 'bus']"})
    (folder / "yolo").mkdir()
    for name in "照片 1.png", "b.png", "c.png", "yolo/boxes.png":
        noise_photo(folder, name=name)
    for name, text in SAMPLES.items():
        (folder / name).write_text(text, "utf-8")
