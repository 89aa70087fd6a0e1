"""tensorflow-datasets on local folders. Its lookups in Google's bucket are switched off."""

import io
import itertools
import json
import os
from pathlib import Path

os.environ["NO_GCE_CHECK"] = "true"  # TensorFlow reads it when it is imported

import numpy as np
import tensorflow as tf
import tensorflow_datasets as tfds
from entry import main
from PIL import Image
from tensorflow_datasets import features as kinds

tfds.core.utils.gcs_utils._is_gcs_disabled = True
RNG = np.random.default_rng(0)
INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
NUMBERS = ("bool", "float16", "float32", "float64", *INTEGERS)
TEXTS = ("", "pick up the cup", "öffne die Tür 🚪", " two\nlines ")


def random(dtype, *shape):
    """Values from all of a dtype's range. A side of None is drawn too."""
    shape = [RNG.integers(1, 4) if side is None else side for side in shape]
    if dtype in INTEGERS:
        return RNG.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    return np.asarray(RNG.normal(size=shape) > 0 if dtype == "bool" else RNG.normal(size=shape), dtype)


def tensor(dtype, *shape, **options):
    """A feature, and a function that draws a value for it."""
    return kinds.Tensor(shape=shape, dtype=np.dtype(dtype), **options), lambda: random(dtype, *shape)


def text():
    return kinds.Text(), lambda: str(RNG.choice(TEXTS))


def label():
    return kinds.ClassLabel(names=["reach", "grasp", "lift"]), lambda: RNG.integers(3)


def image(dtype, channels, encoding="png"):
    feature = kinds.Image(shape=(16, 24, channels), dtype=np.dtype(dtype), encoding_format=encoding)
    return feature, lambda: random(dtype, 16, 24, channels)


def image_file(encoding, *modes):
    """tensorflow-datasets stores a file as it is, and gives it the declared channels when it reads."""

    def draw():
        picture = Image.fromarray(random("uint8", 16, 24, 3)).convert(RNG.choice(modes))
        picture.save(file := io.BytesIO(), encoding)
        return file.getvalue()

    return kinds.Image(shape=(None, None, 3), encoding_format=encoding), draw


def video(dtype, channels):
    feature = kinds.Video(shape=(None, 16, 24, channels), dtype=np.dtype(dtype))
    return feature, lambda: list(random(dtype, 2, 16, 24, channels))


def sequence(inner, length=None):
    feature, draw = inner
    return kinds.Sequence(feature, length), lambda: [draw() for _ in range(length or RNG.integers(1, 4))]


def group(**members):
    feature = kinds.FeaturesDict({name: own for name, (own, _) in members.items()})
    return feature, lambda: {name: draw() for name, (_, draw) in members.items()}


def numbers():
    steps = {f"scalar_{dtype}": tensor(dtype) for dtype in NUMBERS}
    for encoding in ("none", "bytes", "zlib"):
        matrices = {dtype: tensor(dtype, 2, 3, encoding=encoding) for dtype in NUMBERS if dtype != "uint32"}
        steps[encoding] = group(deeper=group(**matrices))
    steps["box"] = kinds.BBoxFeature(), lambda: kinds.BBox(*np.sort(RNG.random(4)))
    steps["sound"] = kinds.Audio(shape=(8,), dtype=np.int16), lambda: random("int16", 8)
    steps["phase"] = label()
    return steps, {f"scalar_{dtype}": tensor(dtype) for dtype in NUMBERS} | {"map": tensor("int16", 90, 90)}


def texts():
    pair = kinds.Tensor(shape=(2,), dtype=np.str_), lambda: np.array(TEXTS[1:3], object)
    translation = kinds.Translation(["de", "en"]), lambda: {"de": TEXTS[2], "en": TEXTS[1]}
    translations = kinds.TranslationVariableLanguages(["de", "en"]), lambda: {"de": TEXTS[2], "en": TEXTS[:2]}
    raw = kinds.Scalar(np.str_), lambda: b"\xff\x00" + RNG.bytes(3)
    members = {"note": text(), "pair": pair, "raw": raw, "said": translation, "heard": translations}
    return members, members


