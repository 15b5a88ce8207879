"""What the shell of a Decawave DWM1001 tag prints after `les` or `lec`: one round of ranges a line.

    3D44[1.80,8.60,2.50]=1.82 4E55[9.60,5.10,2.50]=7.98 le_us=3238 est[2.79,8.77,0.56,91]
    DIST,2,AN0,3D44,1.80,8.60,2.50,1.82,AN1,4E55,9.60,5.10,2.50,7.98,POS,2.79,8.77,0.56,91

`est` and `POS` are the tag's own estimate and not the truth, so they are not read.
"""

import re

import pandas as pd

SUFFIXES = (".txt", ".log", ".csv", "")
_NUMBER = r"-?\d+\.\d\d+"  # With both decimals, so that a line that was cut short loses its last range.
_LES = re.compile(rf"\b([0-9A-Fa-f]{{4}})\[[^\]]*\]=({_NUMBER})")
_LEC = re.compile(rf"\bAN\d+,([0-9A-Fa-f]{{4}}),(?:[^,]*,){{3}}({_NUMBER})")


def read(text: str) -> pd.DataFrame | None:
    """One scan for each line that has ranges. Prompts and other chatter are skipped."""
    if "]=" not in text and "DIST," not in text:
        return None
    scans = {
        number: {f"range:{anchor.upper()}": float(range_m) for anchor, range_m in found}
        for number, line in enumerate(text.splitlines(), 1)
        if (found := _LES.findall(line) or _LEC.findall(line))
    }
    return pd.DataFrame(list(scans.values()), index=list(scans)) if scans else None
