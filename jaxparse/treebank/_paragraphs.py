"""Raw text to characters and sentences."""

from collections.abc import Iterator

import regex

_CHARACTER = regex.compile(r"\X")
_OPENING, _CLOSING = '「『“‘"（《〈【［[(', '」』”’"）》〉】］])'
_END_OF_SPEECH = _CLOSING[:5]
# The ASCII marks also occur in numbers, abbreviations and addresses, so they need more evidence.
_STOPS = r"[。｡！？]|(?<=\p{Han})[!?]|(?<=\p{Han})\.(?=\s|\p{Han})|[!?](?=\s|\p{Han})"
_EVENT = regex.compile(
    rf"(?P<stop>(?:{_STOPS})[。｡！？!?…]*\p{{M}}*)|[{regex.escape(_OPENING + _CLOSING)}]"
)
_TAIL = regex.compile(rf"""[{regex.escape(_CLOSING.replace('"', ""))}]*\s*""")
# What cannot start a sentence shows that the stop before it ended none.
_GOES_ON = regex.compile(rf"[，、；：,;:。]|(?<=[{_END_OF_SPEECH}])的")
# A longer quotation is split like any text, since it may be many sentences, or never closed.
_LONGEST_QUOTATION = 100


def characters(text: str) -> list[str]:
    """What a reader sees as characters, so an accent or an emoji stays whole, less white space.

    >>> [len(character) for character in characters("e\\u0301 好")]
    [2, 1]
    """
    return [character for chunk in text.split() for character in _CHARACTER.findall(chunk)]


def split_sentences(line: str) -> Iterator[str]:
    """The sentences of a paragraph, each with the white space that follows it.

    >>> list(split_sentences("他問：「好嗎？走吧！」我說好。 3.5 元！"))
    ['他問：「好嗎？走吧！」', '我說好。 ', '3.5 元！']
    """
    start = quoted_until = 0
    for event in _EVENT.finditer(line):
        if event[0] in _OPENING and not (event[0] == '"' and event.start() < quoted_until):
            closing = _CLOSING[_OPENING.index(event[0])]
            found = line.find(closing, event.end(), event.end() + _LONGEST_QUOTATION)
            quoted_until = max(quoted_until, found + 1)
        elif event["stop"] and (tail := _TAIL.match(line, max(event.end(), quoted_until))):
            # Outside a quotation, or with nothing but its closing marks to come.
            is_final = set(line[event.end() : quoted_until]) <= set(_END_OF_SPEECH)
            if is_final and not _GOES_ON.match(line, tail.end()):
                yield line[start : tail.end()]
                start = tail.end()
    if line[start:].strip():
        yield line[start:]
