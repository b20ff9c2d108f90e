"""The compressed index of large galleries: an inverted file (IVF) of product-quantised (PQ) codes."""
