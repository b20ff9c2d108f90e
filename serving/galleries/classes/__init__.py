"""A gallery's labels as classes: which one a photo shows, if any, and how well they are taught."""
