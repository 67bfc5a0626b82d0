"""The functions of `time` that depend on the user's zone, which the host names in two variables."""

from __future__ import annotations

import calendar
import datetime
import functools
import io
import math
import os
import re
import struct
import time
import zoneinfo
from typing import Any

_EPOCH = datetime.datetime(1970, 1, 1)


@functools.cache
def _find_zone(name: str, rule: str) -> datetime.tzinfo:
    try:
        return zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        pass
    # As RFC 8536 has it: two blocks with one type of time and no transitions, then the rule for all times.
    block = b"TZif2" + bytes(15) + struct.pack(">6l", 0, 0, 0, 0, 1, 4) + bytes(6) + b"UTC\0"
    try:
        return zoneinfo.ZoneInfo.from_file(io.BytesIO(block * 2 + f"\n{rule}\n".encode()))
    except ValueError:
        return datetime.UTC


def _zone() -> datetime.tzinfo:
    if "TZ" not in os.environ:
        return datetime.UTC
    return _find_zone(os.environ["TZ"], os.environ.get("BELAY_TZ_RULE", os.environ["TZ"]))


def localtime(seconds: float | None = None) -> time.struct_time:
    whole = math.floor(time.time() if seconds is None else seconds)
    moment = (_EPOCH + datetime.timedelta(seconds=whole)).replace(tzinfo=datetime.UTC).astimezone(_zone())
    offset = int((moment.utcoffset() or datetime.timedelta()).total_seconds())
    return time.struct_time(
        (*time.gmtime(whole + offset)[:8], int(bool(moment.dst())), moment.tzname(), offset)
    )


def mktime(fields: Any) -> float:
    years, month = divmod(fields[1] - 1, 12)
    wall = calendar.timegm((fields[0] + years, month + 1, 1, *fields[3:6])) + (fields[2] - 1) * 86_400
    moment = (_EPOCH + datetime.timedelta(seconds=wall)).replace(tzinfo=_zone())
    # Of an hour that comes twice, the second is not summer time.
    return moment.replace(fold=int(fields[8] == 0)).timestamp()


def strftime(format: str, fields: Any = None) -> str:
    fields = localtime() if fields is None else fields

    def zone_part(code: re.Match[str]) -> str:
        if code[0] == "%%":
            return code[0]
        known = fields if getattr(fields, "tm_zone", None) else localtime(mktime(fields))
        minutes = abs(known.tm_gmtoff) // 60
        offset = f"{'-' if known.tm_gmtoff < 0 else '+'}{minutes // 60:02}{minutes % 60:02}"
        return {"%Z": known.tm_zone, "%z": offset, "%s": str(int(mktime(fields)))}[code[0]]

    text: str = vars(time)["utc_strftime"](re.sub("%[%Zzs]", zone_part, format), fields)
    return text


def asctime(fields: Any = None) -> str:
    return strftime("%a %b %e %H:%M:%S %Y", fields)


def ctime(seconds: float | None = None) -> str:
    return asctime(localtime(seconds))


def attribute(name: str) -> object:
    """The constants of `time`, by this year's winter and summer."""
    if name not in ("altzone", "daylight", "timezone", "tzname"):
        raise AttributeError(f"module 'time' has no attribute {name!r}")
    halves = (localtime(calendar.timegm((time.gmtime().tm_year, month, 1, 0, 0, 0))) for month in (1, 7))
    winter, summer = sorted(halves, key=lambda half: half.tm_gmtoff)
    return {
        "altzone": -summer.tm_gmtoff,
        "daylight": int(winter.tm_gmtoff != summer.tm_gmtoff),
        "timezone": -winter.tm_gmtoff,
        "tzname": (winter.tm_zone, summer.tm_zone),
    }[name]
