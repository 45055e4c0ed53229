"""Labels that are slips of the hand. Each would be a class so vague that it soaks up the target."""

import re
from difflib import SequenceMatcher

import numpy as np

from bayesshift.io.names import MISSING, label_key

YES = {"1", "y", "yes", "t", "pos", "positive", "ja", "oui"}
NO = {"0", "n", "no", "f", "neg", "negative", "nein", "non"}
PLACEHOLDERS = {*MISSING, "unknown", "unsure", "unclear", "tbd", "missing", "blank", "error", "(blank)"}
CODES = {"-1", "-9", "9", "99", "-99", "999", "-999", "9999"}  # for a missing label, among a few classes
RARE = 0.05  # of the rows; or twice that of the class that it resembles


def stray_labels(classes: np.ndarray, counts: np.ndarray) -> dict[int, int | None]:
    """Each stray's position, with that of the class that it seems to mean, if there is one."""
    if len(classes) < 3:
        return {}
    keys, order = [label_key(name) for name in classes], np.argsort(-counts, kind="stable").tolist()
    first, second = (keys[k] for k in order[:2])
    yes_no = classes.dtype.kind not in "iu" and {first, second} & YES and {first, second} & NO
    words = any(len(key) > 1 for key in keys) and classes.dtype.kind not in "iu"
    found: dict[int, int | None] = {}
    for place, k in enumerate(order[1:], 1):
        key, rare = keys[k], counts[k] < RARE * counts.sum()
        twins = (
            j for j in order[:place] if words and _alike(key, keys[j], counts[k] <= 2 * RARE * counts[j])
        )
        code = key in CODES and len(keys) <= 4 and not {str(int(key) - 1), str(int(key) - 2)} & {*keys}
        filler = key in PLACEHOLDERS or not re.search(r"\w", key) or key.startswith("#") or code
        alone = counts[k] == 1 and counts[order[-2]] >= 50
        if (twin := next(twins, None)) is not None or (rare and place > 1 and (filler or yes_no or alone)):
            found[k] = twin
    return found


def _alike(name: str, other: str, rare: bool) -> bool:
    """Whether two labels are one word: up to punctuation; or if the first is `rare`, up to a slip."""
    a, b = (re.sub(r"(?<=\w)[-_ ](?=\D)|[.,;:!?*'\"]+$|^['\"]", "", key) for key in (name, other))
    if a == b or ({a, b} <= YES | NO and (a in YES) == (b in YES) and max(len(a), len(b)) > 1):
        return True
    if not (rare and a.isalpha() and b.isalpha() and len(b) > 1):
        return False
    kept = sum(block.size for block in SequenceMatcher(None, a, b).get_matching_blocks())
    one_slip = max(len(a), len(b)) - kept == 1 and max(len(a), len(b)) > 2
    return one_slip or (b.startswith(a) and len(b) > 2)
