import json
import random
import unittest

from wproto._codec import deeper


def make(rng, texts, levels):
    """Returns a value and its depth."""
    if levels == 0 or rng.random() < 0.2:
        return rng.choice(texts), 0
    kids = [make(rng, texts, levels - 1) for _ in range(rng.randrange(4))]
    depth = 1 + max((d for _, d in kids), default=0)
    if rng.random() < 0.5:
        return [v for v, _ in kids], depth
    return {f"{i}{rng.choice(texts)}": v for i, (v, _) in enumerate(kids)}, depth


class DepthTest(unittest.TestCase):
    def test_depth_is_exact_whatever_the_strings_hold(self):
        rng = random.Random(1)
        for texts in (["", "a"], ["]", "[", "[]", "}"], ['"', '"]"', '"["', "\\", "a"]):
            for _ in range(300):
                value, depth = make(rng, texts, 6)
                for limit in range(8):
                    self.assertEqual(deeper(value, json.dumps(value).encode(), limit), depth > limit)
