"""Few-shot classification by a gallery's labels. `estimators` and `rejection` know nothing of galleries."""
