"""The TensorFlow ops that an oracle is never given, even if somebody has registered a converter for one."""

import re

_REACHES_OUTSIDE = (
    r"PyFunc|File|Immutable|Save|Restore|Load|Checkpoint|Dataset|Iterator|Reader|Queue|Debug|Print|Summary|Rpc|Remote|"
    r"Send|Recv|Xla|TPU|TRT|Collective|Abort|Vocab"
)


def reaches_outside(op: str) -> bool:
    """Whether it may run code, or use files, the terminal or the network."""
    return bool(re.search(_REACHES_OUTSIDE, op))
