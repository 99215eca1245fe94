"""The mathematics, on arrays. Nothing here knows of streams, files or sockets."""
