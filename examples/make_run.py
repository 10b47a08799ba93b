"""Write run.txt and qrels.txt in TREC's formats, for a search among handwritten digits.

A query is an image, and the relevant documents are the images of the same digit.
"""

from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.metrics.pairwise import cosine_similarity

QUERIES = slice(0, 200)
DOCUMENTS = slice(1400, None)
DEPTH = 100

images, digits = load_digits(return_X_y=True)
similarity = cosine_similarity(images[QUERIES], images[DOCUMENTS])
is_relevant = digits[QUERIES, None] == digits[DOCUMENTS]

with Path("run.txt").open("w") as run:
    for query, scores in enumerate(similarity):
        for rank, doc in enumerate(np.argsort(-scores)[:DEPTH], 1):
            print(f"q{query} Q0 d{doc} {rank} {scores[doc]:.4f} cosine", file=run)

with Path("qrels.txt").open("w") as qrels:
    for query, doc in np.argwhere(is_relevant):
        print(f"q{query} 0 d{doc} 1", file=qrels)
