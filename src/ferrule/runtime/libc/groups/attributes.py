"""sys/xattr.h."""

from ferrule.runtime.libc.wrappers import wrap

for _prefix, _file in (("", "str"), ("l", "str"), ("f", "fd")):
    wrap(f"""
    long {_prefix}getxattr({_file}, str, into[size], size size) files
    long {_prefix}listxattr({_file}, into[size], size size) files
    int  {_prefix}setxattr({_file}, str, from[size], size size, int) files
    int  {_prefix}removexattr({_file}, str) files
    """)
