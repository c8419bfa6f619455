"""Compress standard input as it arrives: python zlib_stream.py ZLIB_SOURCE < file > file.z"""

import sys
from pathlib import Path

import ferrule

names = "adler32", "crc32", "deflate", "trees", "zutil"
z = ferrule.load_c(*(Path(sys.argv[1], f"{name}.c") for name in names))

stream = z.z_stream()
z.deflateInit_(stream, z.Z_BEST_SPEED, z.ZLIB_VERSION, z.sizeof("z_stream"))
incoming, outgoing = bytearray(1 << 16), bytearray(1 << 16)
# zlib keeps these pointers from one call to the next, so the buffers are lent.
with z.lend(incoming) as source, z.lend(outgoing) as sink:
    status = z.Z_OK
    while status == z.Z_OK:
        if not stream.avail_in:
            stream.next_in, stream.avail_in = source, sys.stdin.buffer.readinto(incoming)
        stream.next_out, stream.avail_out = sink, len(outgoing)
        status = z.deflate(stream, z.Z_NO_FLUSH if stream.avail_in else z.Z_FINISH)
        sys.stdout.buffer.write(outgoing[: len(outgoing) - stream.avail_out])
z.deflateEnd(stream)
sys.exit(status != z.Z_STREAM_END)
