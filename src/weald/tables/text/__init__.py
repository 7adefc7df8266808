"""Turn free text into vectors of hashed words and character n-grams, weighted by TF-IDF."""