def images():
    steps = {f"{dtype}_{n}": image(dtype, n) for dtype in ("uint8", "uint16") for n in (1, 3, 4)}
    steps |= {"jpeg": image("uint8", 3, "jpeg"), "grey_jpeg": image("uint8", 1, "jpeg")}
    steps |= {"depth": image("float32", 1), "palette": image_file("png", "P")}
    mask = kinds.LabeledImage(labels=["table", "cup"], shape=(16, 24, 1))
    steps["mask"] = mask, lambda: random("uint8", 16, 24, 1) % 2
    return steps, {"goal": image("uint8", 3), "goal_depth": image("float32", 1)}


def image_files():
    steps = {"grey_png": image_file("png", "L", "1"), "mixed_png": image_file("png", "L", "RGB", "RGBA", "P")}
    return steps | {"grey_jpeg": image_file("jpeg", "L"), "mixed_jpeg": image_file("jpeg", "L", "RGB")}, {}


def videos():
    steps = {"clip": video("uint8", 3), "views": sequence(image("uint8", 3))}
    return steps, {"demonstration": video("uint8", 3), "depths": video("float32", 1)}


def sequences():
    members = {
        "ragged": sequence(tensor("int32")),
        "objects": sequence(group(pose=tensor("float32", 3), name=text(), kind=label())),
        "twice": sequence(sequence(tensor("int64"))),
        "packed": sequence(tensor("float64", 2, encoding="zlib")),
        "cloud": tensor("float32", None, 3, encoding="bytes"),
        "grid": tensor("uint8", None, None, encoding="zlib"),
    }
    return members, members | {
        "trace": tensor("float32", None, 2),
        "fixed": sequence(tensor("float32", 2), 3),
    }


def optional():
    feature = kinds.Tensor(shape=(2,), dtype=np.float32, optional=True)
    sometimes = feature, lambda: random("float32", 2) if RNG.random() < 0.5 else None
    return {"force": tensor("float32", optional=True)}, {"offset": sometimes}


def build(folder, features, splits, file_format, shards=2):
    class Made(tfds.core.GeneratorBasedBuilder, skip_registration=True):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            return tfds.core.DatasetInfo(builder=self, features=features, disable_shuffling=True)

        def _split_generators(self, dl_manager):
            return {name: self._generate_examples(episodes) for name, episodes in splits.items()}

        def _generate_examples(self, episodes):
            yield from enumerate(episodes)

    builder = Made(data_dir=f"{folder}-home", file_format=file_format)
    config = tfds.download.DownloadConfig(try_download_gcs=False, num_shards=shards)
    builder.download_and_prepare(download_config=config)
    Path(builder.data_dir).rename(folder)


def write(folder, family, file_format):
    """Writes a dataset with one family of features, and reads it back."""
    observed, beside = globals()[family]()
    step, draw_step = group(observation=group(**observed), action=tensor("float32", 7))
    metadata, draw_metadata = group(number=tensor("int32"), **beside)
    features = kinds.FeaturesDict({"steps": kinds.Dataset(step), "episode_metadata": metadata})

    def episodes(*lengths):
        return [
            {"steps": [draw_step() for _ in range(n)], "episode_metadata": draw_metadata()} for n in lengths
        ]

    build(folder, features, {"train": episodes(4, 1, 3), "val": episodes(2, 5)}, file_format)
    return read(folder)


@tfds.decode.make_decoder()
def exact_jpeg(data, feature):
    """TensorFlow's default is an approximation, a few levels off the pixels that other decoders give."""
    return tf.io.decode_jpeg(data, feature.shape[-1], dct_method="INTEGER_ACCURATE")


