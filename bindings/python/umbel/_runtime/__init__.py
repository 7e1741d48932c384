"""The host's side: devices, resources, streams and derivatives. Start reading at `device.py`."""
