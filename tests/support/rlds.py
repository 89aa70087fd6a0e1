"""RLDS folders, written from the format's description. Messages are made by the protobuf library."""

import functools
import io
import json
import struct

import google_crc32c
import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from PIL import Image

_SCHEMA = """
name: "example.proto" syntax: "proto3"
message_type { name: "Bytes" field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_BYTES } }
message_type { name: "Floats" field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_FLOAT } }
message_type { name: "Integers" field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_INT64 } }
message_type { name: "Feature"
  field { name: "bytes" number: 1 type_name: "Bytes" }
  field { name: "floats" number: 2 type_name: "Floats" }
  field { name: "integers" number: 3 type_name: "Integers" } }
message_type { name: "Entry"
  field { name: "key" number: 1 type: TYPE_STRING } field { name: "value" number: 2 type_name: "Feature" } }
message_type { name: "Features" field { name: "entry" number: 1 label: LABEL_REPEATED type_name: "Entry" } }
message_type { name: "Example" field { name: "features" number: 1 type_name: "Features" } }
"""
TEXT = {"text": {}}


@functools.cache
def example_type():
    pool = descriptor_pool.DescriptorPool()
    pool.Add(text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto()))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))


def example(lists):
    """A record of arrays, and of lists of bytes or texts."""
    message = example_type()()
    for key, values in lists.items():
        feature = message.features.entry.add(key=key).value
        if isinstance(values, list):
            feature.bytes.value.extend(v.encode() if isinstance(v, str) else v for v in values)
        elif values.dtype.kind == "f":
            feature.floats.value.extend(values.ravel().tolist())
        else:
            feature.integers.value.extend(values.astype(np.int64).ravel().tolist())
    return message.SerializeToString()


def framed(payload):
    def checksum(data):
        bits = f"{google_crc32c.value(data):032b}"
        return struct.pack("<I", (int(bits[-15:] + bits[:-15], 2) + 0xA282EAD8) % 2**32)

    length = struct.pack("<Q", len(payload))
    return length + checksum(length) + payload + checksum(payload)


def shard_records(path):
    """The lists of each record in a TFRecord file."""
    data, records = path.read_bytes(), []
    while data:
        (size,) = struct.unpack("<Q", data[:8])
        entries = example_type().FromString(data[12 : 12 + size]).features.entry
        records.append(
            {e.key: [*e.value.bytes.value, *e.value.floats.value, *e.value.integers.value] for e in entries}
        )
        data = data[size + 16 :]
    return records


def tensor(dtype, *shape, encoding="none"):
    return {"tensor": {"dtype": dtype, "encoding": encoding, "shape": {"dimensions": list(map(str, shape))}}}


def image(*shape, dtype="uint8"):
    return {"image": {"dtype": dtype, "shape": {"dimensions": list(map(str, shape))}}}


def sequence(feature):
    return {"sequence": {"feature": feature, "length": "-1"}}


def group(features):
    return {"featuresDict": {"features": features}}


def encoded(pixels, format="PNG"):
    Image.fromarray(pixels).save(buffer := io.BytesIO(), format)
    return buffer.getvalue()


def write_dataset(folder, steps, splits, beside=None, file_format="tfrecord"):
    """`steps` and `beside` declare features. A split is a list of shards, and a shard a list of records."""
    folder.mkdir(parents=True, exist_ok=True)
    features = group({"steps": sequence(group(steps)), **(beside or {})})
    (folder / "features.json").write_text(json.dumps(features))
    listed = [{"name": name, "shardLengths": [str(len(s)) for s in own]} for name, own in splits.items()]
    info = {"name": "toy", "version": "1.0.0", "fileFormat": file_format, "splits": listed}
    (folder / "dataset_info.json").write_text(json.dumps(info))
    for name, shards in splits.items():
        for number, records in enumerate(shards):
            path = folder / f"toy-{name}.{file_format}-{number:05}-of-{len(shards):05}"
            _write_shard(path, [r if isinstance(r, bytes) else example(r) for r in records], file_format)
    return folder


def _write_shard(path, payloads, file_format):
    if file_format == "tfrecord":
        path.write_bytes(b"".join(map(framed, payloads)))
        return
    from array_record.python.array_record_module import ArrayRecordWriter

    writer = ArrayRecordWriter(str(path), "group_size:1")
    for payload in payloads:
        writer.write(payload)
    writer.close()


def write_rlds(folder, episodes, per_shard=2, file_format="tfrecord"):
    """Episodes with a store's names as the split train. Cameras become PNG, and float64 raw bytes."""
    steps, records = {}, []
    for episode in episodes:
        records.append(record := {})
        for name, values in episode.items():
            key, shape = name.replace("obs/", "observation/"), values.shape[1:]
            if values.ndim == 4:
                steps[key], values = image(*shape), list(map(encoded, values))
            elif values.dtype == np.float64:
                steps[key], values = (
                    tensor("float64", *shape, encoding="bytes"),
                    [v.tobytes() for v in values],
                )
            else:
                steps[key] = tensor(values.dtype.name, *shape)
            record[f"steps/{key}"] = values
    shards = [records[start : start + per_shard] for start in range(0, len(records), per_shard)]
    return write_dataset(folder, steps, {"train": shards}, file_format=file_format)
