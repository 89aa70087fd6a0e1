"""From decoded messages to named columns or frames. Nothing here knows how a bag is stored.

A message is whatever its decoder gives: an object of `rosbags` or protobuf, or JSON as dicts and lists.

    kind_of(type_name)                  # "camera", "state", "command", "text", "transforms" or "other"
    stamp_of(message)                   # the header's time in nanoseconds, or None

    for path in parts_of(type_name, first_message):     # what a topic gives if no path is named
        reader = series_reader(type_name, path)         # one for each /topic or /topic.path
        reader.add(time, message)                       # for each message
        reader.add_alike(times, alike)                  # or for many at once, if it is an AlikeReader
        reader.finish()                                 # Series: times, values, columns, quaternions, notes

    camera = Camera()                   # small and picklable: it keeps no pixels
    frame = frame_of(message)           # its layout and its bytes
    data = camera.add(frame)            # the bytes of the next frame, or None if it shows nothing
    camera.field(name)
    camera.read(field, numbers, fetch)  # also read_jpeg and read_packets; fetch(number) gives `data` again

Faults are raised as `DataError` or `UsageError` without a place, to which the caller adds file and topic.
"""

from epistore.converters.formats.bag.messages.access import stamp_of, stamps_of
from epistore.converters.formats.bag.messages.cameras.camera import Camera
from epistore.converters.formats.bag.messages.cameras.frames import frame_of
from epistore.converters.formats.bag.messages.numbers.series import AlikeReader, Series, SeriesReader
from epistore.converters.formats.bag.messages.numbers.transforms import TransformReader
from epistore.converters.formats.bag.messages.types import Kind, kind_of, parts_of, series_reader

__all__ = [
    "AlikeReader",
    "Camera",
    "Kind",
    "Series",
    "SeriesReader",
    "TransformReader",
    "frame_of",
    "kind_of",
    "parts_of",
    "series_reader",
    "stamp_of",
    "stamps_of",
]
