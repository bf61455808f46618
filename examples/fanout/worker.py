import re
from collections import Counter

from wproto import Worker

worker = Worker()


@worker.handle
def common_words(text: str) -> list[tuple[str, int]]:
    """The three most common words, with their counts."""
    return Counter(re.findall(r"\w+", text.casefold())).most_common(3)


if __name__ == "__main__":
    worker.run()
