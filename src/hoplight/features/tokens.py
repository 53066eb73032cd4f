"""Texts as words, with their places in the text."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from hoplight.data.arrays import Ints
from hoplight.data.ragged import Ragged
from hoplight.data.vocabulary import Vocabulary

# Chinese and Japanese have no spaces, and Korean joins particles to names. So each of their characters is a token,
# and a convolution's windows make words of them.
_ALONE = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}"
_LETTER = r"\p{L}\p{N}\p{M}"
_PIECE = rf"[{_ALONE}]\p{{M}}*|[{_LETTER}--[{_ALONE}]]+|[^{_LETTER}{_ALONE}]+"


@dataclass(frozen=True)
class Tokens:
    """`words` holds each text's words as places in `vocabulary`. `starts` and `ends` count characters, beside them."""

    words: Ragged
    vocabulary: Vocabulary
    starts: Ints
    ends: Ints
    is_lower_case: np.ndarray


def tokenize(texts: pl.Series) -> Tokens:
    """Words are compared without regard to case, width or the German ß."""
    pieces = (
        texts.fill_null("")
        .str.extract_all(_PIECE)
        .to_frame("piece")
        .with_row_index("text")
        .explode("piece")
        .drop_nulls()
    )
    spellings = Vocabulary.of(pieces["piece"])
    codes, owners = spellings.encode(pieces["piece"]), pieces["text"].to_numpy().astype(np.int64)
    lengths = spellings.ids.str.len_chars().to_numpy().astype(np.int64)[codes]
    starts = np.cumsum(lengths) - lengths
    starts -= starts[np.searchsorted(owners, owners)]
    is_word = spellings.ids.str.contains(f"^[{_LETTER}{_ALONE}]")
    normal = spellings.ids.str.normalize("NFKC").str.to_lowercase().str.replace_all("ß", "ss")
    vocabulary, kept = Vocabulary.of(normal.filter(is_word)), is_word.to_numpy()[codes]
    words = Ragged.from_lengths(np.bincount(owners[kept], minlength=len(texts)), vocabulary.encode(normal)[codes[kept]])
    is_lower_case = spellings.ids.str.contains(r"^\p{Ll}").to_numpy()[codes[kept]]
    return Tokens(words, vocabulary, starts[kept], (starts + lengths)[kept], is_lower_case)
