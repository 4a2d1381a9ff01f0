"""One adapter for each peer.

An adapter's ``MODELS`` maps one of our model names to ``{label: factory}``, where a factory makes
an object with scikit-learn's methods.
"""
