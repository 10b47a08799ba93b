"""Write pairs.csv and matches.csv, for the simulated offers of a shop and a catalogue's products.

An offer's title is its product's name, less a word and with typing errors. A fifth have no product.
"""

import numpy as np
import polars as pl
from sklearn.feature_extraction.text import TfidfVectorizer

BRANDS = ["acme", "borealis", "corvid", "delta", "eltra"]
KINDS = ["kettle", "toaster", "blender", "mixer", "grinder", "juicer"]
COLOURS = ["black", "white", "steel", "red"]
OFFERS = 500
PRODUCTS = 400
CANDIDATES = 8

rng = np.random.default_rng(0)


def draw_name():
    model = f"{rng.choice([*'kxz'])}{rng.integers(100, 999)}"
    return [rng.choice(BRANDS), rng.choice(KINDS), model, rng.choice(COLOURS)]


def garble(name):
    title = " ".join(np.delete(name, rng.choice([0, 1, 3])))
    return "".join(letter for letter in title if rng.random() > 0.1)


names = [draw_name() for _ in range(OFFERS)]
offers = list(map(garble, names))
products = [" ".join(name) for name in names[:PRODUCTS]]

vectors = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 3)).fit(offers + products)
similarity = (vectors.transform(offers) @ vectors.transform(products).T).toarray()
nearest = np.argsort(-similarity, kind="stable")[:, :CANDIDATES]

pairs = [
    (f"o{offer}", f"p{product}", round(similarity[offer, product], 4))
    for offer, candidates in enumerate(nearest)
    for product in candidates
]
matches = [(f"o{number}", f"p{number}") for number in range(PRODUCTS)]
pl.DataFrame(pairs, ["offer", "product", "score"], orient="row").write_csv("pairs.csv")
pl.DataFrame(matches, ["offer", "product"], orient="row").write_csv("matches.csv")
