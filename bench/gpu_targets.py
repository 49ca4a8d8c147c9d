"""What the GPU benchmark measures, and the figure that each measurement should reach."""

from dataclasses import dataclass, replace

PYTORCH = ("eager", "graphed", "compiled")
CONTENDERS = ("ingot", *PYTORCH, "tensorrt", "onnxruntime", "int8")

# Ingot's speed over PyTorch's best, by model and batch size.
TABLE = {
    "resnet50": {1: 1.25, 32: 1.3},
    "yolov5s": {1: 1.35, 8: 1.5},
    "bert_base": {1: 1.2, 32: 1.4},
    "vit_b16": {1: 1.15, 32: 1.25},
}
# No kernel was shaped for these: inverted residuals, dense joins, and large depthwise filters.
OTHERS = {name: {1: 1.0, 32: 1.0} for name in ("mobilenet_v2", "densenet121", "convnext_tiny")}
LEVEL = {"resnet50": {8: 1.0, 128: 1.0}, "yolov5s": {32: 1.0}}
# INT8's speed over Ingot's FP16.
INT8 = {"resnet50": {32: 1.4}}
INT8_LEVEL = {"resnet50": {1: 1.0}, "yolov5s": {8: 1.0}, "bert_base": {32: 1.0}}
INT8_IMAGES_A_SECOND = 50_000
# Of the throughput with inputs and outputs on the card.
SHARE_FROM_BYTES, SHARE_THROUGH_SERVER = 0.9, 0.8
CAMERAS, MOST_CAMERAS, MOST_LATENCY_MS = 16, 120, 100

PARTS = ("table", "others", "int8", "pictures", "video", "features", "level", "int8-level")


@dataclass(frozen=True)
class Task:
    """The work of one process. `worker` names a class that prepares when it is made, beside others,
    and whose measure() then has the card to itself, and yields its report whenever that grows."""

    part: str
    worker: str
    model: str
    batches: tuple[int, ...]
    contenders: tuple[str, ...] = ()
    target: float | None = None
    device: str = "cuda:0"
    seconds: float = 2  # For each rate.

    @property
    def title(self) -> str:
        return f"{self.model}, {'/'.join(map(str, self.batches))}"

    @property
    def is_int8(self) -> bool:
        return self.part.startswith("int8")

    @property
    def precision(self) -> str:
        return "fp32" if self.device == "cpu" else "fp16"


def rows(
    part: str, worker: str, targets: dict[str, dict[int, float]], contenders: tuple[str, ...]
) -> list[Task]:
    return [
        Task(part, worker, model, (batch,), contenders, target)
        for model, by_batch in targets.items()
        for batch, target in by_batch.items()
    ]


def tasks_of(part: str, contenders: tuple[str, ...]) -> list[Task]:
    rates = Task(part, "gpu_streams.Int8Rates", "resnet50", (32, 128, 256))
    return {
        "table": rows(part, "gpu_row.Row", TABLE, contenders),
        "others": rows(part, "gpu_row.Row", OTHERS, contenders),
        "level": rows(part, "gpu_row.Row", LEVEL, contenders),
        "int8": [*rows(part, "gpu_row.Row", INT8, ("ingot", "int8")), rates],
        "int8-level": rows(part, "gpu_row.Row", INT8_LEVEL, ("ingot", "int8")),
        "pictures": [Task(part, "gpu_pictures.Pictures", "yolov5s", (32,))],
        "features": rows(part, "gpu_features.Features", TABLE, ()),
        "video": [Task(part, "gpu_cameras.Cameras", "yolov5s", (16,))],
    }[part]


def narrowed(usual: list[Task], models: list[str] | None, batches: list[int] | None) -> list[Task]:
    """One part's tasks for these models and sizes. A row that the part lacks has the target 1."""
    usual_rows = [task for task in usual if task.target]
    chosen = []
    for model in models or list(dict.fromkeys(task.model for task in usual)):
        own = {task.batches[0]: task for task in usual_rows if task.model == model}
        chosen += [
            own.get(batch) or replace(usual_rows[0], model=model, batches=(batch,), target=1.0)
            for batch in (batches or own or [1] if usual_rows else [])
        ]
        others = [task for task in usual if task.model == model and not task.target]
        chosen += [replace(task, batches=tuple(batches or task.batches)) for task in others]
    return chosen