def jpeg_decoders(feature):
    if isinstance(feature, kinds.FeaturesDict):
        return {name: own for name in feature.keys() if (own := jpeg_decoders(feature[name]))}  # noqa: SIM118
    if isinstance(feature, kinds.Dataset):
        return jpeg_decoders(feature.feature)
    return exact_jpeg() if isinstance(feature, kinds.Image) and feature.encoding_format == "jpeg" else None


def episodes_of(builder, split):
    decoders = jpeg_decoders(builder.info.features)
    if builder.info.file_format == tfds.core.FileFormat.TFRECORD:
        in_order = tfds.ReadConfig(interleave_cycle_length=1)
        return builder.as_dataset(split, decoders=decoders, read_config=in_order)
    records = builder.as_data_source(split, deserialize_method=tfds.decode.DeserializeMethod.RAW_BYTES)
    return (builder.info.features.deserialize_example(record, decoders=decoders) for record in records)


def leaves(tree, path=""):
    for name, value in tree.items():
        if isinstance(value, dict):
            yield from leaves(value, f"{path}{name}/")
        else:
            yield path + name, value


def saved(value):
    """Numbers of one shape as an array, and anything else as JSON, with one character for each byte."""
    if isinstance(value, tf.RaggedTensor):
        return json.dumps(value.to_list(), default=lambda data: data.decode("latin-1"))
    if value.dtype == tf.string:
        return json.dumps(
            np.asarray(value.numpy(), object).tolist(), default=lambda data: data.decode("latin-1")
        )
    return value.numpy()


def read(folder):
    """Each value under `EPISODE:STEP:PATH`. Those beside the steps have no STEP."""
    builder, found = tfds.builder_from_directory(folder), {}
    for split in builder.info.splits:
        for number, episode in enumerate(episodes_of(builder, split)):
            for row, step in [*enumerate(episode.pop("steps")), ("", episode)]:
                found |= {f"{split}_{number}:{row}:{path}": saved(value) for path, value in leaves(step)}
    return found


def record(folder, frames, encoding, count, length):
    """Episodes with Bridge V2's features, which run through two cameras' frames again and again."""
    cameras, length = {}, int(length)
    for name, pixels in np.load(frames).items():
        encode = tf.io.encode_jpeg if encoding == "jpeg" else tf.io.encode_png
        files = itertools.cycle([encode(frame).numpy() for frame in pixels])
        cameras[name] = kinds.Image(shape=pixels.shape[1:], encoding_format=encoding), files.__next__
    step, draw = group(
        observation=group(state=tensor("float32", 7), **cameras),
        action=tensor("float32", 7),
        language_instruction=(kinds.Text(), lambda: TEXTS[1]),
        language_embedding=tensor("float32", 512),
        reward=tensor("float32"),
        discount=tensor("float32"),
        **dict.fromkeys(("is_first", "is_last", "is_terminal"), (kinds.Scalar(np.bool_), bool)),
    )
    episodes = ({"steps": [draw() for _ in range(length)]} for _ in range(int(count)))
    build(folder, kinds.FeaturesDict({"steps": kinds.Dataset(step)}), {"train": episodes}, "tfrecord", 1)
    return {}


def iterate(folder, images, steps):
    """Yields after each pass over all steps. Episodes are read side by side, and steps leave in batches."""
    builder, decoders = tfds.builder_from_directory(folder), None
    if images == "encoded":
        observed = builder.info.features["steps"]["observation"]
        cameras = [name for name, feature in observed.items() if isinstance(feature, kinds.Image)]
        decoders = {"steps": {"observation": dict.fromkeys(cameras, tfds.decode.SkipDecoding())}}
    episodes = builder.as_dataset(
        "train", decoders=decoders, read_config=tfds.ReadConfig(try_autocache=False)
    )
    batches = episodes.interleave(
        lambda episode: episode["steps"].batch(256), num_parallel_calls=tf.data.AUTOTUNE, deterministic=False
    ).prefetch(tf.data.AUTOTUNE)
    while True:
        assert sum(len(batch["action"]) for batch in batches) == int(steps)
        yield


main(globals())
