"""Small CoNLL-U texts and generators that the treebank and evaluation tests share."""

from jaxparse.treebank import read


def table(text):
    """CoNLL-U from rows whose cells are separated by ` | `."""
    return text.replace(" | ", "\t")


FIRST = table("""\
# sent_id = 1
# a comment without an equals sign
# note = first
# note = second
1-2 | Don't | _ | _ | _ | _ | _ | _ | _ | _
1 | Do | do | AUX | VB | Mood=Imp | 3 | aux | 3:aux | Gloss=do=IMP
2 | n't | not | PART | RB | _ | 3 | advmod | 3:advmod | _
3 | go | go | VERB | VB | _ | 0 | root | 0:root | SpaceAfter=No|Note=a|Note=b
4 | ! | ! | PUNCT | . | _ | 3 | punct | 3:punct | _

""")
SECOND = table("""\
# sent_id = 2
0.1 | _ | _ | _ | _ | _ | _ | _ | 1:dep | _
1 | Åsa | Åsa | PROPN | NNP | _ | 0 | root | 2.1:nsubj | _
2 | too | too | ADV | RB | _ | 1 | advmod:emph | 2.1:advmod | _
2.1 | goes | go | VERB | VBZ | _ | _ | _ | 0:root | CopyOf=-1

""")
CLEAN = FIRST + SECOND

ODD_FORMS = [
    *["_", "#", "#tag", "<pad>", "10 000", "a  b", "a\u2028b", "a\u3000b", "\u3000", "\u2028"],
    *["a\x85b", "a\x0cb", '"', "e\u0301", "\ufeffa", "a ", "=1+1", "1-2", "🙂", "שלום"],
]


def word(number, form="w", head=0, label="dep", upos="X", xpos="_"):
    return f"{number}\t{form}\t_\t{upos}\t{xpos}\t_\t{head}\t{label}\t_\t_\n"


def block(heads):
    return "".join(word(number, head=head) for number, head in enumerate(heads, 1)) + "\n"


def read_data(folder, data, name="in.conllu", **options):
    """The sentences of a file that holds `data`, text or bytes."""
    path = folder / name
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return list(read(path, **options))


def as_text(sentences):
    return "".join(sentence.to_conllu() for sentence in sentences)
