"""Tiny random encoders, in folders laid out like those on the hub."""

import json
import string
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

HIDDEN, LAYERS, HEADS, INTERMEDIATE = 16, 4, 2, 24
CHARACTERS = string.ascii_letters + string.digits + string.punctuation + "åäöé我们用的是在了一。，"
WORDS = ["Hon", "läser", "och", "att", "the", "jax"]
ENDINGS = ["er", "en", "ar"]
ROBERTA_SPECIALS = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
SPECIALS = {
    "bert": ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"],
    "roberta": ROBERTA_SPECIALS,
    "xlm-roberta": ROBERTA_SPECIALS,
}
FAMILIES = list(SPECIALS)


def write_tiny_relative(folder, architecture, **sizes):
    """A model that the transformers library makes, with the tokenizer of a tiny BERT."""
    import torch

    (write_tiny_encoder(folder) / "model.safetensors").unlink()
    vocabulary = json.loads((folder / "config.json").read_text())["vocab_size"]
    config = architecture.config_class(vocab_size=vocabulary, max_position_embeddings=64, **sizes)
    torch.manual_seed(0)
    model = architecture(config)
    with torch.no_grad():  # As they start, all biases are 0 and all norms alike.
        for parameter in model.parameters():
            parameter += 0.2 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    return folder


def write_tiny_encoder(folder, family="bert", seed=0, window=62):
    """Write a model that reads `window` pieces at once, besides its two special tokens."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer = {"bert": _wordpiece, "roberta": _byte_pairs, "xlm-roberta": _unigram}[family]()
    tokenizer.add_special_tokens(SPECIALS[family])
    tokenizer.save(str(folder / "tokenizer.json"))
    is_bert = family == "bert"
    config = {
        "model_type": family,
        "vocab_size": tokenizer.get_vocab_size(),
        "hidden_size": HIDDEN,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": HEADS,
        "intermediate_size": INTERMEDIATE,
        "max_position_embeddings": window + (2 if is_bert else 4),
        "type_vocab_size": 2 if is_bert else 1,
        "pad_token_id": 0 if is_bert else 1,
        "layer_norm_eps": 1e-12 if is_bert else 1e-5,
        "hidden_act": "gelu",
    }
    (folder / "config.json").write_text(json.dumps(config))
    tensors = _tensors(config, np.random.default_rng(seed))
    prefix = "bert." if is_bert else "roberta."
    tensors = {prefix + name: tensor.astype(np.float32) for name, tensor in tensors.items()}
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    return folder


def _tensors(config, random):
    tables = {
        "word": "vocab_size",
        "position": "max_position_embeddings",
        "token_type": "type_vocab_size",
    }
    tensors = {
        f"embeddings.{name}_embeddings.weight": random.normal(size=(config[rows], HIDDEN))
        for name, rows in tables.items()
    }
    layer = {
        "attention.self.query": (HIDDEN, HIDDEN),
        "attention.self.key": (HIDDEN, HIDDEN),
        "attention.self.value": (HIDDEN, HIDDEN),
        "attention.output.dense": (HIDDEN, HIDDEN),
        "attention.output.LayerNorm": (HIDDEN,),
        "intermediate.dense": (INTERMEDIATE, HIDDEN),
        "output.dense": (HIDDEN, INTERMEDIATE),
        "output.LayerNorm": (HIDDEN,),
    }
    shapes = {f"encoder.layer.{i}.{name}": layer[name] for i in range(LAYERS) for name in layer}
    for name, shape in {"embeddings.LayerNorm": (HIDDEN,), **shapes}.items():
        tensors[f"{name}.weight"] = random.normal(float("Norm" in name), 0.2, shape)
        tensors[f"{name}.bias"] = random.normal(0, 0.1, shape[0])
    return tensors


def _numbered(pieces):
    return {piece: index for index, piece in enumerate(dict.fromkeys(pieces))}


def _wordpiece():
    inner = [f"##{piece}" for piece in [*CHARACTERS, *ENDINGS]]
    vocabulary = _numbered([*SPECIALS["bert"], *CHARACTERS, *WORDS, *inner])
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=False)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    return tokenizer


def _byte_pairs():
    splitter = pre_tokenizers.ByteLevel(add_prefix_space=False)
    texts = [*(f" {word}" for word in WORDS), *(f" {x}" for x in string.ascii_lowercase), *ENDINGS]
    pieces = [splitter.pre_tokenize_str(text)[0][0] for text in texts]
    merges = list(_numbered((p[:i], p[i]) for p in pieces for i in range(1, len(p))))
    vocabulary = _numbered([*ROBERTA_SPECIALS, *sorted(splitter.alphabet()), *map("".join, merges)])
    tokenizer = Tokenizer(models.BPE(vocabulary, merges))
    tokenizer.pre_tokenizer = splitter
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0), True, False)
    return tokenizer


def _unigram():
    initial = [f"▁{piece}" for piece in ["", *WORDS, *string.ascii_lowercase]]
    pieces = [(piece, -5.0) for piece in [*CHARACTERS, *ENDINGS, *initial, "我们"]]
    tokenizer = Tokenizer(models.Unigram([(name, 0.0) for name in ROBERTA_SPECIALS] + pieces, 3))
    tokenizer.normalizer = normalizers.NFKC()
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
    )
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    return tokenizer
