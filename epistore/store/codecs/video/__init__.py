"""Cameras as packets of video, with an index that leads from a row to the packets that it needs."""
